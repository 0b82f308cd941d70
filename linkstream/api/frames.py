"""Users' arguments, above all Polars and pandas frames, on their way in and out."""

import sys
from collections.abc import Callable, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

import polars as pl

from linkstream.encoders.model import Model
from linkstream.offline.features import check_free
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import EVENT, in_order
from linkstream.schemas.files import frame_events, read_events
from linkstream.schemas.rules import as_text
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import parse_time

Frame = Any  # a Polars or a pandas DataFrame; pandas need not be installed
Events = Mapping[str, Frame | str | Path]  # by relation
ModelSource = Model | str | Path
Time = str | datetime


def ordered_events(events: Events, settings: Settings) -> pl.DataFrame:
    if not isinstance(events, Mapping):
        raise LinkstreamError(
            f'expected events by relation, such as {{"transfer": frame}}, got a {type(events).__name__}'
        )
    parts = [
        read_events([f"{relation}={source}"], settings)
        if isinstance(source, str | Path)
        else frame_events(as_polars(source), relation, settings)
        for relation, source in events.items()
    ]
    return in_order(pl.concat([EVENT.to_frame(), *parts]))


def as_model(model: ModelSource) -> Model:
    return model if isinstance(model, Model) else Model.load(Path(model))


def as_time(time: Time | None) -> int | None:
    return None if time is None else parse_time(time)


def label_source(labels: Frame | str | Path | None) -> pl.DataFrame | Path | None:
    if isinstance(labels, str | Path):
        return Path(labels)
    return None if labels is None else as_polars(labels)


def like(events: Events, result: pl.DataFrame) -> Frame:
    """`result` in pandas if any of the events came in pandas."""
    return result.to_pandas() if any(map(_is_pandas, events.values())) else result


def extended(rows: Frame, ids: list[str], compute: Callable[[pl.DataFrame], pl.DataFrame]) -> Frame:
    """`rows`, with their own types and index, and the columns that `compute` adds to their `ids` and `ts`."""
    _check_frame(rows)
    read = [name for name in (*ids, "ts") if name in rows.columns]
    if not read:
        raise LinkstreamError(f"expected columns among {', '.join(ids)} in the rows, got {list(rows.columns)}")
    asked = as_polars(rows[read])
    added = compute(asked.with_columns(as_text(asked[name]).alias(name) for name in read if name in ids)).drop(read)
    check_free(added.columns, rows.columns)
    if _is_pandas(rows):
        return sys.modules["pandas"].concat([rows, added.to_pandas().set_axis(rows.index)], axis=1)
    return rows.hstack(added)


def _is_pandas(frame: object) -> bool:
    return "pandas" in sys.modules and isinstance(frame, sys.modules["pandas"].DataFrame)


def _check_frame(frame: object) -> None:
    if not (isinstance(frame, pl.DataFrame) or _is_pandas(frame)):
        raise LinkstreamError(f"expected a Polars or pandas DataFrame, got {type(frame).__name__}")


def as_polars(frame: Frame) -> pl.DataFrame:
    _check_frame(frame)
    try:
        return pl.from_pandas(frame) if _is_pandas(frame) else frame
    except (TypeError, ValueError, OverflowError) as error:
        raise LinkstreamError(f"expected each column of the frame to have one type: {error}") from None
