import asyncio
import json
import random
import time
from contextlib import closing

import polars as pl
from aiokafka import TopicPartition
from kafka import KafkaProducer

from linkstream.engine.ordering import Progress
from linkstream.schemas.events import EVENT
from linkstream.schemas.records import as_json
from linkstream.schemas.times import DAY, clock
from linkstream.streams.board import Board, InputNote
from linkstream.streams.pacing import Pacer
from linkstream.streams.writer import Parcel, Writer
from tests.cluster import eventually
from tests.compare import assert_edges_equal_backfill
from tests.histories import START, event, frame, simulated


def test_disorder_within_lateness_on_arbitrary_partitions_makes_no_event_late(cluster):
    """The card topic stays silent throughout, and the transfer topic gains partitions half way."""
    rng, sent, topic = random.Random(0), [], f"{cluster.name}.transfer"
    cluster.create("transfer", 5)
    cluster.configure(lateness="4s")
    worker = cluster.start("stream").ready()
    for partitions in (5, 7):
        with closing(KafkaProducer(bootstrap_servers=cluster.brokers)) as producer:
            for _ in range(300):
                ts = int(time.time() * 1000) - rng.randrange(1000) - START
                sent.append(event(ts, rng.choice("abcdef"), rng.choice("abcdef"), id=str(len(sent))))
                producer.send(topic, json.dumps(sent[-1]).encode(), partition=rng.randrange(partitions))
                time.sleep(0.005)
        assert_edges_equal_backfill(cluster, frame(*sent))
        if partitions == 5:
            with closing(cluster.admin()) as admin:
                admin.create_partitions({topic: 7})
            eventually(lambda: f'partition="6",topic="{topic}"' in worker.get("/metrics")[1])


def test_a_year_of_backlog_with_one_partition_months_ahead_makes_no_event_late(cluster):
    events = simulated(100_000, 1000, 365).with_columns(relation=pl.lit("transfer")).select(*EVENT)
    cluster.create("transfer", 2)
    for partition, part in enumerate([events[80_000:], events[:80_000]]):
        asyncio.run(write(cluster.settings, TopicPartition(f"{cluster.name}.transfer", partition), part))
    cluster.start("stream")

    assert_edges_equal_backfill(cluster, events)


async def write(settings, partition, events):
    async with Writer(settings, None) as writer:
        await writer.commit([Parcel(partition, [None] * len(events), as_json(events))])


def test_an_input_far_ahead_of_the_slowest_pauses_and_the_slowest_never_does():
    board = Board(TopicPartition("board", 0))
    board.expected_inputs = ["in/0", "in/1"]
    ahead, slowest = Pacer(board, "in/0"), Pacer(board, "in/1")
    for month in range(1, 4):
        ahead.sent(START + 30 * month * DAY, 50_000)
        slowest.sent(START + month, 50_000)
    board.inputs = {
        "in/0": InputNote("in/0", Progress(START + 90 * DAY), 0),
        "in/1": InputNote("in/1", Progress(START + 3), 0),
    }

    assert (ahead.is_far_ahead(), slowest.is_far_ahead()) == (True, False)
    board.inputs["in/1"] = InputNote("in/1", Progress(START + 3, drained=clock()), 0)
    assert not ahead.is_far_ahead()
