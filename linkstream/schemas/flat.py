"""Node records as flat columns of numbers: the same for training rows and for a decision about a payment."""

from collections.abc import Collection, Iterable, Mapping
from math import nan, sqrt
from typing import Any, NamedTuple

import numpy as np

from linkstream.schemas.errors import LinkstreamError

DEFAULT_TYPE = "account"
SCORE = "score"
ENDS = ("src", "dst")
NODE_STAMPS, PAYMENT_STAMPS = ("as_of",), ("src_as_of", "dst_as_of")
PAIR_FIGURES = ("link_probability", "link_known", "shared_links", "similarity")

Links = Mapping[tuple[str, str], tuple[float, bool]]  # by relation and `type:node`: the probability, and if known


class Held(NamedTuple):
    """What the two node topics hold under one key."""

    key: str  # `type:node`
    as_of: int | None
    figures: np.ndarray  # float64: the counters, any score, then the embedding. NaN where there is no record
    links: Links


def check_types(known: Collection[str], types: Iterable[str]) -> None:
    if unknown := set(types) - set(known):
        raise LinkstreamError(f"expected a node type among {', '.join(sorted(known))}, got {min(unknown)!r}")


def link_index(links: Iterable[Mapping[str, Any]]) -> Links:
    return {
        (each["relation"], f"{each['type']}:{each['node']}"): (each["probability"], each["known"]) for each in links
    }


class Columns:
    """The flat columns of one model's records. A value is NaN where its column is null."""

    def __init__(self, counters: Iterable[str], embedding: int, scored: bool = False) -> None:
        self._scores = [SCORE] if scored else []
        self.of_node = [*counters, *self._scores, *(f"embedding_{place}" for place in range(embedding))]
        self.of_payment = [*(f"{end}_{name}" for end in ENDS for name in self.of_node), *PAIR_FIGURES]
        self._embedding, self._blank = slice(-embedding, None), np.full(len(self.of_node), nan)

    def held(self, key: str, record: Mapping[str, Any] | None) -> Held:
        """A node-embeddings record, or the lack of one."""
        if record is None:
            return Held(key, None, self._blank, {})
        figures = [*record["counters"].values(), *map(record.get, self._scores), *record["embedding"]]
        return Held(key, record["as_of"], np.array(figures, float), {})

    def payment(self, relation: str, src: Held, dst: Held) -> np.ndarray:
        """The values of `of_payment`. Where both records list the link, the newer one speaks, or else the sender's."""
        if src.as_of is None or dst.as_of is None:
            return np.concatenate([src.figures, dst.figures, [nan] * len(PAIR_FIGURES)])
        newer, older = (dst, src) if dst.as_of > src.as_of else (src, dst)
        link = newer.links.get((relation, older.key)) or older.links.get((relation, newer.key)) or (nan, nan)
        a, b = src.figures[self._embedding], dst.figures[self._embedding]
        similarity = a @ b / (sqrt((a @ a) * (b @ b)) or 1)
        return np.concatenate([src.figures, dst.figures, [*link, len(_known(src) & _known(dst)), similarity]])


def _known(held: Held) -> set[str]:
    return {key for (_, key), (_, known) in held.links.items() if known}
