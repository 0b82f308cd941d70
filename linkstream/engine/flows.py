"""Kernels for how money moves along a node's own listed edges. `engine/signals.py` names their columns.

A step is a listed edge as `other end << 2 | ways`, where bit 0 says that the node paid and bit 1 that it was paid.
"""

from typing import NamedTuple

import numpy as np
from numba import njit

from linkstream.encoders.bins import AMOUNT, COUNT, LAST
from linkstream.schemas.times import DAY

OUT, IN, EITHER = 0, 1, 2
RECENT = 7 * DAY  # the half-life of recent fans, and the longest wait before money is relayed
RELAYED_SHARE = 0.8  # the least part of an amount that must go on


class Lists(NamedTuple):
    """A snapshot's arrays, and what `read_node` has drawn from them so far."""

    at: int
    edges: np.ndarray  # [nodes, relations, K] edge slots, -1 padded
    other: np.ndarray  # per edge: its far end, or -1 if either is gone
    edge_rows: np.ndarray
    node_rows: np.ndarray
    is_read: np.ndarray  # bool [nodes]
    steps: np.ndarray  # int32 [nodes, relations, K]
    fans: np.ndarray  # int32 [nodes, relations, 3]: how many steps go OUT, IN and EITHER way
    habits: np.ndarray  # float32 [nodes, 3]: log of its events, arcsinh of its mean amount, days since its last


@njit(cache=True, nogil=True)
def read_node(lists, node):  # type: ignore[no-untyped-def]
    """Pack a node's live edges into steps, so that walks through it touch no rows."""
    lists.is_read[node] = True
    for relation in range(lists.edges.shape[1]):
        paid = got = size = 0
        for edge in lists.edges[node, relation]:
            if edge < 0:
                break
            if lists.other[edge] >= 0:
                pays, gets = lists.edge_rows[edge, COUNT] > 0, lists.edge_rows[edge, COUNT + 1] > 0
                lists.steps[node, relation, size] = lists.other[edge] << 2 | pays | gets << 1
                paid, got, size = paid + pays, got + gets, size + 1
        lists.fans[node, relation] = (paid, got, size)
    row = lists.node_rows[node]
    events = max(row[COUNT] + row[COUNT + 1], 1)
    usual = np.arcsinh((row[AMOUNT] + row[AMOUNT + 1]) / events)
    lists.habits[node] = (np.log(events), usual, (lists.at - row[LAST]) / DAY)


@njit(cache=True, nogil=True)
def one_way(lists, nodes, relation, way):  # type: ignore[no-untyped-def]
    """About the counterparties that each node paid, or was paid by: float64 `[nodes, 11]`."""
    found = np.zeros((len(nodes), 11))
    edges, other, rows, is_read, fans, habits = (
        lists.edges,
        lists.other,
        lists.edge_rows,
        lists.is_read,
        lists.fans,
        lists.habits,
    )
    for i, node in enumerate(nodes):
        fan = recent = once = top = total = fan_out = fan_in = events = amount = idle = 0.0
        least, most = np.inf, -np.inf
        for place in range(edges.shape[2]):
            edge = edges[node, relation, place]
            if edge < 0:
                break
            far, count, summed = other[edge], rows[edge, COUNT + way], rows[edge, AMOUNT + way]
            if far < 0 or count == 0:
                continue
            if not is_read[far]:
                read_node(lists, far)
            fan, once = fan + 1, once + (count == 1)
            recent += np.exp2((rows[edge, LAST] - lists.at) / RECENT)
            top, total = max(top, abs(summed)), total + abs(summed)
            least, most = min(least, summed / count), max(most, summed / count)
            fan_out, fan_in = fan_out + fans[far, relation, OUT], fan_in + fans[far, relation, IN]
            events, amount, idle = events + habits[far, 0], amount + habits[far, 1], idle + habits[far, 2]
        if fan:
            found[i, :6] = (fan, recent, once / fan, top / total if total else 0.0, least, most)
            found[i, 6:] = (fan_out / fan, fan_in / fan, np.exp(events / fan), np.sinh(amount / fan), idle / fan)
    return found


@njit(cache=True, nogil=True)
def both_ways(lists, nodes, relation):  # type: ignore[no-untyped-def]
    """Reciprocity, pass-through share and relayed share: float64 `[nodes, 3]`."""
    found = np.zeros((len(nodes), 3))
    edges, other, rows = lists.edges, lists.other, lists.edge_rows
    paid_at, paid_amount = np.empty((2, edges.shape[2]))
    for i, node in enumerate(nodes):
        size = mutual = payees = payers = relayed = 0
        sent = received = 0.0
        for place in range(edges.shape[2]):  # newest first, so every payee noted so far was paid no earlier
            edge = edges[node, relation, place]
            if edge < 0:
                break
            if other[edge] < 0:
                continue
            pays, gets, last = rows[edge, COUNT], rows[edge, COUNT + 1], rows[edge, LAST]
            size, mutual = size + 1, mutual + (pays > 0 and gets > 0)
            sent, received = sent + abs(rows[edge, AMOUNT]), received + abs(rows[edge, AMOUNT + 1])
            if gets:
                payers, usual = payers + 1, rows[edge, AMOUNT + 1] / gets
                for later in range(payees - 1, -1, -1):
                    if paid_at[later] - last > RECENT:
                        break
                    if paid_at[later] > last and 0 < RELAYED_SHARE * usual <= paid_amount[later] <= usual:
                        relayed += 1
                        break
            if pays:
                paid_at[payees], paid_amount[payees] = last, rows[edge, AMOUNT] / pays
                payees += 1
        through = min(sent, received) / max(sent, received) if sent else 0.0
        found[i] = (mutual / max(size, 1), through, relayed / max(payers, 1))
    return found
