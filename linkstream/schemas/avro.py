"""Avro records in the Confluent wire format: a zero byte, a four-byte schema id, then the record."""

import json
from datetime import date
from decimal import Decimal
from functools import reduce
from io import BytesIO
from typing import Any, NamedTuple
from urllib.parse import quote
from uuid import UUID

import fastavro
from fastavro.schema import SchemaParseException, UnknownType

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.input_settings import SchemaRegistry
from linkstream.schemas.json_records import MAX_RECORD_BYTES, nest
from linkstream.schemas.registry import ask
from linkstream.schemas.rules import Rejected

HEADER_BYTES = 5


class Schemas(NamedTuple):
    writer: Any
    reader: Any  # The writer's, less the fields that no event uses.


class AvroRecords:
    """Rewrites the wanted fields of Avro values as JSON, so that both formats meet the same checks."""

    def __init__(self, registry: SchemaRegistry, names: dict[str, str]) -> None:
        self._registry = registry
        self._paths = {name: name.split(".") for name in names.values()}
        self._schemas: dict[int, Schemas] = {}

    def as_json(self, values: list[bytes | None]) -> list[bytes | Rejected | None]:
        """Values that are not Avro, or that are too large, are left as they are."""
        # A refusal is kept for one batch only, because the id may be registered later.
        refusals: dict[int, str] = {}
        return [
            self._one(row, value, refusals) if value and value[0] == 0 and len(value) <= MAX_RECORD_BYTES else value
            for row, value in enumerate(values)
        ]

    def _one(self, row: int, value: bytes, refusals: dict[int, str]) -> bytes | Rejected:
        number = int.from_bytes(value[1:HEADER_BYTES], signed=True)
        if len(value) < HEADER_BYTES or number <= 0:
            return Rejected(
                row, "malformed", f"expected a schema id after the zero byte, got {value[:20]!r}: fix what wrote it"
            )
        if number not in self._schemas and number not in refusals:
            found = self._look_up(number)
            if isinstance(found, str):
                refusals[number] = found
            else:
                self._schemas[number] = found
        if number in refusals:
            detail = (
                f"expected the id of an Avro record schema, got {number}, {refusals[number]}. Check schema_registry.url"
            )
            return Rejected(row, "unknown_schema", detail)
        try:
            return self._rewrite(value, self._schemas[number])
        except Exception as error:  # Damaged bytes make fastavro raise almost anything.
            return Rejected(
                row, "malformed", f"expected a record of schema {number}, got {error!r:.200}: fix what wrote it"
            )

    def _rewrite(self, value: bytes, schemas: Schemas) -> bytes:
        body = BytesIO(value[HEADER_BYTES:])
        record = fastavro.schemaless_reader(body, *schemas)
        if body.read(1):
            raise ValueError("bytes after the end of the record")
        fields = {name: reduce(_child, path, record) for name, path in self._paths.items()}
        return _to_json(nest(fields)).encode()

    def _look_up(self, number: int) -> Schemas | str:
        """A schema, or why there is none."""
        entry = ask(self._registry, f"schemas/ids/{number}")
        if entry is None:
            return "which the registry does not know"
        if entry.get("schemaType", "AVRO") != "AVRO":
            return f"which is a {entry['schemaType']} schema"
        try:
            writer = self._parse(entry, {}, set())
        except (SchemaParseException, UnknownType, ValueError, KeyError, TypeError) as error:
            raise LinkstreamError(
                f"cannot use schema {number} of the registry at {self._registry.url}: {error}"
            ) from None
        if not isinstance(writer, dict) or writer["type"] != "record":
            return "which is not a record"
        wanted = {path[0] for path in self._paths.values()}
        return Schemas(writer, writer | {"fields": [field for field in writer["fields"] if field["name"] in wanted]})

    def _parse(self, entry: dict[str, Any], named: dict[str, Any], fetched: set[str]) -> Any:
        for reference in entry.get("references") or ():
            path = f"subjects/{quote(reference['subject'], safe='')}/versions/{reference['version']}"
            if path not in fetched:
                fetched.add(path)
                self._parse(ask(self._registry, path) or {}, named, fetched)
        return fastavro.parse_schema(json.loads(entry["schema"]), named)


def _child(parent: Any, key: str) -> Any:
    return parent.get(key) if isinstance(parent, dict) else None


def _plain(value: object) -> str | float:
    """Avro's logical types as JSON values."""
    if isinstance(value, Decimal):
        return int(value) if value == int(value) else float(value)
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, UUID):
        return str(value)
    raise TypeError(f"a field of type {type(value).__name__}, where text, a number or a time belongs")


# Unlike msgspec, this keeps a NaN amount, which must be refused and not taken for a missing one.
_to_json = json.JSONEncoder(default=_plain).encode
