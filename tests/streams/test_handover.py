"""What a task's next owner finds: a fenced predecessor, and a store that is behind its changelog."""

import asyncio
from contextlib import suppress
from unittest.mock import Mock

import pytest
from aiokafka import TopicPartition
from aiokafka.errors import KafkaError

from linkstream.schemas.columns import Entries
from linkstream.schemas.times import DAY
from linkstream.streams import local
from linkstream.streams.checkpoints import CLAIM, STAMPS
from linkstream.streams.claims import sole_writer
from linkstream.streams.deployment import join
from linkstream.streams.local import BEHIND_MS, LocalCopy
from linkstream.streams.reading import latest_values
from linkstream.streams.topics import CHECKPOINTS, LATE_EVENTS, Topic
from linkstream.streams.writer import Parcel
from tests.models import random_model

CHANGELOG = Topic("changelog", 1, "id")


def test_a_task_fences_those_that_share_a_partition_with_it_and_no_other(cluster):
    async def scenario():
        deployment = await join(cluster.settings, cluster.model)

        def claiming(*partitions):
            return sole_writer(deployment, "route", [TopicPartition("a", each) for each in partitions])

        async with claiming(0, 1) as overtaken, claiming(2) as apart, claiming(1, 3) as successor:
            for name, writer in {b"overtaken": overtaken, b"apart": apart, b"successor": successor}.items():
                with suppress(KafkaError):
                    await writer.commit([Parcel(deployment.topics.own[LATE_EVENTS](0), [None], [name])])
        return await latest_values(cluster.settings, deployment.topics.own[CHECKPOINTS](STAMPS))

    claims = [value for key, value in asyncio.run(scenario()).items() if key.startswith(CLAIM)]

    assert [record.value for record in cluster.read(LATE_EVENTS)] == [b"apart", b"successor"]
    assert claims == [b'["a/2"]', b'["a/1","a/3"]']


@pytest.fixture
def copy(tmp_path, monkeypatch):
    """A store after commits that end at the offsets 10 and 20, of which only the first is old enough to be saved."""
    copy, now = LocalCopy(tmp_path, CHANGELOG, 0, random_model().spec, 1 << 20), local.clock()
    for key, end, at in ((b"account:old", 10, now), (b"account:new", 20, now + BEHIND_MS)):
        monkeypatch.setattr(local, "clock", lambda at=at: at)
        change(copy, key)
        copy.committed([Entries.of([(b"\x00note", key)])], end)
    copy.save()
    return copy


def change(copy, key):
    copy.is_committed = False
    copy.cache.tracks.nodes.assign([key], [b"\x01" * 16])
    copy.cache.take_changes()


def reopened(tmp_path, end):
    """The offset from which the changelog would be replayed, and the rows that are there."""
    copy = LocalCopy(tmp_path, CHANGELOG, end, random_model().spec, 1 << 20)
    return copy.position, [key for key, _ in copy.store.items(b"a")]


def test_a_clean_close_saves_every_row(copy, tmp_path):
    copy.close()
    assert reopened(tmp_path, 20) == (20, [b"account:new", b"account:old"])


def test_a_close_in_mid_commit_saves_nothing_and_leaves_the_rest_to_replay(copy, tmp_path):
    change(copy, b"account:uncommitted")
    copy.close()
    assert reopened(tmp_path, 20) == (10, [b"account:old"])


def test_a_commit_whose_checkpoint_could_not_be_written_is_left_to_replay(copy, tmp_path, monkeypatch):
    change(copy, b"account:newest")
    with monkeypatch.context() as patch, pytest.raises(MemoryError):
        patch.setattr(copy.store, "write", Mock(side_effect=MemoryError))
        copy.committed([Entries.of([(b"\x00note", b"newest")])], 30)
    copy.close()
    assert reopened(tmp_path, 30) == (10, [b"account:old"])


@pytest.mark.parametrize(("end", "later"), [(15, 0), (20, DAY)])
def test_a_store_that_replay_could_not_correct_is_emptied(copy, tmp_path, monkeypatch, end, later):
    copy.store.close()
    now = local.clock() + later
    monkeypatch.setattr(local, "clock", lambda: now)
    assert reopened(tmp_path, end) == (0, [])
