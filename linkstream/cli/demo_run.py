"""The demo's steps: simulate, train, then stream through Kafka or, without Java, in this process."""

import asyncio
import json
import os
import signal
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import polars as pl
from rich.live import Live

from linkstream.cli.demo_view import DemoView
from linkstream.encoders.model import Model
from linkstream.offline.backfill import backfill
from linkstream.offline.simulator import simulate
from linkstream.offline.timeline import Timeline
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import in_order
from linkstream.schemas.files import frame_events
from linkstream.schemas.records import EDGE_PROBABILITIES, FEATURE_TOPICS
from linkstream.schemas.settings import Settings, load_settings
from linkstream.schemas.times import DAY
from linkstream.streams import broker
from linkstream.streams.board import Board
from linkstream.streams.clients import reader
from linkstream.streams.publish import publish
from linkstream.streams.reading import follow
from linkstream.streams.topics import PROGRESS, find_topics
from linkstream.training.report import describe
from linkstream.training.train import train

DAYS, TRAINING_DAYS, HORIZON = 240, 180, 30 * DAY
EVENTS_PER_ACCOUNT = 100
STREAM_SECONDS, PAUSE_SECONDS = 15, 0.5
LONGEST_WAIT_SECONDS = 300


def run_demo(folder: Path, count: int) -> None:
    port, address = broker.free_port(), f"127.0.0.1:{broker.free_port()}"
    config = folder / "linkstream.toml"
    config.write_text(f'shards = 2\nkafka.brokers = "127.0.0.1:{port}"\nmetrics.address = "{address}"\n')
    settings = load_settings(config)
    print(f"Simulating a bank: {count:,} events over {DAYS} days.")
    tables = simulate(count, count // EVENTS_PER_ACCOUNT, DAYS).events
    events = in_order(pl.concat(frame_events(table, relation, settings) for relation, table in tables.items()))
    print(f"Training on the first {TRAINING_DAYS} days.")
    model = train(events, settings, HORIZON, events["ts"][0] + TRAINING_DAYS * DAY)
    print(*describe(model.report), sep="\n")
    if tool := broker.missing_tool():
        print(f"Kafka needs {tool}, which is missing, so the same engine runs in this process.")
        view = _in_process(model, events, settings)
    else:
        print("Starting Apache Kafka and the workers.")
        model.save(folder / "model")
        with broker.running(port, folder / "kafka"), _worker(folder) as worker:
            print(f"Metrics are at http://{address}/metrics while the demo runs.")
            view = asyncio.run(_through_kafka(events, settings, worker))
    print(f"\nDone: {view.counts[EDGE_PROBABILITIES]:,} edge records for {len(events):,} events.")


def _in_process(model: Model, events: pl.DataFrame, settings: Settings) -> DemoView:
    with Live(view := DemoView(len(events))):
        for topic, records in backfill(model, Timeline([events]), settings, every=10 * DAY):
            view.see(topic, len(records), records.tail().with_columns(pl.col(pl.Datetime).dt.epoch("ms")).to_dicts())
    return view


@contextmanager
def _worker(folder: Path) -> Iterator[subprocess.Popen]:
    command = [sys.executable, "-m", "linkstream", "run", "-m", "model"]
    with subprocess.Popen(
        command, cwd=folder, env=os.environ | {"TMPDIR": str(folder)}, start_new_session=True
    ) as worker:
        try:
            yield worker
        finally:
            with suppress(ProcessLookupError):
                os.killpg(worker.pid, signal.SIGKILL)


async def _through_kafka(events: pl.DataFrame, settings: Settings, worker: subprocess.Popen) -> DemoView:
    deadline = time.monotonic() + LONGEST_WAIT_SECONDS

    def check_worker() -> None:
        if worker.poll() is not None or time.monotonic() > deadline:
            raise LinkstreamError("the demo's worker stopped or stalled. Its messages are above")

    while not await _is_ready(settings):
        check_worker()
        await asyncio.sleep(PAUSE_SECONDS)
    own, last_boundary = find_topics(settings).own, events["ts"][-1] - events["ts"][-1] % settings.refresh.every
    chunks = events.iter_slices(int(len(events) * PAUSE_SECONDS / STREAM_SECONDS))
    paced = (time.sleep(PAUSE_SECONDS) or chunk for chunk in chunks)  # type: ignore[func-returns-value]
    feed = asyncio.create_task(asyncio.to_thread(asyncio.run, publish(settings, ["card", "transfer"], paced)))
    positions = {partition: 0 for topic in FEATURE_TOPICS for partition in own[topic].all}
    async with reader(settings) as consumer:
        with Live(view := DemoView(len(events))):
            as_of = 0
            while view.counts[EDGE_PROBABILITIES] < len(events) or as_of < last_boundary:
                check_worker()
                for batch in await follow(consumer, positions):
                    if sample := list(map(json.loads, batch.records["value"][-5:])):
                        view.see(batch.partition.topic.removeprefix(f"{settings.name}."), len(batch.records), sample)
                        as_of = max(as_of, sample[-1].get("as_of", 0))
    await feed
    return view


async def _is_ready(settings: Settings) -> bool:
    with suppress(LinkstreamError):  # the topics are not there yet
        board = await Board(find_topics(settings).own[PROGRESS](0)).look(settings)
        return len(board.shards) == settings.shards and board.refresh is not None
    return False
