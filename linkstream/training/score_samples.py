"""Labelled nodes with their neighbourhoods, each as of its label's time."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import polars as pl
import torch
from torch import Tensor

from linkstream.encoders.model import Model
from linkstream.encoders.scorer import Heard, ScoreNetwork
from linkstream.engine.refresh import Refresh
from linkstream.engine.scores import heard_by, score_inputs
from linkstream.engine.snapshot import Snapshot, chunks
from linkstream.offline.progress import with_progress
from linkstream.offline.replay import Replay
from linkstream.schemas.labels import check_enough
from linkstream.state.keys import node_key
from linkstream.training.sampling import thin

MOMENTS = 256  # at most: with more distinct times, a label is read as of the latest of these before it
LABELS = 50_000  # about the most that are used


def sampled(rows: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Labels' rows with a `weight`. Of too many, the commoner value is thinned first, and the weight makes up."""
    label = rows["label"].to_numpy()
    rarity = 1 / np.bincount(label)[label.astype(int)]
    kept, weight = thin(rarity, LABELS, rng)
    return rows[kept].with_columns(weight=weight / rarity[kept])


def moments(
    model: Model, events: pl.DataFrame, rows: pl.DataFrame
) -> Iterator[tuple[Refresh, np.ndarray, pl.DataFrame]]:
    """The graph at each label time, the slots of the labelled nodes that are live then, and their rows."""
    times = rows["ts"].unique().sort()
    if len(times) > MOMENTS:
        times = rows["ts"].gather_every(-(-len(rows) // MOMENTS)).unique().sort()
    parts = rows.with_columns(at=times.gather(times.search_sorted(rows["ts"], "right") - 1)).partition_by("at")
    replay, found = Replay(model, events), [rows["label"].clear()]
    for part in with_progress(parts, "Reading labelled nodes"):
        keys = part.select(node_key(pl.col("type"), pl.col("node"))).to_series()
        nodes = replay.tracks.nodes.locate(keys)
        refresh = replay.as_of(part["at"][0])
        if (live := refresh.snapshot.live[nodes]).any():
            found.append(part["label"].filter(live))
            yield refresh, nodes[live], part.filter(live)
    advice = "Check that the labels name nodes by the same ids and types as the events"
    check_enough(pl.concat(found), " for nodes that have an event before the label's ts", advice)


class ScoreSamples(NamedTuple):
    rows: pl.DataFrame  # one per sample, with `type`, `node`, `label` and `weight`
    inputs: Tensor  # [nodes, inputs]: every node that a sample reads, once per moment
    own: Tensor  # [samples]: places in `inputs`
    heard: Heard  # in order of `place`, which is a sample's; `source` is a place in `inputs`

    @classmethod
    def of(cls, snapshot: Snapshot, nodes: np.ndarray, rows: pl.DataFrame) -> ScoreSamples:
        neighbours, heard = heard_by(snapshot, nodes)
        read, index = np.unique(np.r_[nodes, neighbours], return_inverse=True)
        own, sources = torch.from_numpy(index).tensor_split([len(nodes)])
        inputs = torch.cat([score_inputs(snapshot, part) for part in chunks(read)])
        return cls(rows, inputs, own, heard._replace(source=sources[heard.source]))

    @classmethod
    def joined(cls, parts: list[ScoreSamples]) -> ScoreSamples:
        own, heard, samples, nodes = [], [], 0, 0
        for part in parts:
            own.append(part.own + nodes)
            heard.append(part.heard._replace(place=part.heard.place + samples, source=part.heard.source + nodes))
            samples, nodes = samples + len(part.own), nodes + len(part.inputs)
        rows, inputs = pl.concat(part.rows for part in parts), torch.cat([part.inputs for part in parts])
        return cls(rows, inputs, torch.cat(own), Heard(*map(torch.cat, zip(*heard, strict=True))))

    def run(self, network: ScoreNetwork, batch: Tensor) -> tuple[Tensor, Tensor]:
        """The logits of some samples, and those that the nodes have on their own. Both are `[batch, members]`."""
        start, end = (torch.searchsorted(self.heard.place, batch + step) for step in (0, 1))
        place = torch.repeat_interleave(end - start)
        edges = torch.arange(len(place)) + (end - (end - start).cumsum(0))[place]
        read, index = torch.cat([self.own[batch], self.heard.source[edges]]).unique(return_inverse=True)
        states = network.states(self.inputs.index_select(0, read))
        own = states.index_select(0, index[: len(batch)])
        heard = Heard(place, index[len(batch) :], self.heard.relation[edges], self.heard.probability[edges])
        return network.logits(own, states, heard), own[..., 0]

    @torch.no_grad()
    def logits(self, network: ScoreNetwork, samples: Tensor) -> Tensor:
        return torch.cat([self.run(network.eval(), part)[0] for part in samples.split(4096)])
