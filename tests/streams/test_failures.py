"""A worker that cannot go on exits with the cause. One that can, recovers."""

import resource
import shutil
import signal
import socket
from contextlib import closing

import polars as pl
import psutil
from kafka import TopicPartition

from linkstream.schemas.rules import MAX_ID_BYTES
from linkstream.state.store import WRITE_BUFFER
from linkstream.streams.broker import free_port
from linkstream.streams.clients import CONNECT_MS
from tests.cluster import eventually
from tests.compare import assert_edges_equal_backfill
from tests.histories import event, frame, simulated


def test_an_absent_broker_ends_the_worker_with_its_address(cluster):
    address = f"127.0.0.1:{free_port()}"
    worker = cluster.start("stream", LINKSTREAM_KAFKA__BROKERS=address, LINKSTREAM_KAFKA__PATIENCE="2s")

    assert eventually(lambda: worker.get("/healthz")[0]) == 503
    assert worker.wait(120) == 1
    assert address in worker.log.read_text()
    assert "Traceback" not in worker.log.read_text()


def test_a_worker_says_that_it_waits_for_kafka_and_ends_quietly_at_ctrl_c(cluster):
    address = f"127.0.0.1:{free_port()}"
    worker = cluster.start(LINKSTREAM_KAFKA__BROKERS=address)
    eventually(lambda: worker.log.read_text().count(f"waiting for Kafka at {address}") == 2)
    worker.signal_all(signal.SIGINT)

    assert worker.wait(120) == 0
    assert len(worker.log.read_text().splitlines()) == 2


def test_a_worker_keeps_calling_a_broker_that_is_slow_to_start(cluster):
    with socket.create_server(("127.0.0.1", 0)) as starting:
        worker = cluster.start("stream", LINKSTREAM_KAFKA__BROKERS=f"127.0.0.1:{starting.getsockname()[1]}")
        starting.settimeout(120)
        for _ in range(CONNECT_MS // 1000 + 10):  # at a call a second, for longer than a command would wait
            starting.accept()[0].close()

    assert worker.poll() is None, worker.log.read_text()


def test_input_deleted_before_it_was_read_stops_the_worker(cluster):
    cluster.create("transfer", 1)
    cluster.send("transfer", [event(0)])
    worker = cluster.start("stream")
    cluster.values("edge-probabilities", 1)
    worker.stop()
    cluster.send("transfer", [event(1), event(2)])
    with closing(cluster.admin()) as admin:
        admin.delete_records({TopicPartition(f"{cluster.name}.transfer", 0): 2})

    worker = cluster.start("stream")
    assert worker.wait(120) == 1
    assert "Unread events were deleted" in worker.log.read_text()


def test_a_full_disk_stops_the_worker_and_loses_nothing(cluster):
    events = simulated(120_000, 100_000, 30).with_columns(pl.col("src", "dst").str.pad_start(MAX_ID_BYTES, "-"))
    edge_keys = 2 * events.n_unique(["relation", "src", "dst"]) * 2 * MAX_ID_BYTES  # each end's view has both ids
    assert edge_keys > 1.2 * WRITE_BUFFER  # so RocksDB needs the disk, however the events are batched
    cluster.configure(shards=1, cache_mb=1)
    cluster.publish(events[:1000])
    worker = cluster.start("stream")
    cluster.values("edge-probabilities", 1000)
    resource.prlimit(worker.pid, resource.RLIMIT_FSIZE, (1 << 20, 1 << 20))  # writes fail as they do on a full disk
    cluster.publish(events[1000:])

    assert worker.wait(300) == 1
    assert "RocksDB failed in" in worker.log.read_text()
    cluster.start("stream")
    assert_edges_equal_backfill(cluster, events)


def test_a_lost_disk_is_restored_from_a_compacted_changelog_and_the_shuffle_is_trimmed(cluster):
    events = simulated(6000, 50, 60)
    cluster.configure(shards=1, kafka__compaction_lag="1s")
    worker = cluster.start("stream").ready()
    for part in range(1, 3):
        cluster.publish(events[(part - 1) * 2000 : part * 2000])
        cluster.values("edge-probabilities", part * 2000)

    eventually(
        lambda: len(keys := [r.key for r in cluster.read("changelog") if r.key >= b"a"]) == len(set(keys)), pause=2
    )
    eventually(lambda: all(record.key == b"report" for record in cluster.read("shuffle")), pause=2)
    worker.stop()
    shutil.rmtree(cluster.folder / "linkstream-state")
    cluster.publish(events[4000:])
    cluster.start("stream")
    assert_edges_equal_backfill(cluster, events)


def test_the_worker_ends_when_its_refresh_process_dies(cluster):
    cluster.publish(frame(event(0)))
    worker = cluster.start().ready()
    (refresh,) = [child for child in psutil.Process(worker.pid).children() if "spawn_main" in " ".join(child.cmdline())]
    refresh.kill()

    assert worker.wait(120) == 1
    assert "the refresh process ended with status -9" in worker.log.read_text()
