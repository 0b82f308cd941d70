"""The values of feature records in Kafka: JSON, or Avro in the Confluent wire format."""

import json
from functools import cache
from io import BytesIO
from typing import Any

import fastavro
import msgspec
import polars as pl

from linkstream.schemas.avro import HEADER_BYTES
from linkstream.schemas.derived import avro_schema
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.input_settings import SchemaRegistry
from linkstream.schemas.records import DEFINITIONS, FEATURE_TOPICS, NODE_EMBEDDINGS, SCORED_NODE_EMBEDDINGS, as_json
from linkstream.schemas.registry import ask
from linkstream.schemas.settings import Settings


class RecordEncoder:
    """For Avro, making one registers each feature topic's schema under the subject `TOPIC-value`."""

    def __init__(self, settings: Settings, scored: bool = False) -> None:
        self._avro: dict[str, tuple[bytes, Any]] = {}
        for suffix in FEATURE_TOPICS if settings.output.format == "avro" else ():
            record = DEFINITIONS[SCORED_NODE_EMBEDDINGS if scored and suffix == NODE_EMBEDDINGS else suffix]
            schema, subject = avro_schema(record), f"{settings.name}.{suffix}-value"
            answer = ask(_registry(settings), f"subjects/{subject}/versions", {"schema": json.dumps(schema)}) or {}
            if not isinstance(answer.get("id"), int):
                raise LinkstreamError(f"expected an id for {subject}, got {answer!r:.200}. Check schema_registry.url")
            self._avro[suffix] = b"\x00" + answer["id"].to_bytes(HEADER_BYTES - 1), fastavro.parse_schema(schema)

    def encode(self, suffix: str, records: pl.DataFrame) -> pl.Series:
        if not self._avro:
            return as_json(records)
        (header, schema), values = self._avro[suffix], []
        for record in records.iter_rows(named=True):
            fastavro.schemaless_writer(body := BytesIO(), schema, record)
            values.append(header + body.getvalue())
        return pl.Series(values, dtype=pl.Binary)


def json_value(settings: Settings, value: bytes) -> bytes:
    """A feature record's value as JSON, whichever way it was written."""
    if value[0] != 0:
        return value
    schema = _written_with(_registry(settings), int.from_bytes(value[1:HEADER_BYTES]))
    return msgspec.json.encode(fastavro.schemaless_reader(BytesIO(value[HEADER_BYTES:]), schema))


@cache
def _written_with(registry: SchemaRegistry, number: int) -> Any:
    """Without logical types, so that times stay epoch milliseconds."""
    if not (entry := ask(registry, f"schemas/ids/{number}")):
        raise LinkstreamError(f"a record has schema {number}, which the registry at {registry.url} does not know")
    plain = json.loads(entry["schema"], object_hook=lambda part: part["type"] if "logicalType" in part else part)
    return fastavro.parse_schema(plain)


def _registry(settings: Settings) -> SchemaRegistry:
    if settings.schema_registry is None:
        raise LinkstreamError("Avro records need a schema registry: set url under [schema_registry]")
    return settings.schema_registry
