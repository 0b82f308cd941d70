"""Kafka record values to events, and back."""

from typing import Any

import numpy as np
import polars as pl

from linkstream.schemas.avro import AvroRecords
from linkstream.schemas.columns import Bytes, column, in_lists
from linkstream.schemas.json_records import JsonRecords, nest
from linkstream.schemas.records import as_json
from linkstream.schemas.rules import EventRules, Rejected
from linkstream.schemas.settings import Settings


class MessageDecoder:
    """Decodes the values of one relation's topic."""

    def __init__(self, settings: Settings, relation: str) -> None:
        names = settings.relation(relation).fields.names()
        self._avro = AvroRecords(settings.schema_registry, names) if settings.schema_registry else None
        self._records = JsonRecords(names)
        self._rules = EventRules(settings, relation)

    def decode(self, values: Bytes, now: int) -> tuple[pl.DataFrame, list[Rejected]]:
        """Each value as an event (EVENT columns plus `row`, its place in `values`) or as a rejection, in order.

        `now` is the clock in epoch milliseconds. No value raises; a schema registry that does not answer does.
        """
        parts = in_lists(values := column(values))
        raw, unread = self._records.read(map(self._avro.as_json, parts) if self._avro else parts)
        events, invalid = self._rules.apply(raw.to_dict(), now)
        if not unread:
            return events, list(invalid)
        rows = np.delete(np.arange(len(values), dtype=np.uint32), [rejected.row for rejected in unread])
        rejections = unread + [rejected._replace(row=int(rows[rejected.row])) for rejected in invalid]
        return events.with_columns(row=rows[events["row"].to_numpy()]), sorted(rejections)


def encode_messages(events: pl.DataFrame, settings: Settings, relation: str) -> pl.Series:
    """JSON that a MessageDecoder with the same settings turns back into exactly these events."""
    written = settings.relation(relation)
    # Amounts are already in the settings' currency, which is what an absent currency means.
    columns = {name: pl.col(field) for field, name in written.fields.names().items() if field != "currency"}
    if written.time_unit != "ms" or written.time_format:
        # RFC 3339 is read under any settings, while seconds or a date pattern would drop the milliseconds.
        columns[written.fields.ts] = pl.col("ts").cast(pl.Datetime("ms")).dt.to_string("%Y-%m-%dT%H:%M:%S%.3fZ")
    return as_json(events.select(_nested(nest(columns))))


def _nested(tree: dict[str, Any]) -> list[pl.Expr]:
    return [(pl.struct(_nested(value)) if isinstance(value, dict) else value).alias(key) for key, value in tree.items()]
