"""The plain job on Quix Streams: a stateful apply on RocksDB with a changelog, exactly once."""

import sys
from functools import reduce

from quixstreams import Application, State

from benchmarks.peers import plain_job


def update(event: dict, state: State) -> dict:
    """State is scoped to the record's key, which is the sender."""
    edge, node, record = plain_job.apply(event, state.get(f">{event['dst']}"), state.get("node"))
    state.set(f">{event['dst']}", edge)
    state.set("node", node)
    return record


brokers, name, _, *inputs = sys.argv[1:]
app = Application(
    brokers, consumer_group=name, auto_offset_reset="earliest", processing_guarantee="exactly-once", loglevel="WARNING"
)
events = reduce(lambda one, other: one.concat(other), (app.dataframe(app.topic(topic)) for topic in inputs))
events.apply(update, stateful=True).to_topic(app.topic(f"{name}.edge-probabilities"))
app.run()
