"""aiokafka's traps, and the private names in producer_driver.py that get round them."""

import asyncio
from contextlib import suppress

import numpy as np
import pytest
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError
from aiokafka.producer.transaction_manager import TransactionManager
from hypothesis import given
from hypothesis import strategies as st

from linkstream.streams import writer as writer_module
from linkstream.streams.reading import all_records
from linkstream.streams.shuffle import cuts
from linkstream.streams.worker import cancel
from linkstream.streams.writer import Parcel, Writer


def parcel(cluster, values, partition=0):
    return Parcel(TopicPartition(f"{cluster.name}.out", partition), [b"k"] * len(values), values)


def test_a_refused_batch_commits_nothing(cluster):
    async def scenario():
        with pytest.raises(KafkaError):
            async with Writer(cluster.settings, cluster.name) as writer:
                await writer.commit([parcel(cluster, [b"small"]), parcel(cluster, [bytes(5000)], 1)])
        async with Writer(cluster.settings, cluster.name) as successor:
            await successor.commit([parcel(cluster, [b"next"])])
        return await all_records(cluster.settings, [parcel(cluster, []).partition])

    cluster.create("out", 2, **{"max.message.bytes": "1000"})
    assert asyncio.run(scenario())["value"].to_list() == [b"next"]


def test_a_new_writer_fences_the_old_one(cluster):
    async def scenario():
        async with Writer(cluster.settings, cluster.name) as old, Writer(cluster.settings, cluster.name) as new:
            await new.commit([parcel(cluster, [b"new"])])
            with pytest.raises(KafkaError):
                await old.commit([parcel(cluster, [b"old"])])

    cluster.create("out", 1)
    asyncio.run(scenario())
    assert [record.value for record in cluster.read("out")] == [b"new"]


def test_a_commit_of_many_requests_keeps_its_order_and_its_nulls(cluster):
    async def scenario():
        async with Writer(cluster.settings, cluster.name) as writer:
            return await writer.commit([parcel(cluster, values)])

    values = [None if number % 7 == 0 else b"%d" % number * 300 for number in range(5000)]
    cluster.create("out", 1)
    assert list(asyncio.run(scenario()).values()) == [5000]
    assert [record.value for record in cluster.read("out")] == values


def test_a_commit_that_gets_no_answer_ends_at_its_deadline(cluster, monkeypatch):
    async def scenario():
        async with Writer(cluster.settings, cluster.name) as writer:
            monkeypatch.setattr(writer_module, "DEADLINE_SECONDS", 0.5)
            await writer.commit([parcel(cluster, [b"to a topic that does not exist"])])

    with pytest.raises(TimeoutError):
        asyncio.run(scenario())


def test_sequence_numbers_wrap_to_zero():
    async def scenario():
        manager, partition = TransactionManager("id", 1000), TopicPartition("topic", 0)
        manager.increment_sequence_number(partition, 2**31 - 2)
        manager.increment_sequence_number(partition, 5)
        return manager.sequence_number(partition)

    assert asyncio.run(scenario()) == 3


@given(st.lists(st.integers(1, 2000), min_size=1))
def test_batches_cover_every_row_and_stay_near_their_limit(sizes):
    ranges = cuts(np.array(sizes), 800)

    assert [row for start, end in ranges for row in range(start, end)] == list(range(len(sizes)))
    assert all(end - start == 1 or sum(sizes[start:end]) <= 900 for start, end in ranges)


def test_a_task_that_swallows_one_cancellation_is_still_ended():
    async def stubborn():
        with suppress(asyncio.CancelledError):
            await asyncio.sleep(60)
        await asyncio.sleep(60)

    async def scenario():
        task = asyncio.create_task(stubborn())
        await asyncio.sleep(0)
        await cancel([task])
        return task.cancelled()

    assert asyncio.run(scenario())
