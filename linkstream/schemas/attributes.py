"""Node attributes, from messages and files. A record travels as a control event, and replaces its node's last one.

The event's `src` and `dst` are both the node's id, which sends it to that node's shard alone. Its `category` is
`Values` as JSON.
"""

import sys
from collections.abc import Iterable
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec
import polars as pl

from linkstream.schemas.columns import Entries, column
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import ATTRIBUTES, EVENT
from linkstream.schemas.flat import DEFAULT_TYPE
from linkstream.schemas.input_settings import Attributes, FileLayout, Notation
from linkstream.schemas.json_records import MAX_RECORD_BYTES, UNREADABLE
from linkstream.schemas.problems import time_problem
from linkstream.schemas.rules import MAX_ID_BYTES, Rejected
from linkstream.schemas.settings import Settings
from linkstream.schemas.tables import file_format, json_objects, read_table, table_times
from linkstream.schemas.times import clock
from linkstream.schemas.timestamps import epoch_ms, is_possible

MAX_VALUE_BYTES = 16_384


class Values(msgspec.Struct, array_like=True):
    """Every declared attribute. A category is a list of at most one word."""

    type: str
    numbers: dict[str, float | None]
    words: dict[str, list[str]]


class _Refused(Exception):
    """Its arguments are a reason and a detail."""


def values_of(events: pl.DataFrame) -> list[Values]:
    return list(map(msgspec.json.Decoder(Values).decode, events["category"]))


def decode_attributes(settings: Settings, values: pl.Series, now: int) -> tuple[pl.DataFrame, list[Rejected]]:
    """The counterpart of `MessageDecoder.decode` for the attribute topic."""
    records, unread = {}, []
    for row, value in enumerate(values):
        try:
            records[row] = _parsed(value)
        except _Refused as refusal:
            unread.append(Rejected(row, *refusal.args))
    events, invalid = _events(settings, records, now)
    return events, sorted(unread + invalid)


def encode_attributes(events: pl.DataFrame, settings: Settings) -> Entries:
    """The keys and values of messages that `decode_attributes` turns back into exactly these events."""
    keys, messages, categories = [], [], settings.declared_attributes().categories
    for ts, node, values in zip(events["ts"], events["src"], values_of(events), strict=True):
        words = {name: next(iter(each), None) if name in categories else each for name, each in values.words.items()}
        keys.append(f"{values.type}:{node}".encode())
        messages.append(msgspec.json.encode({"ts": ts, "node": node, "type": values.type} | values.numbers | words))
    return Entries(column(keys), column(messages))


def read_attributes(path: Path, settings: Settings) -> pl.DataFrame:
    """A file as EVENT columns. The first bad row stops the read."""
    if (kind := file_format(path)) == "jsonl":
        return _checked(settings, json_objects(path, FileLayout()), str(path))
    text = ["node", "type", *(settings.attributes.names if kind == "csv" else settings.attributes.categories)]
    return frame_attributes(read_table(path, text), settings, str(path))


def frame_attributes(table: pl.DataFrame, settings: Settings, source: str = "the attributes frame") -> pl.DataFrame:
    names = settings.declared_attributes().names
    if missing := [name for name in ("node", *names) if name not in table.columns]:
        raise LinkstreamError(f"{source}: expected a column {missing[0]!r}, got {', '.join(table.columns)}")
    read = table.select(table_times(table, source), *(name for name in ("node", "type", *names) if name in table))
    return _checked(settings, read.with_columns(pl.col(pl.Float32, pl.Float64).fill_nan(None)).to_dicts(), source)


def _checked(settings: Settings, records: Iterable[dict], source: str) -> pl.DataFrame:
    events, rejected = _events(settings, dict(enumerate(records)), clock())
    for row, _, detail in rejected[:1]:
        raise LinkstreamError(f"{source}, data row {row + 1}, {detail}")
    return events.drop("row")


