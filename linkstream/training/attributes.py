"""Learns how to read the attributes: each number's quantiles, and the words that are worth a column."""

from collections import Counter
from dataclasses import replace

import numpy as np
import polars as pl

from linkstream.encoders.spec import Spec
from linkstream.schemas.attributes import values_of
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.times import format_time

QUANTILES = 17
WORDS, WORD_NODES = 64, 5  # the most that an attribute keeps, and the fewest nodes that one needs


def with_attributes(spec: Spec, records: pl.DataFrame) -> Spec:
    """`spec` for a model that reads these attribute records. Only those before `trained_until` shape it."""
    if records.is_empty():
        return spec
    seen = records.filter(pl.col("ts") < spec.trained_until)
    if seen.is_empty():
        raise LinkstreamError(
            f"expected attributes from before {format_time(spec.trained_until)}, where training ends, and the first "
            f"is from {format_time(records['ts'][0])}. Give each the ts from which it was known, or leave them out"
        )
    values, numbers, words = values_of(seen), {}, {}
    for name in values[0].numbers:
        given = [each.numbers[name] for each in values if each.numbers[name] is not None]
        quantiles = np.quantile(np.array(given or [0.0]), np.linspace(0, 1, QUANTILES), method="nearest")
        numbers[name] = tuple(np.unique(quantiles).tolist())
    for name in values[0].words:
        uses = {
            (word, each.type, node) for each, node in zip(values, seen["src"], strict=True) for word in each.words[name]
        }
        ranked = sorted(Counter(word for word, _, _ in uses).items(), key=lambda item: (-item[1], item[0]))
        words[name] = tuple(word for word, nodes in ranked[:WORDS] if nodes >= WORD_NODES)
    return replace(spec, numbers=numbers, words=words)
