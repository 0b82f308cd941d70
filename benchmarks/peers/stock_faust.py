"""The plain job on stock Faust: an agent and two RocksDB Tables with changelogs, at least once."""

import sys

import faust

from benchmarks.peers import plain_job

brokers, name, partitions, *inputs = sys.argv[1:]
app = faust.App(
    name,
    broker=f"kafka://{brokers}",
    store="rocksdb://",
    topic_partitions=int(partitions),
    topic_disable_leader=True,
    web_enabled=False,
)
events, records = app.topic(*inputs, key_type=str, key_serializer="raw"), app.topic(f"{name}.edge-probabilities")
edges, nodes = app.Table("edges"), app.Table("nodes")


@app.agent(events)
async def update(stream):
    async for event in stream:
        src, pair = event["src"], f"{event['src']}>{event['dst']}"
        edges[pair], nodes[src], record = plain_job.apply(event, edges.get(pair), nodes.get(src))
        await records.send(key=src, value=record)


faust.Worker(app, loglevel="warning").execute_from_commandline()