def _parsed(value: bytes | None) -> dict:
    if value is None:
        advice = "To clear a node's attributes send only its node, type and ts, or use `linkstream forget`"
        raise _Refused("null_value", f"expected a record, got a tombstone, which has no time. {advice}")
    if len(value) > MAX_RECORD_BYTES:
        raise _Refused("too_large", f"expected at most {MAX_RECORD_BYTES:,} bytes, got {len(value):,}")
    try:
        return msgspec.json.decode(value, type=dict)
    except UNREADABLE as error:
        raise _Refused("malformed", f"expected one JSON object ({error})") from None


def _events(settings: Settings, records: dict[int, dict], now: int) -> tuple[pl.DataFrame, list[Rejected]]:
    declared, types = settings.declared_attributes(), settings.node_types
    written = pl.Series([str(record.get("ts") or "")[:100] for record in records.values()], dtype=pl.String)
    times = epoch_ms(written, Notation())
    possible = times.to_frame().select(is_possible(pl.first(), now)).to_series()
    rows, rejected = [], []
    for (row, record), text, ts, is_timely in zip(records.items(), written, times, possible, strict=True):
        try:
            if not is_timely:
                cause = time_problem(text, ts, Notation(), now).cause
                raise _Refused("bad_time" if text else "missing_field", f"field 'ts': {cause}")
            node = _node(record)
            rows.append((ts, ATTRIBUTES, None, node, node, 0.0, _values(record, declared, types), row))
        except _Refused as refusal:
            rejected.append(Rejected(row, *refusal.args))
    return pl.DataFrame(rows, pl.Schema(EVENT | {"row": pl.UInt32}), orient="row"), rejected


def _node(record: dict) -> str:
    node = _text(record.get("node"), "node")
    if not node.strip():
        raise _Refused("missing_field", "field 'node': expected a value, got none")
    if len(node.encode()) > MAX_ID_BYTES:
        raise _Refused("bad_id", f"field 'node': expected at most {MAX_ID_BYTES} bytes: send a shorter id or a hash")
    return node


def _values(record: dict, declared: Attributes, types: list[str]) -> str:
    if (kind := _text(record.get("type"), "type") or DEFAULT_TYPE) not in types:
        raise _Refused("bad_id", f"field 'type': expected one of {', '.join(types)}, got {kind!r:.60}")
    numbers = {name: _number(record.get(name), name) for name in declared.numbers}
    words = {name: [_text(record.get(name), name)] for name in declared.categories}
    words |= {name: _tokens(record.get(name), name) for name in declared.tokens}
    distinct = {name: sorted({word.strip() for word in each} - {""}) for name, each in words.items()}
    if len(encoded := msgspec.json.encode(Values(kind, numbers, distinct))) > MAX_VALUE_BYTES:
        raise _Refused("too_large", f"expected at most {MAX_VALUE_BYTES:,} bytes of attributes, got {len(encoded):,}")
    return encoded.decode()


def _number(value: Any, name: str) -> float | None:
    if value is None or value == "":
        return None
    try:
        if isinstance(value, str | int | float | Decimal) and abs(float(value)) <= sys.float_info.max / 4:
            return float(value)
    except ValueError, OverflowError:
        pass
    raise _Refused("bad_attribute", f"field {name!r}: expected a finite number such as 12.5, got {value!r:.60}")


def _tokens(value: Any, name: str) -> list[str]:
    return [_text(each, name) for each in value] if isinstance(value, list) else _text(value, name).split()


def _text(value: Any, name: str) -> str:
    """7 and 7.0 are "7", and a missing value is empty."""
    if isinstance(value, float) and value.is_integer() and abs(value) < 2**53:
        return str(int(value))
    if isinstance(value, bool):
        return str(value).lower()
    if value is None or isinstance(value, str | int):
        return "" if value is None else str(value)
    reason = "bad_id" if name in ("node", "type") else "bad_attribute"
    raise _Refused(reason, f"field {name!r}: expected text or an integer, got {value!r:.60}")
