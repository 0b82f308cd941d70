"""A slow and plain statement of the edge records: each one is worked out from the whole history before it."""

import math
from collections import defaultdict
from itertools import groupby

import numpy as np
import polars as pl
import torch

from linkstream.encoders import bins
from linkstream.encoders.bins import Sides
from linkstream.encoders.figures import step_inputs
from linkstream.schemas.records import EDGE_RECORD


def event_order(event):
    return (
        event["ts"],
        event["relation"],
        event["id"] or "",
        event["src"],
        event["dst"],
        event["amount"],
        event["category"] or "",
    )


def without_resent(events):
    seen, kept = set(), []
    for event in sorted(events, key=event_order):
        if event["id"] is None or event_order(event)[:5] not in seen:
            seen.add(event_order(event)[:5])
            kept.append(event)
    return kept


def bin_sums(layout, sides):
    sums = np.zeros(layout.measures + layout.categories)
    for side in sides:
        is_node = layout.measures > bins.EDGE_MEASURES
        start = side["relation"] * bins.NODE_MEASURES if is_node else 0
        sums[start + bins.EVENTS + side["incoming"]] += 1
        sums[start + bins.SIZES + side["incoming"]] += math.log1p(abs(side["amount"]))
        if is_node:
            sums[start + bins.NEW_EDGES + side["incoming"]] += side["new"] and not side["loop"]
            sums[start + bins.NEGATIVES] += side["amount"] < 0 and side["incoming"]
            if 0 < side["category"] <= layout.categories:
                sums[layout.measures + side["category"] - 1] += 1
    return sums


def row_of(encoder, sides):
    """A track's row, from all of its sides."""
    layout, row = encoder.layout, np.zeros((1, encoder.layout.width))
    if not sides:
        return row
    exact, soft, size = row[0], row.view(np.float32)[0], layout.spec.bin
    groups = [(index, list(group)) for index, group in groupby(sides, lambda side: side["at"] // size)]
    (now, current), earlier, last = groups[-1], groups[:-1], sides[-1]
    exact[bins.FIRST], exact[bins.LAST] = sides[0]["at"], last["at"]
    for side in sides:
        exact[bins.COUNT + side["incoming"]] += 1
        exact[bins.AMOUNT + side["incoming"]] += side["amount"]
    soft[bins.GAP], soft[bins.BINS] = now - earlier[-1][0] if earlier else 0, len(groups)
    soft[bins.CATEGORY], soft[bins.PAUSE] = last["category"], last["at"] - sides[-2:][0]["at"]
    soft[bins.SIZE] = (1 + math.log1p(abs(last["amount"]))) * (-1 if last["incoming"] else 1)
    soft[bins.OPEN : layout.decayed] = bin_sums(layout, current)
    decayed = np.zeros((len(layout.spec.half_lives), layout.measures + 1))
    for index, group in earlier:
        for level, half_life in enumerate(layout.spec.half_lives):
            decayed[level] += np.r_[bin_sums(layout, group)[: layout.measures], 1] / 2 ** (
                (now - index) * size / half_life
            )
    soft[layout.decayed : layout.hidden.start] = decayed.ravel()
    if earlier:
        before = row_of(encoder, sides[: -len(current)])
        step, hidden = step_inputs(layout, before), before.view(np.float32)[:, layout.hidden].copy()
        soft[layout.hidden] = torch.nn.GRUCell.forward(encoder.cell, *map(torch.from_numpy, (step, hidden)))[0].numpy()
    return row


def edge_records(model, events):
    spec, network, tracks, records = model.spec, model.local(), defaultdict(list), []

    def live(key, at):
        if tracks[key] and at - tracks[key][-1]["at"] >= spec.window:
            tracks[key] = []
        return tracks[key]

    for event in without_resent(events.to_dicts()):
        at, relation = event["ts"], event["relation"]
        src, dst = zip(spec.relations[relation], (event["src"], event["dst"]), strict=True)
        category = spec.categories.index(event["category"]) + 1 if event["category"] in spec.categories else 0
        for incoming, (near, far) in enumerate([(src, dst), (dst, src)]):
            edge, node = live((near, relation, far), at), live(near, at)
            side = {"at": at, "incoming": incoming, "relation": list(spec.relations).index(relation)}
            side |= {"category": category, "amount": event["amount"], "loop": src == dst, "new": not edge}
            edge.append(side)
            node.append(side)
            if incoming:
                continue
            rows = row_of(network.edge, edge[:-1]), row_of(network.edge, edge), row_of(network.node, node)
            sent = Sides(*(np.array([side[name]]) for name in Sides._fields))
            (probability,), (prior,) = network.predict(*rows[1:], sent), network.prior(rows[0], sent.at, sent.relation)
            sent = [each["amount"] for each in edge if not each["incoming"]]
            figures = {"probability": probability, "count": len(sent), "amount_sum": sum(sent), "late": False}
            since = {"prior": prior, "seconds_since_last": (at - edge[-2]["at"]) / 1000} if len(edge) > 1 else {}
            records.append(event | figures | since | {"model": model.fingerprint})
    return pl.DataFrame(records, EDGE_RECORD)
