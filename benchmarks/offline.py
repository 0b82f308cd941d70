"""`backfill` and the refresh, beside their peers, in this process and on one thread."""

import ctypes
import gc
import os
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from benchmarks.measuring import cpu_seconds, peak_megabytes, report, report_ratio
from benchmarks.peers.batch import graph_feature_preprocessor, tgn_memory
from benchmarks.peers.whole_graph import whole_graph
from benchmarks.workloads import Bench
from linkstream.offline.backfill import write_backfill
from linkstream.offline.replay import Replay
from linkstream.offline.timeline import Timeline
from linkstream.schemas.files import event_pieces
from linkstream.schemas.records import EDGE_PROBABILITIES, LINK_SCORES, NODE_EMBEDDINGS, as_json
from linkstream.schemas.settings import Settings
from linkstream.streams.refresh import NODES_PER_COMMIT
from tests.histories import write_files

PEER_EVENTS = 1_000_000  # the start of each set: their graph stays smaller, which is in their favour
CHECKED = 1000  # one node in this many has its embedding compared
FULL_REFRESH_SAMPLE = 0.1  # of the nodes, for links and records. The rest would cost the same per node.
RETURN_SECONDS = 15  # until Polars has given back what the replay freed, which would hide the growth of memory


def backfill(bench: Bench) -> None:
    """Ours includes reading, validating and sorting the files, and writing Parquet."""
    model, settings = bench.model, Settings()
    for name in bench.sets:
        events = bench.workload(name)
        inputs = [each.replace("=", f"={bench.folder}/") for each in write_files(events, bench.folder)]

        def work(inputs: list[str] = inputs, count: int = len(events)) -> None:
            read = Timeline(event_pieces(inputs, settings), bench.folder)
            rows = write_backfill(model, read, settings, [EDGE_PROBABILITIES], None, bench.folder / "out")
            assert rows[EDGE_PROBABILITIES][0] == count

        start, spec = events[:PEER_EVENTS], model.spec
        ours, tgn, ibm = [], [], []
        for _ in range(bench.repeats):
            ours.append(len(events) / cpu_seconds(work))
            tgn.append(len(start) / cpu_seconds(tgn_memory(start, spec.hidden, spec.neighbours)))
            ibm.append(len(start) / graph_feature_preprocessor(start))
        report(f"backfill, {name}, {len(events):,} events", ours, "per CPU-second")
        for peer, theirs in (("PyG TGNMemory", tgn), ("IBM Graph Feature Preprocessor", ibm)):
            report(f"  {peer}", theirs, "per CPU-second")
            report_ratio(f"  linkstream / {peer}", ours, theirs)


def refresh(bench: Bench) -> None:
    events = bench.workload("months")
    replay, at = Replay(bench.model, events), events["ts"][-1]
    live = np.flatnonzero(replay.as_of(at).snapshot.live)
    print(f"{len(live):,} nodes and {len(replay.tracks.edges):,} edge rows in {replay.tracks.bytes_used / 1e9:.1f} GB")

    def chunked() -> np.ndarray:
        (inference := replay.as_of(at).inference).prepare(live)
        return inference.embed(live[::CHECKED])

    def plain() -> np.ndarray:
        return whole_graph(replay.as_of(at).snapshot, bench.model.graph())[live[::CHECKED]]

    def records(nodes: np.ndarray, is_embedded: bool = False) -> float:
        current = replay.as_of(at)
        if is_embedded:
            current.inference.prepare(live)
        parts = np.array_split(nodes, len(nodes) // NODES_PER_COMMIT + 1)
        topics = (NODE_EMBEDDINGS, LINK_SCORES)
        return cpu_seconds(lambda: [len(as_json(current.records(topic, part))) for part in parts for topic in topics])

    records(live[:1])  # loads compiled code
    time.sleep(RETURN_SECONDS)
    turns = [_measured(chunked) + _measured(plain) for _ in range(bench.repeats)]
    seconds, memory, vectors, peer_seconds, peer_memory, peer_vectors = zip(*turns, strict=True)
    np.testing.assert_allclose(vectors, peer_vectors, atol=1e-4)
    report("embedding every node", seconds, "CPU s")
    report_ratio("  whole-graph PyG pass / ours, time", peer_seconds, seconds)
    report_ratio("  ours / whole-graph PyG pass, peak memory beyond the state", memory, peer_memory)
    rng = np.random.default_rng(0)
    sample, due = (rng.choice(live, int(len(live) * share), replace=False) for share in (FULL_REFRESH_SAMPLE, 0.02))
    full, routine = min(seconds) + records(sample, is_embedded=True) / FULL_REFRESH_SAMPLE, records(due)
    report("full refresh with links and JSON, scaled from a tenth of the nodes", [full], "CPU s")
    report("routine refresh, 2% of nodes", [routine], "CPU s")
    report("  full / routine", [full / routine], "x")


def _measured(work: Callable[[], np.ndarray]) -> tuple[float, float, np.ndarray]:
    """CPU seconds, the growth of peak memory in MB, and the result."""
    gc.collect()
    ctypes.CDLL(None).malloc_trim(0)  # or memory that earlier work freed would come for nothing
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before, started = peak_megabytes(os.getpid()), time.process_time()
    result = work()
    return time.process_time() - started, peak_megabytes(os.getpid()) - before, result
