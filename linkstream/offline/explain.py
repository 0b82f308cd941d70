"""Which neighbours shape a node's score or embedding, or a pair's probability, found by cutting each off."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
import torch

from linkstream.encoders.bins import COUNT
from linkstream.encoders.model import Model
from linkstream.encoders.spec import Spec
from linkstream.engine.refresh import Refresh
from linkstream.offline.moment import Moment
from linkstream.offline.picture import draw
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.flat import DEFAULT_TYPE
from linkstream.schemas.times import format_duration, format_time

REASON = pl.Schema(
    {
        "kind": pl.String,  # neighbour, shared or hidden
        "of": pl.String,  # `type:id` of the explained node that the link belongs to
        "node": pl.String,
        "type": pl.String,
        "relation": pl.String,
        "influence": pl.Float64,
        "attention": pl.Float64,
        "probability": pl.Float64,
        "count_out": pl.Int64,
        "count_in": pl.Int64,
    }
)


@dataclass(frozen=True)
class Explanation:
    summary: str
    probability: float | None  # of the pair
    table: Any  # a frame of REASON rows, the most influential first
    svg: str

    def _repr_svg_(self) -> str:
        return self.svg


def explain(
    model: Model, events: pl.DataFrame, node: str, other: str | None, relation: str | None, at: int | None
) -> Explanation:
    """Nodes are `type:id`, or an account's id. `relation` is needed where several join the pair's types."""
    keys = [_key(model.spec, each) for each in (node, other) if each is not None]
    if other is None and relation is not None:
        raise LinkstreamError(f"expected a second node to go with the relation {relation!r}")
    if other is not None:
        relation = _relation(model.spec, keys, relation)
    moment = Moment(model, events, keys, at, "cpu")
    probability, table, subject = _pair(moment, keys, relation) if relation else _node(moment, keys[0])
    note = ", which is in its training period" if moment.at < model.spec.trained_until else ""
    context = f"model {model.fingerprint}, as of {format_time(moment.at)}{note}"
    return Explanation(f"{subject} ({context})", probability, table, draw(keys, table, subject, context))


def _node(moment: Moment, key: str) -> tuple[None, pl.DataFrame, str]:
    """Influence is how much of the node's score is lost. With no score, it is how far the embedding moves."""

    def score(refresh: Refresh) -> Any:
        return refresh.scores and refresh.scores.of(moment.nodes)[0]

    def moved(cut: Refresh) -> Any:
        return np.linalg.norm(embedding - cut.inference.embed(moment.nodes)) / np.linalg.norm(embedding)

    whole, embedding = score(moment.refresh), moment.refresh.inference.embed(moment.nodes)
    known = _neighbours(moment, [key], moved if whole is None else lambda cut: whole - score(cut))
    subject = f"the embedding of {key}" if whole is None else f"the score of {key}, {100 * whole:.3g}%"
    links = moment.refresh.links(moment.nodes)["links"][0].struct.unnest()
    hidden = links.filter(~pl.col("known")).drop("known").with_columns(kind=pl.lit("hidden"), of=pl.lit(key))
    return None, pl.concat([known, hidden], how="diagonal_relaxed"), f"Who shapes {subject}"


def _pair(moment: Moment, keys: list[str], relation: str) -> tuple[float, pl.DataFrame, str]:
    """Influence is how much of the probability is lost."""
    spec = moment.model.spec
    pair = moment.nodes[:1], np.array([list(spec.relations).index(relation)]), moment.nodes[1:]
    whole = float(moment.refresh.inference.probability(*pair)[0])
    table = _neighbours(moment, keys, lambda cut: whole - cut.inference.probability(*pair)[0])
    link = "a known" if moment.refresh.snapshot.is_known(*pair)[0] else "a new"
    chance = f"{100 * whole:.3g}% within {format_duration(spec.horizon)}"
    return whole, table, f"{keys[0]} and {keys[1]}, {link} {relation} link: {chance}"


def _neighbours(moment: Moment, keys: list[str], change: Callable[[Refresh], Any]) -> pl.DataFrame:
    """A row per listed edge of the nodes, but for those between them. `change` judges the graph after a cut."""
    refresh, snapshot = moment.refresh, moment.refresh.snapshot
    edges, place = snapshot.listed(moment.nodes)
    own, far, relation = moment.nodes[place], snapshot.other[edges].astype(np.int64), snapshot.adjacency.relation[edges]
    outside, returns = ~np.isin(far, moment.nodes), snapshot.adjacency.find(far, relation, own)
    influence = np.zeros(len(edges))
    for neighbour in np.unique(far[outside]):
        cut, views = moment.afresh(), np.r_[edges[far == neighbour], returns[far == neighbour]]
        cut.snapshot.other[views[views >= 0]] = -1
        influence[far == neighbour] = change(cut)
    columns = {
        "of": pl.Series(keys).gather(place),
        "relation": pl.Series(list(moment.model.spec.relations)).gather(relation),
        "influence": influence,
        "attention": _attention(moment, edges),
        "probability": refresh.inference.probability(own, relation.astype(np.int64), far),
        "count_out": snapshot.edges.rows[edges, COUNT],
        "count_in": snapshot.edges.rows[edges, COUNT + 1],
    }
    is_shared = pl.col("of").n_unique().over("type", "node") > 1
    table = refresh.names(far).hstack(pl.DataFrame(columns)).filter(outside)
    table = table.with_columns(kind=pl.when(is_shared).then(pl.lit("shared")).otherwise(pl.lit("neighbour")))
    return table.select(REASON.names()).cast(REASON).sort(-pl.col("influence").abs(), "type", "node", "of", "relation")


@torch.inference_mode()
def _attention(moment: Moment, edges: np.ndarray) -> np.ndarray:
    """Each listed edge's share of its node's attention in its relation, as the mean over layers and heads."""
    snapshot, layers, found = moment.refresh.snapshot, moment.model.graph().layers, np.zeros(len(edges))
    (neighbours, blocks), embed = snapshot.blocks(moment.nodes), moment.refresh.inference.embed
    for depth, layer in enumerate(layers):
        own, heard = (snapshot.tensor(embed(some, depth)) for some in (moment.nodes, neighbours))
        for code, (attend, theirs, block) in enumerate(layer.by_relation(heard, blocks)):  # type: ignore[operator]
            weights = attend.shares(own, theirs, block)
            found[snapshot.adjacency.relation[edges] == code] += weights.mean(dim=0).numpy() / len(layers)
    return found


def _key(spec: Spec, node: str) -> str:
    kind, colon, _ = node.partition(":")
    return node if colon and kind in spec.types else f"{DEFAULT_TYPE}:{node}"


def _relation(spec: Spec, keys: list[str], chosen: str | None) -> str:
    if keys[0] == keys[1]:
        raise LinkstreamError(f"expected two different nodes, got {keys[0]!r} twice")
    types = sorted(key.partition(":")[0] for key in keys)
    fitting = [name for name, ends in spec.relations.items() if sorted(ends) == types]
    if chosen in fitting or (chosen is None and len(fitting) == 1):
        return chosen or fitting[0]
    raise LinkstreamError(
        f"expected one relation between the types {types[0]} and {types[1]}, and the model has "
        f"{', '.join(fitting) or 'none'}. Write a node as TYPE:ID, or choose with --relation"
    )
