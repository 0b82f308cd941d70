"""Draws labelled pairs at a cutoff: known links, and new links among pairs that stay apart."""

from collections.abc import Iterator
from itertools import pairwise
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import logsigmoid

from linkstream.encoders.bins import COUNT
from linkstream.encoders.model import Model
from linkstream.engine.attributes import set_attributes
from linkstream.engine.predictor import Predictor
from linkstream.engine.snapshot import Snapshot
from linkstream.engine.update import Updater
from linkstream.engine.walks import nearby
from linkstream.state.adjacency import Adjacency
from linkstream.state.table import grown
from linkstream.state.tracks import Tracks
from linkstream.training.history import History
from linkstream.training.outcomes import Outcomes, seen_for

EVENTS_PER_CHUNK = 250_000
RIVALS, BYSTANDERS = 7, 4  # a new link is set against other partners for its payer, and against another node's
GROUP = 1 + RIVALS + BYSTANDERS
NEARBY, NEARBY_SHARE = 32, 0.3  # how many nodes count as near, and the share of negatives drawn from them
PER_RECEIVER = 10  # new links per cutoff
ODDS_WEIGHT = 0.3
BARRED = 30.0  # taken from a logit to leave it out


class Pairs(NamedTuple):
    a: np.ndarray
    relation: np.ndarray
    b: np.ndarray


class Contrasts(NamedTuple):
    """Labels for groups of GROUP pairs: a new link, its RIVALS, then its BYSTANDERS."""

    met: Tensor  # [groups, periods]: 1 in the period of the new link's first event
    seen: Tensor  # [groups, periods]: 1 where the period ends inside the history
    rival_offset: Tensor  # [groups, 1 + RIVALS]: -log of the chance of drawing each partner for the payer
    odds_offset: Tensor  # [groups, 1 + BYSTANDERS]: log of how much sampling raised each pair's odds

    def rank_loss(self, logits: Tensor) -> Tensor:
        """How badly logits `[members, groups * GROUP, periods]` pick out the payer's partner, and the period."""
        rivals = logits.unflatten(1, (-1, GROUP))[:, :, : 1 + RIVALS]
        scores = rivals + (self.rival_offset[:, :, None] + (self.seen[:, None] - 1) * BARRED)
        return -(scores.flatten(2).log_softmax(2)[:, :, : self.met.shape[1]] * self.met).sum(2).mean()

    def odds_loss(self, logits: Tensor) -> Tensor:
        """Logistic loss against the bystanders. Its offsets make it least at the true rate of new links."""
        groups = logits.unflatten(1, (-1, GROUP))
        link = (groups[:, :, 0] * self.met).sum(2) + self.odds_offset[:, 0]
        apart = groups[:, :, 1 + RIVALS :] + self.odds_offset[:, 1:, None]
        return -logsigmoid(link).mean() - (logsigmoid(-apart) * self.seen[:, None]).sum((2, 3)).mean()

    def loss(self, logits: Tensor) -> Tensor:
        return self.rank_loss(logits) + ODDS_WEIGHT * self.odds_loss(logits)

    def level(self) -> Tensor:
        """A logit that gives about the right number of new links, to start a head from."""
        return -(self.odds_offset[:, 1:].exp().sum(1) * self.seen.sum(1)).mean().clamp(min=1).log()


def snapshots(history: History, model: Model, cutoffs: list[int]) -> Iterator[Snapshot]:
    """The engine's view at each of the rising `cutoffs`, valid until the next. Slots are the history's nodes."""
    tracks, local, done = Tracks(history.spec), model.local(), 0
    tracks.nodes.locate(history.keys)
    tracks.edges.rows = grown(tracks.edges.rows, 2 * int(history.pair.max() + 1))  # growing later would copy all
    updater, adjacency = Updater(Predictor(model), tracks), Adjacency(tracks)
    for since, cutoff in pairwise([0, *cutoffs]):
        set_attributes(tracks, history.attributes.filter(history.attributes["ts"].is_between(since, cutoff, "left")))
        stop = int(np.searchsorted(history.at, cutoff))
        for chunk in history.events[done:stop].iter_slices(EVENTS_PER_CHUNK):
            updater.records(chunk, predict=False)
            adjacency.sync()
        done = stop
        yield Snapshot(adjacency, local, cutoff)


