"""What a method may read: numbered events up to a time, and the graphs that they make."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
import polars as pl

from linkstream.encoders.spec import Spec
from linkstream.evaluation.graphs import Graph, ends, pair_key
from linkstream.schemas.events import EVENT, ORDER, split_attributes
from linkstream.schemas.settings import Settings


@dataclass(frozen=True)
class View:
    events: pl.DataFrame  # in order and before `at`, with the node numbers `a` and `b` and their `pair` key
    at: int
    names: pl.Series  # each node's id, by number
    relations: dict[str, tuple[str, str]]  # name: the node types of `src` and `dst`
    window: int = Spec.window
    attributes: pl.DataFrame = field(default_factory=EVENT.to_frame)  # only the model reads them

    @classmethod
    def of(cls, events: pl.DataFrame, settings: Settings) -> View:
        """All of some events that are `in_order`."""
        events, attributes = split_attributes(events)
        given = {name: settings.relation(name) for name in sorted(events["relation"].unique())}
        relations = {name: (relation.src, relation.dst) for name, relation in given.items()}
        typed = [
            events.select(type=pl.col("relation").replace_strict({n: t[side] for n, t in relations.items()}), node=end)
            for side, end in enumerate(("src", "dst"))
        ]
        nodes = pl.concat(typed).unique().sort("type", "node").with_row_index()
        a, b = (end.join(nodes, on=["type", "node"], maintain_order="left")["index"].cast(pl.Int64) for end in typed)
        numbered = events.with_columns(a=a, b=b)
        return cls(
            numbered.with_columns(pair=pair_key(*ends(numbered))),
            events["ts"][-1] + 1,
            nodes["node"],
            relations,
            attributes=attributes,
        )

    def until(self, at: int) -> View:
        return replace(self, events=self.events[: self.events["ts"].search_sorted(at, "left")], at=at)

    def with_attributes(self, events: pl.DataFrame) -> pl.DataFrame:
        """Some of the view's events as EVENT columns, in order with the attribute records from before `at`."""
        known = self.attributes.filter(pl.col("ts") < self.at)
        return pl.concat([events, known]).sort(ORDER) if len(known) else events

    def meetings(self, relation: str, since: int) -> pl.DataFrame:
        """A relation's events from a time on, without self-transfers, which make no link."""
        recent = self.events[self.events["ts"].search_sorted(since, "left") :]
        return recent.filter(pl.col("relation") == relation, pl.col("a") != pl.col("b"))

    @cached_property
    def graphs(self) -> dict[str, Graph]:
        """Per relation, the edges that are live at `at`."""
        return {
            name: Graph(self.meetings(name, self.at - self.window + 1), len(self.names), src != dst)
            for name, (src, dst) in self.relations.items()
        }

    def named(self, pairs: pl.DataFrame) -> pl.DataFrame:
        """Numbered pairs as rows of `relation`, `src` and `dst`."""
        return pairs.select("relation", src=self.names.gather(pairs["a"]), dst=self.names.gather(pairs["b"]))


def by_part(pairs: pl.DataFrame, columns: list[str], answer: Callable[..., np.ndarray | float]) -> np.ndarray:
    """One number per pair, from calling `answer(part, *values)` on each part with the same values in `columns`."""
    found = np.full(len(pairs), np.nan)
    for values, part in pairs.with_row_index().group_by(columns, maintain_order=True):
        found[part["index"].to_numpy()] = answer(part.drop("index"), *values)
    return found
