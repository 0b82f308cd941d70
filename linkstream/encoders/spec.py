"""Everything besides the weights that shapes a model's features."""

from dataclasses import dataclass

from linkstream.schemas.times import DAY


@dataclass(frozen=True)
class Spec:
    """Times are in milliseconds. A relation's code is its place in `relations`."""

    relations: dict[str, tuple[str, str]]  # name: the node types of `src` and `dst`
    categories: tuple[str, ...] = ()  # the most frequent first; code 0 stands for any other, or none
    horizon: int = 90 * DAY
    window: int = 365 * DAY
    bin: int = DAY
    trained_until: int = 0
    half_lives: tuple[int, ...] = (7 * DAY, 30 * DAY, 120 * DAY)
    binned_categories: int = 8  # how many of `categories` a node's bins count
    hidden: int = 16
    embedding: int = 32
    neighbours: int = 32  # kept per node and relation

    @property
    def types(self) -> list[str]:
        return sorted({kind for ends in self.relations.values() for kind in ends})
