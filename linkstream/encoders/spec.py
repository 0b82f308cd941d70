"""Everything besides the weights that shapes a model's features."""

from dataclasses import asdict, dataclass, field
from typing import Any

from linkstream.schemas.events import ATTRIBUTES
from linkstream.schemas.times import DAY

OPTIONAL = ("scored", "numbers", "words")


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
    scored: tuple[str, ...] = ()  # the node types that get a score
    numbers: dict[str, tuple[float, ...]] = field(default_factory=dict)  # per numeric attribute, its quantiles
    words: dict[str, tuple[str, ...]] = field(default_factory=dict)  # per other attribute, the words that it knows

    def as_dict(self) -> dict[str, Any]:
        """Without the OPTIONAL fields that are not in use, which therefore have no part in a fingerprint."""
        return {name: value for name, value in asdict(self).items() if value or name not in OPTIONAL}

    @property
    def attribute_width(self) -> int:
        return 2 * len(self.numbers) + sum(len(known) + 1 for known in self.words.values())

    @property
    def inputs(self) -> list[str]:
        """What `run` reads: the relations, and the attributes if there are any."""
        return [*self.relations, *([ATTRIBUTES] if self.attribute_width else [])]

    @property
    def types(self) -> list[str]:
        return sorted({kind for ends in self.relations.values() for kind in ends})
