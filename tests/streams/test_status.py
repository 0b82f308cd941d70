import asyncio
from contextlib import closing

from kafka import KafkaProducer

from linkstream.schemas.times import clock
from linkstream.streams.board import Board, ShardNote
from linkstream.streams.status import status
from linkstream.streams.topics import PROGRESS, ensure_topics
from linkstream.streams.writer import Writer


def test_a_shard_that_has_stopped_reading_shows_all_that_waits_for_it(cluster):
    async def scenario():
        owners = [(clock(), 1), (clock(), None), (0, 1)]  # reading, stuck, gone
        notes = [ShardNote(shard, "w", posted, *[0] * 7, lag) for shard, (posted, lag) in enumerate(owners)]
        async with Writer(cluster.settings, None) as writer:
            await writer.commit([board.posting(notes)])
        return await status(cluster.settings)

    board = Board(ensure_topics(cluster.settings, ["card", "transfer"]).own[PROGRESS](0))
    for shard in range(3):
        cluster.send("shuffle", [b""] * 5, shard)
    assert [shard["lag"] for shard in asyncio.run(scenario())["shards"]] == [1, 5, 5]


def test_the_last_dead_letter_is_found_behind_aborted_ones_and_quotes_no_data(cluster):
    ensure_topics(cluster.settings, ["card", "transfer"])
    letter = {"topic": "t", "partition": 1, "offset": 2, "reason": "bad_id", "detail": "got Ann", "value": None}
    cluster.send("dead-letters", [letter])
    with closing(KafkaProducer(bootstrap_servers=cluster.brokers, transactional_id=cluster.name)) as producer:
        producer.init_transactions()
        producer.begin_transaction()
        for _ in range(20):
            producer.send(f"{cluster.name}.dead-letters", b"aborted")
        producer.flush()
        producer.abort_transaction()
    cluster.values("dead-letters", 1)

    assert asyncio.run(status(cluster.settings))["dead_letters"] == [{"last_dead_letter": "t/1@2", "reason": "bad_id"}]
