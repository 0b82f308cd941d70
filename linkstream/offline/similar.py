"""Linked accounts: the nodes most like a given one, whether or not the two ever dealt with each other."""

from typing import Any

import numpy as np
import polars as pl

from linkstream.encoders.model import Model
from linkstream.engine.overlap import Overlap
from linkstream.engine.refresh import Refresh
from linkstream.engine.snapshot import chunks
from linkstream.offline.moment import Moment
from linkstream.offline.progress import with_progress
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.flat import check_types

EMBEDDING_SHARE = 0.1  # of the score; the rest is the overlap of counterparties
CANDIDATES = 64  # the fewest from each of the two searches
MOST = 1000


def similar(
    model: Model, events: pl.DataFrame, ids: list[str] | None, node_type: str, top: int, at: int | None, device: str
) -> pl.DataFrame:
    """Rows of `node, rank, other, score, overlap, shared, similarity`. Without `ids`, for every node of the type."""
    check_types(model.spec.types, [node_type])
    if not 1 <= top <= MOST:
        raise LinkstreamError(f"expected a top between 1 and {MOST}, got {top}")
    moment = Moment(model, events, [f"{node_type}:{each}" for each in dict.fromkeys(ids or ())], at, device)
    snapshot = moment.refresh.snapshot
    pool = np.flatnonzero(snapshot.live & (snapshot.node_type == model.spec.types.index(node_type)))
    asked = pool if ids is None else moment.nodes
    if not len(asked):
        raise LinkstreamError(f"expected some nodes of the type {node_type!r} to compare, got none")
    search = Search(moment.refresh, pool)
    return pl.concat(search.nearest(part, top) for part in with_progress(chunks(asked, 2048), "Comparing"))


class Search:
    """Candidates come from an HNSW index of the embeddings and from shared counterparties, and are scored exactly."""

    def __init__(self, refresh: Refresh, pool: np.ndarray) -> None:
        self._refresh, self._overlap = refresh, Overlap(refresh.snapshot)
        vectors = refresh.inference.embed(pool)
        self._unit = np.zeros((len(refresh.snapshot.nodes), vectors.shape[1]), np.float32)
        self._unit[pool] = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-12)
        self._index = _index(self._unit[pool], pool)

    def nearest(self, nodes: np.ndarray, top: int) -> pl.DataFrame:
        count = max(CANDIDATES, 2 * top)
        others = np.hstack([self._index.search(self._unit[nodes], count)[1], self._overlap.candidates(nodes, count)])
        overlap, shared = self._overlap.between(nodes, others)
        place, column = np.nonzero((others >= 0) & (others != nodes[:, None]))
        node, other = nodes[place], others[place, column]
        figures = {
            "overlap": overlap[place, column],
            "shared": shared[place, column],
            "similarity": np.einsum("ij,ij->i", self._unit[node], self._unit[other]).astype(float),
        }
        best = (
            pl.DataFrame({"place": place, "node": node, "other": other} | figures)
            .unique(["place", "other"])
            .with_columns(score=EMBEDDING_SHARE * pl.col("similarity") + (1 - EMBEDDING_SHARE) * pl.col("overlap"))
            .sort("place", "score", "other", descending=[False, True, False])
            .with_columns(rank=pl.int_range(1, pl.len() + 1).over("place"))
            .filter(pl.col("rank") <= top)
        )
        names = {end: self._refresh.names(best[end].to_numpy())["node"] for end in ("node", "other")}
        return best.with_columns(**names).select("node", "rank", "other", "score", *figures)


def _index(vectors: np.ndarray, slots: np.ndarray) -> Any:
    """Built on one thread, as it would otherwise differ from run to run."""
    import faiss  # it brings its own OpenMP and BLAS, which the other commands are better off without

    graph = faiss.IndexHNSWFlat(vectors.shape[1], 16, faiss.METRIC_INNER_PRODUCT)
    graph.hnsw.efSearch = 2 * CANDIDATES
    index, threads = faiss.IndexIDMap(graph), faiss.omp_get_max_threads()
    faiss.omp_set_num_threads(1)
    index.add_with_ids(vectors, slots)
    faiss.omp_set_num_threads(threads)
    return index
