"""Attribute records, labels, and models with random weights that read the first and give a score."""

from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import torch

from linkstream.encoders.model import SCORER, Model
from linkstream.encoders.scorer import ScoreNetwork
from linkstream.engine.scores import score_inputs
from linkstream.offline.replay import Replay
from linkstream.schemas.attributes import frame_attributes
from linkstream.schemas.settings import Settings
from tests.histories import START
from tests.models import random_model

DECLARED = {"numbers": ["age"], "categories": ["segment"], "tokens": ["products"]}
SETTINGS = Settings(attributes=DECLARED)
COLUMNS = {"ts": pl.Int64, "node": str, "type": str, "age": float, "segment": str, "products": pl.List(str)}


def attributes(*records):
    """As events. Each `ts` counts from START."""
    table = pl.DataFrame(list(records), COLUMNS)
    return frame_attributes(table.with_columns(pl.col("ts") + START), SETTINGS)


def random_attributes(events, count, seed=0):
    """A table of records for senders, at times among those of the events."""
    rng = np.random.default_rng(seed)
    return events.sample(count, seed=seed).select(
        "ts",
        node="src",
        age=rng.uniform(18, 90, count),
        segment=rng.choice(["retail", "private", "other"], count),
        products=pl.Series([rng.choice(["card", "loan", "x"], size).tolist() for size in rng.integers(1, 3, count)]),
    )


@cache
def node_model(**shape):
    """Reads the DECLARED attributes, and scores accounts."""
    words = {"segment": ("retail", "private"), "products": ("card", "loan")}
    model = random_model.__wrapped__(numbers={"age": (18.0, 40.0, 90.0)}, words=words, **shape)
    width = score_inputs(Replay(model, attributes()).as_of(0).snapshot, np.zeros(0, np.int64)).shape[1]
    weights = ScoreNetwork(width, len(model.spec.relations)).state_dict()
    scorer = {SCORER + name: each + 0.2 * torch.randn_like(each) for name, each in weights.items()}
    return Model(replace(model.spec, scored=("account",)), model.weights | scorer, {})
