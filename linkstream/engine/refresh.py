"""The node-embedding and link-score records of a graph as of one boundary."""

from functools import cached_property

import numpy as np
import polars as pl
import torch

from linkstream.encoders.model import Model
from linkstream.encoders.scorer import ScoreNetwork
from linkstream.engine.counters import counters
from linkstream.engine.inference import Inference
from linkstream.engine.links import LinkFinder
from linkstream.engine.schedule import Schedule
from linkstream.engine.scores import Scores
from linkstream.engine.signals import Signals
from linkstream.engine.snapshot import Snapshot
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.records import LINK, LINK_SCORES
from linkstream.state.adjacency import Adjacency
from linkstream.state.tracks import Tracks


def choose_device(setting: str) -> str:
    if setting == "auto":
        return "cuda" if torch.cuda.is_available() else "cpu"
    if setting != "cpu" and not torch.cuda.is_available():
        raise LinkstreamError(f'refresh.device is {setting!r}, but torch finds no CUDA device. Set it to "auto"')
    return setting


class Graph:
    """Tracks with their adjacency, and the networks that read them."""

    def __init__(self, model: Model, tracks: Tracks, device: str) -> None:
        device = choose_device(device)
        self.model, self.tracks, self.adjacency = model, tracks, Adjacency(tracks)
        self._local, self._network = model.local(device), model.graph(device)
        self._scorer, self._built_for = model.scorer(device), (tracks.forgot_at, tracks.prunings)

    def as_of(self, at: int) -> Refresh:
        """The tracks must hold exactly the events before `at`, and stay unchanged while the result is in use."""
        # After a forget, an edge that had fallen off a list may be back on it.
        if self._built_for != (now := (self.tracks.forgot_at, self.tracks.prunings)):
            self.adjacency, self._built_for = Adjacency(self.tracks), now
        return Refresh(Inference(Snapshot(self.adjacency, self._local, at), self._network), self.model, self._scorer)


class Refresh:
    def __init__(self, inference: Inference, model: Model, scorer: ScoreNetwork | None = None) -> None:
        self.inference, self.snapshot, self._model = inference, inference.snapshot, model
        self.scores = Scores(self.snapshot, scorer) if scorer else None

    def due(self, schedule: Schedule, previous: int) -> np.ndarray:
        """The nodes to publish or tombstone, if the last whole refresh was at the boundary `previous`.

        After a forget all are due, as any node's links may name the forgotten one.
        """
        snapshot = self.snapshot
        hashes, last = snapshot.adjacency.node_hash[: len(snapshot.nodes)], snapshot.node_last
        since = np.where(snapshot.live, schedule.last_due(snapshot.at, last, hashes), last + self._model.spec.window)
        if snapshot.adjacency.tracks.forgot_at >= previous:
            return np.flatnonzero(snapshot.live | ((last > 0) & (since >= previous)))
        return np.flatnonzero((last > 0) & (since > previous))

    def records(self, topic: str, nodes: np.ndarray) -> pl.DataFrame:
        """The records of live `nodes` for a node topic's suffix."""
        return self.links(nodes) if topic == LINK_SCORES else self.embeddings(nodes)

    def embeddings(self, nodes: np.ndarray) -> pl.DataFrame:
        embedding = pl.Series("embedding", self.inference.embed(nodes)).arr.to_list()
        records = self._records(nodes, embedding, counters(self.snapshot, self._signals, nodes).to_struct("counters"))
        return records.with_columns(self.scores.of(nodes)) if self.scores else records

    def links(self, nodes: np.ndarray) -> pl.DataFrame:
        found = self._finder.links(nodes)
        relation = pl.Series(list(self._model.spec.relations)).gather(found["relation"])
        flat = self.names(found["other"].to_numpy()).with_columns(*found.drop("other")).with_columns(relation=relation)
        nested = flat.group_by("place", maintain_order=True).agg(links=pl.struct(field.name for field in LINK.fields))
        every = pl.DataFrame({"place": np.arange(len(nodes))}).join(nested, "place", "left", maintain_order="left")
        return self._records(nodes, every["links"].fill_null([]))

    def names(self, nodes: np.ndarray) -> pl.DataFrame:
        """The `node` and `type` of each slot."""
        parts = (
            self.snapshot.nodes.keys(nodes).cast(pl.String).str.splitn(":", 2).struct.rename_fields(["type", "node"])
        )
        return parts.struct.unnest().select("node", "type")

    @cached_property
    def _signals(self) -> Signals:
        return Signals(self.snapshot)

    @cached_property
    def _finder(self) -> LinkFinder:
        return LinkFinder(self.inference)

    def _records(self, nodes: np.ndarray, *columns: pl.Series) -> pl.DataFrame:
        as_of = pl.lit(self.snapshot.at, pl.Int64).alias("as_of")
        return self.names(nodes).with_columns(as_of, *columns, model=pl.lit(self._model.fingerprint))
