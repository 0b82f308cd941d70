"""The settings that say how input is written: relations, field names, times, amounts and files."""

import codecs
from pathlib import Path
from typing import Annotated, Literal, Self

import polars as pl
from pydantic import AfterValidator, BaseModel, ConfigDict, Field, SecretStr, StringConstraints, model_validator

TEXT_FIELDS = ("id", "src", "dst", "category")
REQUIRED_FIELDS = ("ts", "src", "dst")


def _known_zone(name: str) -> str:
    try:
        pl.select(pl.datetime(2000, 1, 1).dt.convert_time_zone(name))
    except pl.exceptions.PolarsError:
        raise ValueError(f"expected a time zone such as Europe/Prague, got {name!r}") from None
    return name


def _usable_format(pattern: str) -> str:
    try:
        pl.Series(["0"]).str.to_datetime(pattern, strict=False)
        pl.select(pl.datetime(2000, 1, 1, time_zone="UTC").dt.to_string(pattern.replace("%#z", "%z")))
    except pl.exceptions.PolarsError:
        raise ValueError(f"expected a pattern such as %d/%m/%Y %H:%M:%S, got {pattern!r}") from None
    return pattern


def _known_encoding(name: str) -> str:
    try:
        return "utf-8-sig" if (found := codecs.lookup(name).name) == "utf-8" else found
    except LookupError:
        raise ValueError(f"expected an encoding such as utf-8, utf-16 or cp1252, got {name!r}") from None


Word = Annotated[str, Field(pattern=r"^[a-z][a-z0-9_]*$")]
TopicName = Annotated[str, Field(pattern=r"^[A-Za-z0-9._-]{1,200}$")]
Currency = Annotated[str, StringConstraints(strip_whitespace=True, to_upper=True, min_length=1)]
Rates = dict[Currency, Annotated[float, Field(gt=0, allow_inf_nan=False)]]
FieldName = Annotated[str, Field(min_length=1)]
DateOrder = Literal["dmy", "mdy", "ymd"]


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Fields(Section):
    """The input's name for each field of an event. A dot reaches into a nested record; "" ignores a field."""

    id: str = "id"
    ts: FieldName = "ts"
    src: FieldName = "src"
    dst: FieldName = "dst"
    amount: str = "amount"
    currency: str = "currency"
    category: str = "category"

    def names(self) -> dict[str, str]:
        """The fields that are read. An optional one gives up its default name to a field that claims it."""
        claimed = {getattr(self, field).split(".")[0] for field in self.model_fields_set}
        kept = {*self.model_fields_set, *REQUIRED_FIELDS}
        return {field: name for field, name in self if name and (field in kept or name not in claimed)}

    @model_validator(mode="after")
    def _no_clashes(self) -> Self:
        names = self.names()
        for field, name in names.items():
            for other, other_name in names.items():
                shared = field != other and name == other_name and not {field, other} <= set(TEXT_FIELDS)
                if shared or other_name.startswith(f"{name}."):
                    raise ValueError(f"expected different names for {field} and {other}, got {name!r} for both")
        return self


class FileLayout(Section):
    """How a relation's text files are laid out."""

    separator: Annotated[str, Field(pattern=r"^[\t -~]$")] | None = None
    columns: list[str] | None = None
    encoding: Annotated[str, AfterValidator(_known_encoding)] = "utf-8-sig"
    nulls: tuple[str, ...] = ("NULL", "null", "\\N", "N/A", "n/a", "#N/A")
    skip_if_empty: tuple[Literal["ts", "src", "dst", "amount"], ...] = ()


class Notation(Section):
    """How times and amounts are written, in messages and in files."""

    time_unit: Literal["s", "ms", "us", "ns"] = "ms"
    time_format: Annotated[str, Field(pattern="%"), AfterValidator(_usable_format)] | None = None
    time_zone: Annotated[str, AfterValidator(_known_zone)] = "UTC"
    repeated_hour: Literal["earliest", "latest"] | None = None
    date_order: DateOrder | None = None
    decimal: Literal[".", ","] | None = None


class Relation(Notation):
    topic: TopicName
    src: Word
    dst: Word
    fields: Fields = Fields()
    file: FileLayout = FileLayout()


class Attributes(Section):
    """The fields of nodes' attribute records, by kind."""

    topic: TopicName = "node-attributes"
    numbers: tuple[FieldName, ...] = ()
    categories: tuple[FieldName, ...] = ()
    tokens: tuple[FieldName, ...] = ()

    @property
    def names(self) -> tuple[str, ...]:
        return self.numbers + self.categories + self.tokens

    @model_validator(mode="after")
    def _no_clashes(self) -> Self:
        names = ["node", "type", "ts", *self.names]
        for name in (name for name in names if names.count(name) > 1):
            raise ValueError(f"expected each attribute once, and none called node, type or ts, got {name!r}")
        return self


class SchemaRegistry(Section):
    url: Annotated[str, Field(pattern=r"^https?://[^@\s]+$")]
    username: str | None = None
    password: SecretStr = SecretStr("")
    password_file: Path | None = None
    ca_file: str | None = None
