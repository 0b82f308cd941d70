"""The distributions of amount and probability that live traffic is set against."""

from typing import Any

import polars as pl

from linkstream.encoders.model import Model
from linkstream.engine.drift import FEATURES, reference_bands
from linkstream.offline.replay import Replay


def reference(model: Model, events: pl.DataFrame) -> dict[str, Any]:
    """By relation and feature, over the last quarter of the events: earlier ones were scored on little history."""
    since, replay = events["ts"][len(events) * 3 // 4], Replay(model, events)
    replay.advance(since)
    probability = pl.concat(records["probability"] for records in replay.records())
    recent = events.tail(len(probability)).select("relation", "amount", probability.cast(pl.Float64))
    return {
        relation: {feature: reference_bands(rows[feature].to_numpy()) for feature in FEATURES}
        for (relation,), rows in recent.partition_by("relation", as_dict=True).items()
    }
