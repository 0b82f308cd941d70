import asyncio
import json
from contextlib import closing

import polars as pl
from aiokafka import AIOKafkaProducer

from linkstream.schemas.output import json_value
from linkstream.schemas.records import FEATURE_TOPICS
from linkstream.schemas.times import HOUR
from linkstream.streams.subscription import Subscription
from linkstream.streams.tail import follow
from tests.cluster import eventually
from tests.histories import START
from tests.tools import schema_registry

CODECS = ("gzip", "snappy", "lz4", "zstd")


async def send_compressed(cluster, event, codec):
    """The broker unpacks each batch to check it, so one that it takes is in the format of Kafka's own clients."""
    async with AIOKafkaProducer(bootstrap_servers=cluster.brokers, compression_type=codec) as producer:
        await producer.send_and_wait(f"{cluster.name}.transfer", json.dumps(event).encode())


def test_input_in_every_compression_comes_out_as_avro_that_our_own_readers_take(cluster):
    cluster.create("transfer", 1)
    for hour, codec in enumerate(CODECS):
        event = {"id": codec, "ts": START + hour * HOUR, "src": "a", "dst": "b", "note": "compressible " * 100}
        asyncio.run(send_compressed(cluster, event, codec))
    with schema_registry() as (url, subjects):
        cluster.configure(output__format="avro", schema_registry__url=url)
        cluster.wait_for_refresh(cluster.start(), pl.DataFrame([event]))
        eventually(lambda: len(cluster.read("edge-probabilities")) == len(CODECS))

        for suffix in FEATURE_TOPICS:
            header = b"\x00" + subjects[f"{cluster.name}.{suffix}-value"][0].to_bytes(4)
            assert {record.value[:5] for record in cluster.read(suffix)} == {header}
        edges = [json.loads(json_value(cluster.settings, each.value)) for each in cluster.read("edge-probabilities")]
        assert [(edge["id"], edge["count"]) for edge in edges] == list(zip(CODECS, (1, 2, 3, 4), strict=True))
        with closing(follow(cluster.settings, "edge-probabilities", from_start=True)) as tail:
            assert json.loads(next(tail).value) == edges[0]
        with closing(Subscription(cluster.settings, ["node-embeddings"], 10)) as subscription:
            assert json.loads(eventually(subscription.poll)["node-embeddings"][0].value)["node"] in ("a", "b")
