"""Short paths through the nodes' lists of recent edges: the structure around a pair, and likely new partners.

Embeddings cannot count common neighbours, so these figures stand in for SEAL's structural labels.
Every kernel takes `lists` `[nodes, relations, K]` of edge slots, and `other`, each edge's far end, or -1 if either is
gone. Sums run in list order, so they do not depend on slot numbers.
"""

import numpy as np
from numba import njit

from linkstream.encoders.graph import PATH_FIGURES

BEAM = 16  # how many of a node's two-step neighbours the search for partners walks on from


@njit(cache=True, nogil=True)
def path_figures(near, far, lists, other, weight, degree):  # type: ignore[no-untyped-def]
    """Paths from `near` to `far`, by the relation of their last edge: float32 `[pairs, relations * PATH_FIGURES]`.

    For two steps and for three: their number, their sum weighted by edge probability, and their sum with each
    middle node sharing out its weight. A pair's own edge is never walked.
    """
    found = np.zeros((len(near), lists.shape[1], PATH_FIGURES), np.float32)
    first = np.zeros((len(lists), 2), np.float32)  # per neighbour of `near`: listed, weight
    for pair in range(len(near)):
        a, b = near[pair], far[pair]
        _mark(first, lists[a], other, weight, b, 1)
        for relation in range(lists.shape[1]):
            out = found[pair, relation]
            for last in lists[b, relation]:
                if last < 0:
                    break
                middle = other[last]
                if middle < 0 or middle == a:
                    continue
                share = np.float32(1) / degree[middle]
                out[0] += first[middle, 0]
                out[1] += first[middle, 1] * weight[last]
                out[2] += first[middle, 0] * share
                for listed in lists[middle]:
                    for edge in listed:
                        if edge < 0:
                            break
                        start = other[edge]
                        if start >= 0 and first[start, 0] > 0:
                            out[3] += 1
                            out[4] += first[start, 1] * weight[edge] * weight[last]
                            out[5] += share / degree[start]
        _mark(first, lists[a], other, weight, b, 0)
    return found.reshape(len(near), lists.shape[1] * PATH_FIGURES)


@njit(cache=True, inline="always")
def _mark(marks, listed, other, weight, skipped, on):  # type: ignore[no-untyped-def]
    for edge in listed.ravel():
        if edge >= 0 and other[edge] >= 0 and other[edge] != skipped:
            marks[other[edge], 0] = on
            marks[other[edge], 1] = on * max(marks[other[edge], 1], weight[edge])


@njit(cache=True, nogil=True)
def nearby(nodes, wanted_type, count, lists, other, node_type):  # type: ignore[no-untyped-def]
    """The `count` unlisted nodes of a type that short random walks most often reach: `[nodes, count]`, -1 padded.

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
