"""A record's definition as a JSON Schema, as an Avro schema and as Polars columns."""

from typing import Any

import msgspec
import polars as pl
from msgspec import inspect

AVRO_TYPES = {
    inspect.NoneType: "null",
    inspect.BoolType: "boolean",
    inspect.IntType: "long",
    inspect.FloatType: "double",
    inspect.StrType: "string",
    inspect.BytesType: "bytes",
}
COLUMN_TYPES = {"boolean": pl.Boolean, "long": pl.Int64, "float": pl.Float32, "double": pl.Float64, "string": pl.String}


def json_schema(record: type) -> dict[str, Any]:
    return {"$schema": "https://json-schema.org/draft/2020-12/schema"} | msgspec.json.schema(record)


def avro_schema(record: type) -> dict[str, Any]:
    return _avro(inspect.type_info(record))


def columns(record: type) -> pl.Schema:
    """For a record with no nested fields."""
    kinds = {field["name"]: field["type"] for field in avro_schema(record)["fields"]}
    return pl.Schema({name: COLUMN_TYPES[_plain(kind)] for name, kind in kinds.items()})


def _plain(kind: Any) -> str:
    """An Avro type without its null or its logical type."""
    return _plain(kind[-1]) if isinstance(kind, list) else kind["type"] if isinstance(kind, dict) else kind


def _avro(kind: inspect.Type) -> Any:
    match kind:
        case inspect.Metadata():
            return (kind.extra or {}).get("avro") or _avro(kind.type)
        case inspect.UnionType():
            return sorted(map(_avro, kind.types), key=lambda each: each != "null")  # a default is of the first type
        case inspect.ListType():
            return {"type": "array", "items": _avro(kind.item_type)}
        case inspect.DictType():
            return {"type": "map", "values": _avro(kind.value_type)}
        case inspect.StructType():
            fields = list(map(_field, kind.fields))
            return {
                "type": "record",
                "name": f"linkstream.{kind.cls.__name__}",
                "doc": kind.cls.__doc__,
                "fields": fields,
            }
    return AVRO_TYPES[type(kind)]


def _field(field: inspect.Field) -> dict[str, Any]:
    entry = {"name": field.name, "type": _avro(field.type)}
    if isinstance(field.type, inspect.Metadata) and field.type.extra_json_schema:
        entry["doc"] = field.type.extra_json_schema["description"]
    return entry if field.required else entry | {"default": field.default}