class PairSampler:
    def __init__(self, history: History, snapshot: Snapshot, rng: np.random.Generator) -> None:
        self._history, self._snapshot, self._rng = history, snapshot, rng
        first = history.first_meetings(snapshot.at, snapshot.at + seen_for(history, snapshot.at))
        edges = snapshot.find(history.src[first], history.relation[first], history.dst[first])
        back = snapshot.find(history.dst[first], history.relation[first], history.src[first])
        self._meets = np.zeros(len(snapshot.edges), bool)
        self._meets[np.r_[edges[edges >= 0], back[back >= 0]]] = True
        self._known = np.flatnonzero(snapshot.adjacency.owner[: len(snapshot.edges)] < snapshot.other)
        self._new = first[(edges < 0) & snapshot.live[history.src[first]] & snapshot.live[history.dst[first]]]
        self._populations = [_Population(snapshot, code) for code in range(len(history.spec.types))]

    def known(self, count: int) -> tuple[Pairs, Outcomes]:
        """About `count` live links, spread evenly over relations and outcomes, and weighted to undo that."""
        adjacency, at = self._snapshot.adjacency, self._snapshot.at
        stratum = 2 * adjacency.relation[self._known] + self._meets[self._known]
        sizes = np.bincount(stratum)
        chance = np.minimum(count / max(int(np.count_nonzero(sizes)), 1) / sizes[stratum], 1)
        kept = self._rng.random(len(chance)) < chance
        edges = self._known[kept]
        pairs = Pairs(
            *(ends[edges].astype(np.int64) for ends in (adjacency.owner, adjacency.relation, adjacency.other))
        )
        weight = 1 / chance[kept]
        return pairs, Outcomes.of(self._history, at, self._history.wait(*pairs, at), weight / max(len(chance), 1))

    def new(self, relation: int, count: int) -> tuple[Pairs, Contrasts] | None:
        """About `count` groups around the relation's new links, or None if there are none."""
        history, at = self._history, self._snapshot.at
        links = self._new[history.relation[self._new] == relation]
        # Links to a hub are thinned the most, so that the sample is not spent on a few of them.
        share = PER_RECEIVER / np.bincount(history.dst[links], minlength=len(history.keys)).clip(min=PER_RECEIVER)
        keep = np.minimum(share * count / max(share[history.dst[links]].sum(), 1), 1)
        kept = np.flatnonzero(self._rng.random(len(links)) < keep[history.dst[links]])
        if not len(kept):
            return None
        payers, partners = self._ends(relation)
        payer, partner = history.src[links[kept]], history.dst[links[kept]]
        other = payers.draw(len(kept), self._rng)
        rivals, rival_chance = self._partners(payer, partners, RIVALS, partner)
        bystanders, bystander_chance = self._partners(other, partners, BYSTANDERS, partner)
        a = np.c_[np.repeat(payer[:, None], 1 + RIVALS, 1), np.repeat(other[:, None], BYSTANDERS, 1)]
        pairs = Pairs(a.ravel(), np.full(a.size, relation), np.c_[partner, rivals, bystanders].ravel())
        wait = history.wait(*pairs, at)
        apart = (wait >= seen_for(history, at)) & (pairs.a != pairs.b) & (self._snapshot.find(*pairs) < 0)
        apart[::GROUP] = True
        thinned = (np.log(keep[pairs.b]) - BARRED * ~apart).reshape(a.shape)
        # A pair of like nodes can be drawn from either end.
        draws = len(kept) * BYSTANDERS * (2 if payers is partners else 1)
        drawn = np.c_[payers.chance[payer] * rival_chance[:, 0], payers.chance[other, None] * bystander_chance[:, 1:]]
        odds = np.c_[thinned[:, 0], thinned[:, 1 + RIVALS :]] - np.log(draws * drawn)
        offsets = (thinned[:, : 1 + RIVALS] - np.log(rival_chance), odds)
        met = Outcomes.of(history, at, wait[::GROUP]).met
        seen = (Outcomes.of(history, at, np.full(len(kept), history.spec.horizon)).exposure > 0).float()
        return pairs, Contrasts(met, seen, *(torch.from_numpy(offset.astype(np.float32)) for offset in offsets))

    def new_rate(self, relation: int) -> tuple[int, float]:
        """The relation's new links, and the pairs that could have made one, scaled by how much horizon was seen."""
        history, (payers, partners) = self._history, self._ends(relation)
        pairs = len(payers.nodes) * len(partners.nodes) / (2 if payers is partners else 1)
        seen = seen_for(history, self._snapshot.at) / history.spec.horizon
        return int(np.count_nonzero(history.relation[self._new] == relation)), pairs * seen

    def _ends(self, relation: int) -> list[_Population]:
        spec = self._history.spec
        return [self._populations[spec.types.index(kind)] for kind in list(spec.relations.values())[relation]]

    def _partners(
        self, nodes: np.ndarray, population: _Population, count: int, given: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """`count` partners for each node, and the chance of a draw giving `given` and each of them.

        Some are near the node. In a large graph no others would be, and those are the links that get published.
        """
        snapshot, shape = self._snapshot, (len(nodes), count)
        distinct, place = np.unique(nodes, return_inverse=True)
        near = nearby(distinct, population.code, NEARBY, snapshot.lists, snapshot.other, snapshot.node_type)[place]
        found = (near >= 0).sum(1, keepdims=True)
        share = NEARBY_SHARE * np.minimum(found / count, 1)
        walked = np.take_along_axis(near, (self._rng.random(shape) * found).astype(np.int64), 1)
        drawn = np.where(self._rng.random(shape) < share, walked, population.draw(shape, self._rng))
        asked = np.c_[given, drawn]
        is_near = (asked[:, :, None] == near[:, None]).any(2)
        return drawn, share * is_near / np.maximum(found, 1) + (1 - share) * population.chance[asked]


class _Population:
    """The live nodes of a type. Half of the draws are uniform, and half favour the busy."""

    def __init__(self, snapshot: Snapshot, code: int) -> None:
        self.code, self.nodes = code, np.flatnonzero(snapshot.live & (snapshot.node_type == code))
        events = snapshot.nodes.rows[self.nodes, COUNT : COUNT + 2].sum(1)
        age = (snapshot.at - snapshot.node_last[self.nodes]) / snapshot.adjacency.tracks.spec.horizon
        busy = np.sqrt(events) / (age + 0.1)
        self.chance = np.zeros(len(snapshot.nodes))
        self.chance[self.nodes] = (busy / max(busy.sum(), 1e-300) + 1 / max(len(busy), 1)) / 2
        self._cumulative = np.cumsum(self.chance[self.nodes])

    def draw(self, shape: int | tuple[int, int], rng: np.random.Generator) -> np.ndarray:
        return self.nodes[np.searchsorted(self._cumulative, rng.random(shape) * self._cumulative[-1])]
