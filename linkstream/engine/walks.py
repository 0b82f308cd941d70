"""Likely new partners: the nodes that short random walks through the lists of recent edges most often reach."""

import numpy as np
from numba import njit

from linkstream.encoders.kernels import kernel

BEAM = 16  # how many of a node's two-step neighbours the search for partners walks on from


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


@kernel
def _spread(node, amount, lists, other, mass, place, reached, size):  # type: ignore[no-untyped-def]
    """Share `amount` among a node's listed neighbours, appending those not yet in `reached[:size]`."""
    for listed in lists[node]:
        length = live = 0
        while length < len(listed) and listed[length] >= 0:
            length, live = length + 1, live + (other[listed[length]] >= 0)
        for edge in listed[:length]:
            if other[edge] >= 0:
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
