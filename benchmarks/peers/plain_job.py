"""The sender's side of the job, one event at a time: an edge GRU, a sender GRU and a list of recent neighbours.

It leaves out the receiver's side, event-time order, de-duplication, validation, expiry and calibration.
"""

import math
from datetime import datetime

import torch
from torch import nn

HIDDEN, NEIGHBOURS = 16, 32
torch.set_num_threads(1)
torch.set_grad_enabled(False)
edge_cell, node_cell, head = nn.GRUCell(2, HIDDEN), nn.GRUCell(2, HIDDEN), nn.Linear(2 * HIDDEN, 1)


def apply(event: dict, edge: dict | None, node: dict | None) -> tuple[dict, dict, dict]:
    """The edge's and the sender's new state, and the output record."""
    ts = event["ts"] if isinstance(event["ts"], int) else datetime.fromisoformat(event["ts"]).timestamp() * 1000
    edge = edge or {"hidden": [0.0] * HIDDEN, "last": ts, "count": 0, "amount": 0.0}
    node = node or {"hidden": [0.0] * HIDDEN, "last": ts, "recent": []}
    size = math.log1p(abs(event["amount"]))
    edge_state, node_state = (
        cell(torch.tensor([[size, math.log1p(abs(ts - state["last"]))]]), torch.tensor([state["hidden"]]))
        for cell, state in ((edge_cell, edge), (node_cell, node))
    )
    probability = head(torch.cat([edge_state, node_state], dim=1)).sigmoid().item()
    totals = {"count": edge["count"] + 1, "amount": edge["amount"] + event["amount"]}
    recent = [event["dst"], *(other for other in node["recent"] if other != event["dst"])][:NEIGHBOURS]
    return (
        {"hidden": edge_state[0].tolist(), "last": ts} | totals,
        {"hidden": node_state[0].tolist(), "last": ts, "recent": recent},
        {name: event[name] for name in ("id", "ts", "src", "dst")} | totals | {"probability": probability},
    )
