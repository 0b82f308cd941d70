"""Stores a small real deployment in today's format: python -m tests.stored.record BROKERS FOLDER

Run it once per new format. The folders of released formats never change.
"""

import shutil
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import polars as pl

from linkstream.offline.replay import Replay
from linkstream.schemas.events import in_order
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import DAY
from linkstream.training.train import train
from tests.cluster import Cluster
from tests.histories import simulated

RAW = {"topic": pl.String, "offset": pl.Int64, "key": pl.Binary, "value": pl.Binary}


def record(brokers, target):
    model = train(in_order(simulated(3000, 60, 90)), Settings(), 14 * DAY)
    events = in_order(simulated(300, 12, 30, seed=1))
    past, later = events[:250], events[250:]
    with TemporaryDirectory() as folder, Cluster(brokers, Path(folder), "stored", model) as cluster:
        cluster.configure(shards=1)
        cluster.publish(past)
        worker = cluster.start()
        boundary = cluster.wait_for_refresh(worker, past)
        rows = [(s, r.offset, r.key, r.value) for s in ("shuffle", "changelog", "checkpoints") for r in cluster.read(s)]
        worker.stop()
        skipped = shutil.ignore_patterns("LOG*", "LOCK", "*.log")
        shutil.copytree(Path(folder, "linkstream-state/stored/worker-0/shard-0"), target / "rocksdb", ignore=skipped)
    model.save(target / "model")
    pl.DataFrame(rows, RAW, orient="row").write_parquet(target / "topics.parquet")
    replay = Replay(model, events)
    refresh = replay.as_of(boundary)
    refresh.embeddings(np.flatnonzero(refresh.snapshot.live)).write_parquet(target / "embeddings.parquet")
    pl.concat(replay.records()).tail(len(later)).write_parquet(target / "later-records.parquet")
    pl.concat([past.tail(3), later]).write_parquet(target / "later-events.parquet")  # the first three are re-sent


if __name__ == "__main__":
    record(sys.argv[1], Path(sys.argv[2]))
