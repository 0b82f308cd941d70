"""The published node records, kept in memory for decisions that cannot wait."""

from collections.abc import Sequence
from datetime import UTC, datetime, timedelta
from threading import Event, Thread
from typing import Any, Self

import msgspec
import numpy as np

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.flat import (
    DEFAULT_TYPE,
    NODE_STAMPS,
    PAYMENT_STAMPS,
    SCORE,
    Columns,
    Held,
    check_types,
    link_index,
)
from linkstream.schemas.records import LINK_SCORES, NODE_EMBEDDINGS
from linkstream.schemas.settings import SettingsSource, as_settings
from linkstream.streams.subscription import Subscription

EPOCH = datetime.fromtimestamp(0, UTC)
RECORDS_PER_POLL = 500


class Reader:
    """Answers with the columns that `features` adds to a row, without a call to Kafka. Any thread may ask.

    It returns once it has read what the topics hold, and follows them in a thread until `close`. `model` is the
    fingerprint that the downstream model was trained on: records of any other are refused.

        with Reader(model="5d41402abc4b") as reader:
            reader.payment("transfer", "a17", "a42")["similarity"]
    """

    def __init__(self, settings: SettingsSource = None, *, model: str | None = None) -> None:
        self._settings, self.model = as_settings(settings), model
        self._types = self._settings.node_types
        self._nodes: dict[str, Held] = {}
        self._links: dict[str, bytes] = {}  # smaller as JSON, and quick to decode
        self._columns: Columns | None = None
        self._closing, self._failure = Event(), ""
        self._topics = Subscription(self._settings, [NODE_EMBEDDINGS, LINK_SCORES], RECORDS_PER_POLL)
        try:
            while self._topics.is_behind():
                self._take()
            self._ready()
        except BaseException:
            self._topics.close()
            raise
        self._thread = Thread(target=self._follow, name="linkstream-reader", daemon=True)
        self._thread.start()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def close(self) -> None:
        self._closing.set()
        self._thread.join()

    def node(self, node: str | int, type: str = DEFAULT_TYPE) -> dict[str, Any]:
        """A node's columns. They are None if it is unknown or has expired."""
        check_types(self._types, [type])
        held = self._held(type, node)
        return self._row(NODE_STAMPS, [held], self._ready().of_node, held.figures)

    def payment(self, relation: str, src: str | int, dst: str | int) -> dict[str, Any]:
        """The columns of a proposed payment: both parties', their link's and their similarity."""
        columns, types = self._ready(), self._settings.relation(relation)
        ends = [self._with_links(self._held(*end)) for end in ((types.src, src), (types.dst, dst))]
        return self._row(PAYMENT_STAMPS, ends, columns.of_payment, columns.payment(relation, *ends))

    def _ready(self) -> Columns:
        if self._failure:
            raise LinkstreamError(f"the reader has stopped following its topics: {self._failure}. Open a new one")
        if self._columns is None:
            raise LinkstreamError(
                f"{self._settings.name}.{NODE_EMBEDDINGS} holds no record yet. Wait for the first refresh of `run`"
            )
        return self._columns

    def _held(self, node_type: str, node: str | int) -> Held:
        if not isinstance(node, str | int | np.integer):
            raise LinkstreamError(f"expected an id as text or an integer, got {node!r}")
        key = f"{node_type}:{node}"
        return self._nodes.get(key) or self._ready().held(key, None)

    def _with_links(self, held: Held) -> Held:
        value = self._links.get(held.key)
        return held._replace(links=link_index(msgspec.json.decode(value)["links"])) if value else held

    def _row(self, stamps: Sequence[str], ends: list[Held], names: list[str], values: np.ndarray) -> dict[str, Any]:
        times = [None if end.as_of is None else EPOCH + timedelta(milliseconds=end.as_of) for end in ends]
        numbers = [value if value == value else None for value in values.tolist()]
        return dict(zip([*stamps, *names], times + numbers, strict=True), in_sample=False, model=self.model)

    def _follow(self) -> None:
        try:
            while not self._closing.is_set():
                self._take()
            self._failure = "it was closed"
        except Exception as error:  # the next question raises it, as stale answers would go unnoticed
            self._failure = str(error) or repr(error)
        finally:
            self._topics.close()

    def _take(self) -> None:
        for suffix, records in self._topics.poll().items():
            for record in records:
                key = record.key.decode()
                if record.value is None:
                    (self._links if suffix == LINK_SCORES else self._nodes).pop(key, None)
                elif suffix == LINK_SCORES:
                    self._links[key] = record.value
                else:
                    self._nodes[key] = self._decode(key, msgspec.json.decode(record.value))

    def _decode(self, key: str, record: dict[str, Any]) -> Held:
        self.model = self.model or record["model"]
        if record["model"] != self.model:
            raise LinkstreamError(
                f"expected records of the model {self.model}, and {self._settings.name}.{NODE_EMBEDDINGS} has those of "
                f"{record['model']}. Features of two models are not comparable: check `name` in the settings"
            )
        self._columns = self._columns or Columns(record["counters"], len(record["embedding"]), SCORE in record)
        return self._columns.held(key, record)
