"""JSON objects, from Kafka or from the lines of a file, as raw columns."""

import re
from collections.abc import Iterable, Sequence
from decimal import Decimal
from functools import partial
from operator import is_not
from typing import Annotated, Any

import msgspec
import polars as pl

from linkstream.schemas.columns import stacked
from linkstream.schemas.input_settings import TEXT_FIELDS
from linkstream.schemas.rules import Rejected

MAX_RECORD_BYTES = 64 * 1024
UNREADABLE = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)
NATIVE = {("ts", int): pl.Int64, ("amount", float): pl.Float64}
FIELD_REASONS = {"ts": "bad_time", "amount": "bad_amount", "currency": "bad_currency"}
# An id such as 7.0, which pandas writes for a column with gaps.
WholeFloat = Annotated[float, msgspec.Meta(multiple_of=1, gt=-(2**53), lt=2**53)]


def nest(values: dict[str, Any]) -> dict[str, Any]:
    """{"payer.id": 7} as {"payer": {"id": 7}}."""
    tree: dict[str, Any] = {}
    for name, value in values.items():
        *parents, leaf = name.split(".")
        branch = tree
        for parent in parents:
            branch = branch.setdefault(parent, {})
        branch[leaf] = value
    return tree


class JsonRecords:
    """Reads the named fields and skips the rest. `names` maps each event field to its dotted name."""

    def __init__(self, names: dict[str, str]) -> None:
        self._names = names
        tree = nest({name: _leaf_type(field) for field, name in names.items()})
        self._decode = msgspec.json.Decoder(_struct(tree)).decode
        self._paths = {field: _places(tree, name) for field, name in names.items()}

    def read(self, chunks: Iterable[Sequence[bytes | Rejected | None]]) -> tuple[pl.DataFrame, list[Rejected]]:
        """One column per field, with a row for each value that is not rejected. Rows count on through the chunks."""
        frames, rejected, start = [], [], 0
        for values in chunks:
            frame, refused = self._read(values)
            frames.append(frame)
            rejected += [each._replace(row=start + each.row) for each in refused]
            start += len(values)
        for field in self._names:
            if len({frame[field].dtype for frame in frames}) > 1:
                frames = [frame.with_columns(_spelled(field, frame[field])) for frame in frames]
        return stacked(frames) if frames else self._read([])[0], rejected

    def _read(self, values: Sequence[bytes | Rejected | None]) -> tuple[pl.DataFrame, list[Rejected]]:
        records, rejected = self._all_at_once(values), []
        if records is None:
            results = [self._one(row, value) for row, value in enumerate(values)]
            records = [result for result in results if not isinstance(result, Rejected)]
            rejected = [result for result in results if isinstance(result, Rejected)]
        tops = list(zip(*map(msgspec.structs.astuple, records), strict=True)) or [()] * len(self._names)
        return pl.DataFrame([self._column(field, tops) for field in self._names]), rejected

    def _all_at_once(self, values: Sequence[Any]) -> list[Any] | None:
        try:
            return list(map(self._decode, values)) if max(map(len, values), default=0) <= MAX_RECORD_BYTES else None
        except (TypeError, *UNREADABLE):
            return None

    def _one(self, row: int, value: bytes | Rejected | None) -> Any:
        if isinstance(value, Rejected):
            return value
        if value is None:
            return Rejected(row, "null_value", "expected a JSON object, got a null value: send no tombstones here")
        if len(value) > MAX_RECORD_BYTES:
            detail = f"expected at most {MAX_RECORD_BYTES} bytes, got {len(value)}: leave out the unused fields"
            return Rejected(row, "too_large", detail)
        try:
            return self._decode(value)
        except UNREADABLE as error:
            return Rejected(row, *self._describe(value, error))

    def _describe(self, value: bytes, error: Exception) -> tuple[str, str]:
        if value.startswith(b"\0"):
            return "malformed", "expected a JSON object, got what looks like Avro. Set url under [schema_registry]"
        for field, name in self._names.items():
            reason = FIELD_REASONS.get(field, "bad_id")
            if str(error).endswith(f"`$.{name}`"):
                cause = str(error).split(" - at ")[0]
                return reason, f"field {name!r}: {cause[0].lower()}{cause[1:]}: send text or a number of ordinary size"
            if found := re.search(rb'"%b"\s*:\s*(-?(?:NaN|Infinity))' % re.escape(name.split(".")[-1].encode()), value):
                return reason, f"field {name!r}: expected a finite value, got {found[1].decode()}: send null instead"
        cause = "it is nested too deeply" if isinstance(error, RecursionError) else str(error)
        return "malformed", f"expected one JSON object in UTF-8, got {value[:40]!r} ({cause}): fix what wrote it"

    def _column(self, field: str, tops: list[tuple]) -> pl.Series:
        """`tops` has a column for each top-level key."""
        first, *deeper = self._paths[field]
        values: Sequence[Any] = tops[first]
        for place in deeper:
            values = [None if parent is None else msgspec.structs.astuple(parent)[place] for parent in values]
        kind = type(next(filter(partial(is_not, None), values), ""))
        try:
            return pl.Series(field, values, NATIVE.get((field, kind), pl.String))
        except TypeError, OverflowError:
            return _spelled(field, values)


def _spelled(field: str, values: Iterable[str | float | None]) -> pl.Series:
    """A column that mixes text and numbers, as text that is read back as the same numbers."""
    spell = _without_mark if field == "amount" else lambda number: repr(number).removesuffix(".0")
    return pl.Series(field, [spell(value) if isinstance(value, int | float) else value for value in values], pl.String)


def _without_mark(amount: float) -> str:
    """1.234 as 1234e-3, which means the same whichever decimal mark the text around it uses."""
    sign, digits, exponent = Decimal(repr(amount)).as_tuple()
    return f"{'-' * sign}{''.join(map(str, digits))}e{exponent}"


def _leaf_type(field: str) -> Any:
    if field == "amount":
        return float | str | None
    return int | WholeFloat | str | None if field in (*TEXT_FIELDS, "currency") else int | float | str | None


def _struct(tree: dict[str, Any]) -> Any:
    """Attributes are numbered, because a JSON key need not be a Python name."""
    kinds = [_struct(kind) | None if isinstance(kind, dict) else kind for kind in tree.values()]
    fields = [(f"f{place}", kind, None) for place, kind in enumerate(kinds)]
    return msgspec.defstruct("Record", fields, rename={f"f{place}": key for place, key in enumerate(tree)}, gc=False)


def _places(tree: dict[str, Any], name: str) -> list[int]:
    places = []
    for key in name.split("."):
        places.append(list(tree).index(key))
        tree = tree[key]
    return places
