"""Short paths through the nodes' lists of recent edges: the structure around a pair, and likely new partners.

Embeddings cannot count common neighbours, so these figures stand in for SEAL's structural labels.
Sums run in list order, so they do not depend on slot numbers.
"""

import numpy as np
from numba import njit

from linkstream.encoders.graph import PATH_FIGURES
from linkstream.engine.listing import AGE, FRESH, KIND, SENT, WEIGHT

BEAM = 16  # how many of a node's two-step neighbours the search for partners walks on from
MINUTES_PER_DAY = 1440


@njit(cache=True, nogil=True)
def path_figures(near, far, bounds, other, traits, degree, categories):  # type: ignore[no-untyped-def]
    """Paths from `near` to `far`, by the relation of their last edge: float32 `[pairs, relations * PATH_FIGURES]`.

    The arrays are those of a `Listing` that holds both ends and the neighbours of `far`. A pair's own edge is never
    walked. Constant factors bring a telling value of each figure to about 1.
    """
    relations = bounds.shape[1] - 1
    found = np.zeros((len(near), relations, PATH_FIGURES), np.float32)
    marks = np.zeros((len(bounds), 4), np.float32)  # per neighbour of `near`: 1, weight, rarity, freshness
    leading = np.empty(len(bounds), np.uint32)  # and the edge that leads to it
    kinds = np.zeros(categories + 1, np.float32)  # the share of `near`'s edges in each category
    for pair in range(len(near)):
        a, b = near[pair], far[pair]
        own = range(bounds[a, 0], bounds[a, -1])
        for edge in own:
            node = other[edge]
            if node != b:
                marks[node, 0], marks[node, 1] = 1, traits[edge, WEIGHT]
                marks[node, 2], marks[node, 3] = 1 / np.sqrt(degree[node]), traits[edge, FRESH]
                leading[node] = edge
                kinds[int(traits[edge, KIND])] += 1 / len(own)
        kinds[0] = 0
        for relation in range(relations):
            out, listed = found[pair, relation], range(bounds[b, relation], bounds[b, relation + 1])
            for rank, last in enumerate(listed):
                middle = other[last]
                if middle == a:
                    out[17] = 1 / (1 + rank)
                    continue
                out[18] += kinds[int(traits[last, KIND])] / len(listed)
                if marks[middle, 0]:
                    _two_steps(out, traits, leading[middle], last, degree[middle])
                _three_steps(out, a, last, len(own), len(listed), marks, bounds, other, traits, degree)
        for edge in own:
            for column in range(marks.shape[1]):
                marks[other[edge], column] = 0
            kinds[int(traits[edge, KIND])] = 0
    return found.reshape(len(near), relations * PATH_FIGURES)


@njit(cache=True, inline="always")
def _two_steps(out, traits, first, last, degree):  # type: ignore[no-untyped-def]
    """Add a neighbour that both ends list."""
    days_apart = abs(traits[first, AGE] - traits[last, AGE])
    out[0] += 0.3
    out[1] += traits[first, WEIGHT] * traits[last, WEIGHT]
    out[2] += 10 / degree
    out[3] += 3 * traits[first, FRESH] * traits[last, FRESH]
    out[4] += 1 / (1 + days_apart * MINUTES_PER_DAY)  # it dealt with both at the same moment
    out[5] += 1 / (1 + days_apart)
    out[6] += traits[first, SENT] * (1 - traits[last, SENT])  # money flows through it
    out[7] += traits[first, SENT] * traits[last, SENT]  # both pay it


@njit(cache=True, inline="always")
def _three_steps(out, a, last, near_edges, far_edges, marks, bounds, other, traits, degree):  # type: ignore[no-untyped-def]
    """Add the paths through the list of the node at the end of the edge `last`."""
    middle, listed = other[last], range(bounds[other[last], 0], bounds[other[last], -1])
    common = strong = rare = fresh = np.float32(0)
    for edge in listed:
        node = other[edge]
        common += marks[node, 0]
        strong += marks[node, 1] * traits[edge, WEIGHT]
        rare += marks[node, 2]
        fresh += marks[node, 3] * traits[edge, FRESH]
        if node == a:  # two steps that a hub's own list is too short to show
            out[8] += traits[edge, WEIGHT] * traits[last, WEIGHT]
            out[9] += 10 / degree[middle]
    if common:
        likeness = rare / np.sqrt(np.float32(near_edges * len(listed)))  # of the middle node and the near end
        out[10] += 0.1 * common
        out[11] += strong * traits[last, WEIGHT]
        out[12] += rare / np.sqrt(degree[middle])
        out[13] += 300 * likeness * likeness
        out[14] = max(out[14], 10 * likeness)
        out[15] += 30 * likeness / far_edges
        out[16] += 3 * fresh * traits[last, FRESH]


@njit(cache=True, nogil=True)
def nearby(nodes, wanted_type, count, lists, other, node_type):  # type: ignore[no-untyped-def]
    """The `count` unlisted nodes of a type that short random walks most often reach: `[nodes, count]`, -1 padded.

    `lists` is `[nodes, relations, K]` edge slots, and `other` each edge's far end, or -1 if either is gone.
    No model output takes part, so the choice is exact.
    """
    found = np.full((len(nodes), count), -1)
    mass, place = np.zeros(len(lists)), np.full(len(lists), -1)
    reached = np.empty((BEAM + lists[0].size + 1) * lists[0].size + 1, np.int64)
    for i, node in enumerate(nodes):
        reached[0], place[node] = node, 0
        neighbours = size = _spread(node, 1.0, lists, other, mass, place, reached, 1)
        for middle in reached[1:neighbours].copy():
            size = _spread(middle, 1.0, lists, other, mass, place, reached, size)
        for middle in _heaviest(reached[neighbours:size], mass, BEAM):
            size = _spread(middle, mass[middle], lists, other, mass, place, reached, size)
        strangers = reached[neighbours:size]
        best = _heaviest(strangers[node_type[strangers] == wanted_type], mass, count)
        found[i, : len(best)] = best
        mass[reached[:size]], place[reached[:size]] = 0, -1
    return found


@njit(cache=True)
def _spread(node, amount, lists, other, mass, place, reached, size):  # type: ignore[no-untyped-def]
    """Share `amount` among a node's listed neighbours, appending those not yet in `reached[:size]`."""
    for listed in lists[node]:
        live = 0
        for edge in listed:
            live += edge >= 0 and other[edge] >= 0
        for edge in listed:
            if edge >= 0 and other[edge] >= 0:
                mass[other[edge]] += amount / live
                if place[other[edge]] < 0:
                    reached[size], place[other[edge]] = other[edge], size
                    size += 1
    return size


@njit(cache=True)
def _heaviest(nodes, mass, count):  # type: ignore[no-untyped-def]
    """The `count` nodes with most mass. The first reached wins a tie."""
    best, size = np.empty(count + 1, np.int64), 0
    for node in nodes:
        place = size
        while place > 0 and mass[best[place - 1]] < mass[node]:
            best[place] = best[place - 1]
            place -= 1
        best[place], size = node, min(size + 1, count)
    return best[:size]
