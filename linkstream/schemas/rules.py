"""What makes an event valid. Messages, files and frames all pass through here."""

from collections.abc import Iterator
from functools import reduce
from typing import NamedTuple

import numpy as np
import polars as pl

from linkstream.schemas.amounts import LARGEST, amount_problem, read_amounts
from linkstream.schemas.input_settings import REQUIRED_FIELDS, TEXT_FIELDS, Relation
from linkstream.schemas.problems import Problem, time_problem
from linkstream.schemas.settings import Settings
from linkstream.schemas.timestamps import CLOCK_SKEW, EARLIEST, clock_changes, epoch_ms

MAX_ID_BYTES = 256
REASONS = (
    "null_value",
    "too_large",
    "malformed",
    "unknown_schema",
    "missing_field",
    "bad_id",
    "bad_time",
    "bad_amount",
    "bad_currency",
    "bad_attribute",
)


class Rejected(NamedTuple):
    """A record that is no event. `reason` is one of REASONS."""

    row: int
    reason: str
    detail: str


def as_text(column: pl.Series) -> pl.Series:
    """Ids as text: 7 and 7.0 are "7". NaN is how pandas writes a missing value."""
    if not column.dtype.is_float():
        return column.cast(pl.String)
    value = pl.first().fill_nan(None)
    whole = pl.when(value == value.floor()).then(value.cast(pl.Int64, strict=False).cast(pl.String))
    return column.to_frame().select(pl.coalesce(whole, value.cast(pl.String))).to_series()


class EventRules:
    """Turns a relation's raw columns into events. What becomes of a row never depends on the other rows."""

    def __init__(self, settings: Settings, name: str, relation: Relation | None = None) -> None:
        self._name = name
        self._relation = relation or settings.relation(name)
        self._currency = settings.currency
        self._rates = settings.rates | {settings.currency: 1.0, "": 1.0}

    def apply(self, raw: dict[str, pl.Series], now: int) -> tuple[pl.DataFrame, Iterator[Rejected]]:
        """The valid rows as EVENT columns plus `row`, and the others, which are described only when asked for.

        `raw` maps fields to columns of any scalar type, and may leave out the optional ones.
        """
        height = len(raw["ts"])
        absent = pl.Series([None], dtype=pl.String).new_from_index(0, height)
        text = {field: _without_blanks(as_text(raw[field])) if field in raw else absent for field in TEXT_FIELDS}
        times = epoch_ms(raw["ts"], self._relation)
        rates = self._rates_of(raw.get("currency", absent))
        with np.errstate(over="ignore"):
            amounts = _filled(read_amounts(raw.get("amount", absent), self._relation.decimal), 0.0) * rates + 0.0

        milliseconds = _filled(times, 0)
        faults = {
            "ts": (milliseconds < EARLIEST) | (milliseconds > now + CLOCK_SKEW),
            **{field: _bad_ids(text[field], raw.get(field), field in REQUIRED_FIELDS) for field in TEXT_FIELDS},
            "currency": np.isnan(rates),
            "amount": ~(np.abs(amounts) <= LARGEST),
        }
        bad = reduce(np.logical_or, faults.values())
        events = pl.DataFrame(
            {
                "ts": times,
                "relation": pl.Series([self._name]).new_from_index(0, height),
                "id": text["id"],
                "src": text["src"],
                "dst": text["dst"],
                "amount": amounts,
                "category": text["category"],
                "row": np.arange(height, dtype=np.uint32),
            }
        )
        if not bad.any():
            return events, iter(())
        changed = clock_changes(raw["ts"], times, self._relation)

        def describe(row: int) -> Rejected:
            field = next(field for field, fault in faults.items() if fault[row])
            # A typed time may lie outside the years that Python can hold.
            value = raw[field].slice(row, 1).cast(pl.String).item()
            reason, problem = self._problem(field, value, times[row], changed[row], now)
            name = getattr(self._relation.fields, field)
            return Rejected(row, reason, f"field {name!r}: {problem.advice(self._name)}")

        return events.filter(~bad), (describe(int(row)) for row in np.flatnonzero(bad))

    def _rates_of(self, currencies: pl.Series) -> np.ndarray:
        """Each row's rate into the settings' currency, or NaN. An event with no currency is in that one."""
        currencies = currencies.cast(pl.String)
        if currencies.null_count() + (currencies == self._currency).sum() == len(currencies):
            return np.ones(len(currencies))
        code = pl.first().fill_null("").str.strip_chars().str.to_uppercase()
        rate = code.replace_strict(self._rates, default=float("nan"), return_dtype=pl.Float64)
        return currencies.to_frame().select(rate).to_series().to_numpy()

    def _problem(self, field: str, value: str | None, time: int | None, changed: bool, now: int) -> tuple[str, Problem]:
        if value is None or not value.strip():
            cause = "expected a value, got none: fill it in or leave the record out"
            return "missing_field", Problem(cause, f"fields.{field}, if the input has another name for it,")
        if field == "ts":
            return "bad_time", time_problem(value, time, self._relation, now, changed)
        if field == "amount":
            return "bad_amount", amount_problem(value, self._relation.decimal)
        if field == "currency":
            code = value.strip().upper()[:20]
            return "bad_currency", Problem(
                f"expected {' or '.join(filter(None, self._rates))}, got {code!r}, and different currencies are never "
                f'added. At the top of the settings, write currency = "{code}", or give {code} a value under [rates]'
            )
        if (size := len(value.encode())) > MAX_ID_BYTES:
            return "bad_id", Problem(f"expected at most {MAX_ID_BYTES} bytes, got {size}: send a shorter id or a hash")
        return "bad_id", Problem(f"expected text or an integer, got the float {value}: store ids as text")


def _filled(column: pl.Series, missing: float) -> np.ndarray:
    return (column.fill_null(missing) if column.has_nulls() else column).to_numpy()


def _without_blanks(text: pl.Series) -> pl.Series:
    # A blank sorts before "!", so the minimum spares most batches the work.
    if text.null_count() == len(text) or str(text.min()) >= "!":
        return text
    return text.to_frame().select(pl.when(pl.first().str.strip_chars(" \t\r\n") != "").then(pl.first())).to_series()


def _bad_ids(text: pl.Series, raw: pl.Series | None, required: bool) -> np.ndarray:
    if raw is None:
        return np.zeros(len(text), dtype=bool)
    sizes = text.str.len_bytes().to_numpy()  # NaN for null
    bad = ~(sizes <= MAX_ID_BYTES) if required else sizes > MAX_ID_BYTES
    if raw.dtype.is_float():
        numbers = np.abs(raw.to_numpy())
        with np.errstate(invalid="ignore"):
            bad |= (np.spacing(numbers) > 1) | np.isinf(numbers) | (numbers % 1 > 0)
    return bad
