"""The structure around a pair: short paths through the nodes' lists of recent edges.

Embeddings cannot count common neighbours, so these figures stand in for SEAL's structural labels.
Sums run in list order, so they depend neither on slot numbers nor on which other pairs are asked about.
"""

import numpy as np

from linkstream.encoders.graph import PATH_FIGURES
from linkstream.encoders.kernels import kernel, prefetch
from linkstream.engine.listing import AGE, KIND, WEIGHT, Listing, freshness, share_sent

MINUTES_PER_DAY = 1440
PLACES = 4096  # in each of the two tables, which the processor's nearest caches then hold
STRIDE = 67  # between a hash table's probes. It is not 1, as slots come in runs
MARK = np.dtype([("edge", "u4"), ("weight", "f4"), ("rarity", "f4"), ("fresh", "f4")])  # a neighbour of the near end
# A middle node's sums over the neighbours that it shares with the near end, and over its edges back to that end.
SUMS = ("common", "strong", "rare", "fresh", "back", "backs")
SHARED = np.dtype([("node", "i4"), ("round", "i4"), *((name, "f4") for name in SUMS)])


def path_figures(near: np.ndarray, far: np.ndarray, listing: Listing, degree: np.ndarray, kinds: int) -> np.ndarray:
    """Paths from `near` to `far`, by the relation of their last edge: float32 `[pairs, relations * PATH_FIGURES]`.

    `listing` must hold both ends and the neighbours of `far`. A pair's own edge is never walked. Constant factors
    bring a telling value of each figure to about 1.
    """
    relations = listing.bounds.shape[1] - 1
    found = np.zeros((len(near), relations, PATH_FIGURES), np.float32)
    marks = np.zeros(max(PLACES, 4 << int(np.diff(listing.bounds[near][:, [0, -1]]).max(initial=0)).bit_length()), MARK)
    graph = (listing.bounds, listing.other, listing.traits, degree)
    scratch = (np.full(len(marks), -1, np.int32), marks, np.zeros(PLACES, SHARED), np.zeros(kinds + 1, np.float32))
    _walk(np.argsort(near), near.astype(np.int64), far.astype(np.int64), graph, *scratch, found)
    return found.reshape(len(near), relations * PATH_FIGURES)


@kernel
def _walk(order, near, far, graph, marked, marks, shared, kinds, found):  # type: ignore[no-untyped-def]
    """Pairs with one near end and no edge share a round, in which the marks and the middle nodes' sums hold."""
    bounds, other, traits, degree = graph
    round, start, stop, last_near, last_skipped = 0, 0, 0, -1, -1
    for turn, pair in enumerate(order):
        a, b, skipped = near[pair], far[pair], -1
        prefetch(bounds, far[order[min(turn + 4, len(order) - 1)]] * bounds.strides[0])
        prefetch(other, 4 * bounds[far[order[min(turn + 2, len(order) - 1)]], 0])
        for middle in other[bounds[far[order[min(turn + 1, len(order) - 1)]], 0] :][:8]:
            prefetch(bounds, middle * bounds.strides[0])
        for node in other[bounds[a, 0] : bounds[a, -1]]:
            skipped = b if node == b else skipped
        if a != last_near or skipped != last_skipped:
            _unmark(start, stop, graph, marked, kinds)
            round, last_near, last_skipped = round + 1, a, skipped
            start, stop = np.int64(bounds[a, 0]), np.int64(bounds[a, -1])
            _mark(start, stop, skipped, graph, marked, marks, kinds)
        for middle in other[bounds[b, 0] : bounds[b, -1]]:
            prefetch(other, 4 * bounds[middle, 0])
        for relation in range(bounds.shape[1] - 1):
            out, listed = found[pair, relation], range(bounds[b, relation], bounds[b, relation + 1])
            for rank, last in enumerate(listed):
                middle = other[last]
                if middle == a:
                    out[17] = 1 / (1 + rank)
                    continue
                out[18] += kinds[int(traits[last, KIND])] / len(listed)
                place = _place(marked, middle)
                if marked[place] >= 0:
                    _two_steps(out, traits, marks[place]["edge"], last, degree[middle])
                sums = shared[middle & PLACES - 1]
                if sums["node"] != middle or sums["round"] != round:
                    sums["node"], sums["round"] = middle, round
                    _share(sums, a, graph, marked, marks)
                if sums["common"] or sums["backs"]:
                    _three_steps(out, sums, last, stop - start, len(listed), graph)


