"""The one definition of each record. Its columns, JSON Schema and Avro schema are all derived from here."""

from typing import Annotated

from msgspec import Meta, Struct

Time = Annotated[int, Meta(extra={"avro": {"type": "long", "logicalType": "timestamp-millis"}})]
Single = Annotated[float, Meta(extra={"avro": "float"})]  # 32 bits
Probability = Annotated[Single, Meta(ge=0, le=1)]
Fingerprint = Annotated[str, Meta(description="The model's fingerprint.")]
AsOf = Annotated[Time, Meta(description="The record is a function of the events before this time.")]


def about(text: str) -> Meta:
    return Meta(description=text)


class Event(Struct):
    """One input event, under the default field names."""

    ts: Annotated[Time | str, about("When the event became known: epoch milliseconds, or ISO 8601.")]
    src: str | int
    dst: str | int
    id: Annotated[str | int | None, about("Lets a re-sent event be dropped.")] = None
    amount: float | None = None
    currency: str | None = None
    category: str | None = None


class EdgeProbability(Struct):
    """The record of one event. Its key is src."""

    id: str | None
    ts: Time
    relation: str
    src: str
    dst: str
    probability: Annotated[Probability, about("Of a later event between the two, either way, within the horizon.")]
    prior: Annotated[Probability | None, about("The same just before this event. Null on first contact.")]
    count: Annotated[int, about("Events from src to dst since the edge was created, this one included.")]
    amount_sum: Annotated[float, about("The sum of their amounts.")]
    seconds_since_last: Annotated[float | None, about("Since the pair's previous event. Null on first contact.")]
    late: Annotated[bool, about("Whether it arrived after its place in the order had passed.")]
    model: Fingerprint


class NodeEmbedding(Struct):
    """A node's latest embedding and counters. Its key is type:node."""

    node: str
    type: str
    as_of: AsOf
    embedding: Annotated[list[Single], about("Comparable only within one model.")]
    counters: Annotated[dict[str, int | float | None], about("Named figures. The names depend on the model.")]
    model: Fingerprint


class ScoredNodeEmbedding(NodeEmbedding):
    """A node's latest embedding, counters and score, from a model trained with labels. Its key is type:node."""

    score: Annotated[Probability | None, about("The chance of a label of 1. Null for a type that had no labels.")]


class Link(Struct):
    """The other end of a link."""

    node: str
    type: str
    relation: str
    probability: Annotated[Probability, about("Of an event between the two within the horizon.")]
    known: Annotated[bool, about("Whether the two already have an edge in this relation.")]


class LinkScores(Struct):
    """A node's strongest known links and its likeliest new ones. Its key is type:node."""

    node: str
    type: str
    as_of: AsOf
    links: Annotated[list[Link], about("The likeliest first.")]
    model: Fingerprint


class DeadLetter(Struct):
    """Stands in for an input record that cannot be applied."""

    topic: str
    partition: int
    offset: int
    reason: str
    detail: Annotated[str, about("What was expected, what came, and what to do.")]
    value: Annotated[bytes | None, about("The original bytes. JSON holds them in base64.")]
