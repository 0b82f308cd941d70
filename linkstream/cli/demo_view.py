"""The demo's live view."""

import time
from collections import deque
from typing import Any

from rich.console import Group
from rich.table import Table

from linkstream.schemas.records import EDGE_PROBABILITIES, FEATURE_TOPICS, LINK_SCORES, NODE_EMBEDDINGS
from linkstream.schemas.times import format_time


class DemoView:
    def __init__(self, total: int) -> None:
        self.total, self.counts = total, dict.fromkeys(FEATURE_TOPICS, 0)
        self._latest: dict[str, deque[dict[str, Any]]] = {topic: deque(maxlen=5) for topic in FEATURE_TOPICS}
        self._started = self._last_edge = time.monotonic()

    def see(self, topic: str, count: int, sample: list[dict[str, Any]]) -> None:
        self.counts[topic] += count
        self._latest[topic].extend(sample)
        if topic == EDGE_PROBABILITIES:
            self._last_edge = time.monotonic()

    def __rich__(self) -> Group:
        done, seconds = self.counts[EDGE_PROBABILITIES], max(self._last_edge - self._started, 1e-3)
        edges = self._table(EDGE_PROBABILITIES, "time", "relation", "src", "dst", "count", "probability")
        for edge in list(self._latest[EDGE_PROBABILITIES]):
            ends = edge["relation"], edge["src"], edge["dst"]
            edges.add_row(format_time(edge["ts"]), *ends, str(edge["count"]), f"{edge['probability']:.3f}")
        nodes = self._table(NODE_EMBEDDINGS, "node", "as of", "embedding")
        for node in list(self._latest[NODE_EMBEDDINGS])[-3:]:
            start = " ".join(f"{value:+.2f}" for value in node["embedding"][:6])
            nodes.add_row(node["node"], format_time(node["as_of"]), f"{start} ...")
        links = self._table(LINK_SCORES, "node", "strongest link", "likeliest new link")
        for node in list(self._latest[LINK_SCORES])[-3:]:
            links.add_row(node["node"], *(_best(node["links"], known) for known in (True, False)))
        return Group(
            f"[bold]{done:,} of {self.total:,} events, {done / seconds:,.0f} a second, the pace of the feed",
            edges,
            nodes,
            links,
        )

    def _table(self, topic: str, *columns: str) -> Table:
        return Table(*columns, title=f"{topic}: {self.counts[topic]:,} records", title_justify="left", min_width=50)


def _best(links: list[dict[str, Any]], known: bool) -> str:
    return next((f"{link['node']} ({link['probability']:.3f})" for link in links if link["known"] == known), "")
