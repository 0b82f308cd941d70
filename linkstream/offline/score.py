"""Graph-aware probabilities for any pairs."""

import polars as pl

from linkstream.encoders.model import Model
from linkstream.engine.sides import end_key, relation_codes
from linkstream.offline.replay import Replay, check_relations
from linkstream.schemas.tables import check_filled

PAIR = ["relation", "src", "dst"]


def score(model: Model, events: pl.DataFrame, pairs: pl.DataFrame, at: int, device: str = "auto") -> pl.DataFrame:
    """`pairs` with `probability`, `known`, `in_sample` and `model` added, from the ordered events before `at`."""
    check_filled(pairs, PAIR, "the pairs")
    check_relations(model.spec, pairs)
    replay = Replay(model, events, device)
    keys = pairs.select(end_key(model.spec, "src"), end_key(model.spec, "dst"))
    src, dst = (replay.tracks.nodes.locate(keys[end]) for end in ("src", "dst"))
    refresh, relation = replay.as_of(at), relation_codes(model.spec, pairs)
    return pairs.with_columns(
        probability=pl.Series(refresh.inference.probability(src, relation, dst)),
        known=pl.Series(refresh.snapshot.is_known(src, relation, dst)),
        in_sample=pl.lit(at < model.spec.trained_until),
        model=pl.lit(model.fingerprint),
    )