@kernel
def _place(marked: np.ndarray, node: int) -> int:
    """Where `node` is in the hash table `marked`, or else the empty place where it would go."""
    place = node & len(marked) - 1
    while marked[place] >= 0 and marked[place] != node:
        place = place + STRIDE & len(marked) - 1
    return place


@kernel
def _mark(start, stop, skipped, graph, marked, marks, kinds):  # type: ignore[no-untyped-def]
    """Note the near end's neighbours, and the share of its edges in each category."""
    _, other, traits, degree = graph
    for edge in range(start, stop):
        node = other[edge]
        if node != skipped:
            place = _place(marked, node)
            mark = marks[place]
            marked[place], mark["edge"], mark["weight"] = node, edge, traits[edge, WEIGHT]
            mark["rarity"], mark["fresh"] = 1 / np.sqrt(degree[node]), freshness(traits, edge)
            kinds[int(traits[edge, KIND])] += 1 / (stop - start)
    kinds[0] = 0


@kernel
def _unmark(start, stop, graph, marked, kinds):  # type: ignore[no-untyped-def]
    _, other, traits, _ = graph
    for edge in range(start, stop):
        kinds[int(traits[edge, KIND])], place = 0, other[edge] & len(marked) - 1
        while marked[place] >= 0:
            marked[place], place = -1, place + STRIDE & len(marked) - 1


@kernel
def _share(sums, a, graph, marked, marks):  # type: ignore[no-untyped-def]
    bounds, other, traits, _ = graph
    common = strong = rare = fresh = back = backs = np.float32(0)
    for edge in range(bounds[sums["node"], 0], bounds[sums["node"], -1]):
        place = _place(marked, other[edge])
        if marked[place] >= 0:
            mark = marks[place]
            common, strong = common + np.float32(1), strong + mark["weight"] * traits[edge, WEIGHT]
            rare, fresh = rare + mark["rarity"], fresh + mark["fresh"] * np.float32(freshness(traits, edge))
        if other[edge] == a:
            back, backs = back + traits[edge, WEIGHT], backs + np.float32(1)
    sums["common"], sums["strong"], sums["rare"], sums["fresh"] = common, strong, rare, fresh
    sums["back"], sums["backs"] = back, backs


@kernel
def _two_steps(out, traits, first, last, degree):  # type: ignore[no-untyped-def]
    """Add a neighbour that both ends list."""
    days_apart = abs(traits[first, AGE] - traits[last, AGE])
    out[0] += 0.3
    out[1] += traits[first, WEIGHT] * traits[last, WEIGHT]
    out[2] += 10 / degree
    out[3] += 3 * freshness(traits, first) * freshness(traits, last)
    out[4] += 1 / (1 + days_apart * MINUTES_PER_DAY)  # it dealt with both at the same moment
    out[5] += 1 / (1 + days_apart)
    out[6] += share_sent(traits, first) * (1 - share_sent(traits, last))  # money flows through it
    out[7] += share_sent(traits, first) * share_sent(traits, last)  # both pay it


@kernel
def _three_steps(out, sums, last, near_edges, far_edges, graph):  # type: ignore[no-untyped-def]
    """Add the paths through the list of the node at the end of the edge `last`."""
    bounds, other, traits, degree = graph
    middle = other[last]
    out[8] += sums["back"] * traits[last, WEIGHT]  # two steps that a hub's own list is too short to show
    out[9] += 10 * sums["backs"] / degree[middle]
    if sums["common"]:
        # How alike the middle node and the near end are.
        likeness = sums["rare"] / np.sqrt(np.float32(near_edges * np.int64(bounds[middle, -1] - bounds[middle, 0])))
        out[10] += 0.1 * sums["common"]
        out[11] += sums["strong"] * traits[last, WEIGHT]
        out[12] += sums["rare"] / np.sqrt(degree[middle])
        out[13] += 300 * likeness * likeness
        out[14] = max(out[14], 10 * likeness)
        out[15] += 30 * likeness / far_edges
        out[16] += 3 * sums["fresh"] * freshness(traits, last)
