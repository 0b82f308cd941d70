"""Kernels for the shapes that a node's listed edges close with its neighbours' listed edges."""

import numpy as np
from numba import njit

from linkstream.engine.flows import EITHER, IN, OUT, read_node

SEARCHED = 192  # the steps that the search for a longer cycle may look at, in each direction
WAYS = 3  # the column of `marks` that holds the ways of the node's own step


@njit(cache=True, nogil=True)
def shapes(lists, nodes, relation, directed, marks):  # type: ignore[no-untyped-def]
    """Most shared, clustering, scatter-gather, cycles of 3 and of 4, and the shortest cycle: float64 `[nodes, 6]`.

    `marks` is int32 `[all nodes, 4]`, zero before and after. For a node two steps away it counts the paths that lead
    OUT to it, IN from it, and EITHER way.
    """
    found = np.zeros((len(nodes), 6))
    steps, fans, is_read = lists.steps, lists.fans, lists.is_read
    reached = np.empty((2, max(steps.shape[2] ** 2, SEARCHED + steps.shape[2]) + 1), np.int64)
    for i, node in enumerate(nodes):
        if not is_read[node]:
            read_node(lists, node)
        degree, size, retraced = fans[node, relation, EITHER], 0, 0
        for place in range(degree):
            first = steps[node, relation, place]
            middle = first >> 2
            if not is_read[middle]:
                read_node(lists, middle)
            marks[middle, WAYS] = first & 3
            for onward in range(fans[middle, relation, EITHER]):
                second = steps[middle, relation, onward]
                far, ways = second >> 2, first & second & 3
                if far != node:
                    reached[0, size] = far
                    size += marks[far, EITHER] == 0
                    marks[far, OUT] += ways & 1
                    marks[far, IN] += ways >> 1
                    marks[far, EITHER] += 1
                    retraced += ways == 3
        shared = closed = gathered = three = four = 0
        for place in range(size):
            far = reached[0, place]
            out, back, either, ways = marks[far, OUT], marks[far, IN], marks[far, EITHER], marks[far, WAYS]
            shared, gathered = max(shared, either), max(gathered, out, back)
            closed, three, four = closed + either * (ways > 0), three + out * (ways >> 1), four + out * back
            marks[far, OUT] = marks[far, IN] = marks[far, EITHER] = 0
        for place in range(degree):
            marks[steps[node, relation, place] >> 2, WAYS] = 0
        four -= retraced
        shortest = 3 if three else 4 if four else 0
        if directed and not shortest and fans[node, relation, OUT] and fans[node, relation, IN]:
            shortest = _longer_cycle(lists, node, relation, marks, reached)
        found[i] = (
            shared * 1.0,
            closed / max(degree * (degree - 1), 1),
            gathered * 1.0,
            three * 1.0,
            four * 1.0,
            shortest * 1.0,
        )
    return found


@njit(cache=True, nogil=True)
def _longer_cycle(lists, node, relation, marks, reached):  # type: ignore[no-untyped-def]
    """The length of the shortest cycle where a search along payments meets one against them, or 0."""
    ahead = _search(lists, node, relation, OUT, marks, reached[OUT])
    behind = _search(lists, node, relation, IN, marks, reached[IN])
    shortest = 0
    for far in reached[OUT, 1:ahead]:
        if marks[far, IN] and marks[far, 2 + OUT] != marks[far, 2 + IN]:  # not there and back through one neighbour
            length = marks[far, OUT] + marks[far, IN]
            shortest = min(shortest, length) if shortest else length
    for way, size in ((OUT, ahead), (IN, behind)):
        for far in reached[way, :size]:
            marks[far, way] = marks[far, 2 + way] = 0
    return shortest


@njit(cache=True, nogil=True)
def _search(lists, node, relation, way, marks, queue):  # type: ignore[no-untyped-def]
    """Breadth first. Marks each node in the queue with its distance and its first step, and returns their number."""
    steps, fans, is_read = lists.steps, lists.fans, lists.is_read
    queue[0], size, head, looked = node, 1, 0, 0
    while head < size and looked < SEARCHED:
        near = queue[head]
        if not is_read[near]:
            read_node(lists, near)
        for place in range(fans[near, relation, EITHER]):
            step = steps[near, relation, place]
            far = step >> 2
            if step >> way & 1 and far != node and not marks[far, way]:
                marks[far, way], marks[far, 2 + way] = marks[near, way] + 1, marks[near, 2 + way] if head else place
                queue[size] = far
                size += 1
        head, looked = head + 1, looked + fans[near, relation, EITHER]
    return size
