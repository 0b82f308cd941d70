"""What the commands that ask a model about a history begin with."""

from pathlib import Path

import polars as pl

from linkstream.encoders.model import Model
from linkstream.engine.attributes import check_given
from linkstream.schemas.files import read_in_order
from linkstream.schemas.settings import Settings


def model_and_events(folder: Path, inputs: list[str], settings: Settings) -> tuple[Model, pl.DataFrame]:
    model = Model.load(folder)
    check_given(model.spec, inputs)
    return model, read_in_order(inputs, settings)
