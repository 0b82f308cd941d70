"""Fetching on demand, through the private names in consumer_driver.py."""

import asyncio
from contextlib import closing

import pytest
from aiokafka import TopicPartition
from aiokafka.errors import OffsetOutOfRangeError
from kafka import KafkaProducer

from linkstream.streams.clients import reader
from tests.cluster import eventually


def fetched(cluster, offset, **others):
    """The batch of the topic `in`. `others` are further topics to ask for, with their offsets."""
    wanted = {TopicPartition(f"{cluster.name}.{name}", 0): at for name, at in ({"in": offset} | others).items()}

    async def fetch():
        async with reader(cluster.settings) as consumer, asyncio.timeout(120):
            while not (batches := await consumer.fetch(wanted)):
                pass
        return batches

    (batch,) = asyncio.run(fetch())
    return batch


def test_an_open_transaction_counts_as_written_and_an_aborted_one_is_passed_over(cluster):
    cluster.create("in", 1)
    cluster.send("in", [b"before"])
    with closing(KafkaProducer(bootstrap_servers=cluster.brokers, transactional_id=cluster.name)) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        producer.send(f"{cluster.name}.in", b"aborted").get(60)
        cluster.send("in", [b"after"])
        first = fetched(cluster, 0)
        producer.abort_transaction()
    eventually(lambda: fetched(cluster, 1).end == 4)
    second = fetched(cluster, 1)

    assert (first.records["value"].to_list(), first.position, first.end, first.written) == ([b"before"], 1, 1, 3)
    assert (second.records["value"].to_list(), second.position) == ([b"after"], 4)


def test_a_partition_with_no_leader_holds_up_no_other_and_a_lost_offset_is_an_error(cluster):
    cluster.create("in", 1)
    cluster.send("in", [b"one"])

    assert fetched(cluster, 0, absent=0).records["value"].to_list() == [b"one"]
    with pytest.raises(OffsetOutOfRangeError, match="at offset 2"):
        fetched(cluster, 2)
