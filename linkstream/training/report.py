"""What training read, as stored in the model and as told to the user."""

from itertools import combinations
from typing import Any

import numpy as np

from linkstream.schemas.times import format_time
from linkstream.training.history import History


def summarise(history: History) -> dict[str, Any]:
    spec, relations = history.spec, {}
    members: dict[str, dict[str, np.ndarray]] = {kind: {} for kind in spec.types}
    for code, (name, types) in enumerate(spec.relations.items()):
        rows = history.relation == code
        for kind, end in zip(types, (history.src, history.dst), strict=True):
            members[kind].setdefault(name, np.zeros(len(history.keys), bool))[end[rows]] = True
        first, last = history.at[rows][[0, -1]].tolist()
        relations[name] = {
            "events": int(rows.sum()),
            "pairs": int(np.count_nonzero(np.bincount(history.pair[rows]))),
            "nodes": {kind: int(members[kind][name].sum()) for kind in types},
            "first": format_time(first),
            "last": format_time(last),
        }
    shared = [
        {"type": kind, "relations": [one, other], "nodes": int((marks[one] & marks[other]).sum())}
        for kind, marks in members.items()
        for one, other in combinations(marks, 2)
    ]
    return {"relations": relations, "shared": shared}


def describe(report: dict[str, Any]) -> list[str]:
    lines = []
    for name, read in report["relations"].items():
        nodes = " and ".join(f"{count:,} {kind} nodes" for kind, count in read["nodes"].items())
        period = f"{read['first'][:10]} to {read['last'][:10]}"
        lines.append(f"{name}: {read['events']:,} events, {read['pairs']:,} pairs, {nodes}, {period}")
    for shared in report["shared"]:
        line = f"{' and '.join(shared['relations'])} share {shared['nodes']:,} {shared['type']} nodes"
        fewest = min(report["relations"][name]["nodes"][shared["type"]] for name in shared["relations"])
        doubt = ". That is few: check that both inputs name them by the same id"
        lines.append(line + (doubt if shared["nodes"] < fewest / 20 else ""))
    if labels := report.get("labels"):
        lines.append(
            f"labels: {labels['used']:,} used of {labels['known']:,}, {labels['ones']:,} of them 1, "
            f"each taken to be known {labels['horizon']} after its ts"
        )
    return lines
