"""A column of times, however it is written, as epoch milliseconds."""

import re
from collections.abc import Callable, Iterator
from functools import cache
from typing import get_args

import polars as pl

from linkstream.schemas.input_settings import DateOrder, Notation
from linkstream.schemas.times import MINUTE

EARLIEST = 315_532_800_000  # 1980-01-01
CLOCK_SKEW = 5 * MINUTE
NANOSECONDS = {"s": 10**9, "ms": 10**6, "us": 10**3, "ns": 1}

NUMERIC_DATE = r"^\s*\d{1,2}[-/. ]+\d{1,2}[-/. ]+\d{2}"
SPELLED = (
    r"^(?:(?:MON|TUE|WED|THU|FRI|SAT|SUN)[A-Z]*,? )?(?<date>.+?)"
    r"(?:,?[T ](?<hour>\d{1,2}):(?<minute>\d{2})(?::(?<second>\d{2})(?:[.,](?<fraction>\d+))?)? ?(?<half>[AP]M)?"
    r" ?(?<zone>(?:Z|UTC|GMT)?(?:(?<sign>[+-])(?<hours>[01]\d):?(?<minutes>[0-5]\d)?)?))?$"
)
PLAIN_DATES = ("%Y %m %d", "%d %B %Y", "%B %d %Y", "%d %B %y", "%B %d %y")
ORDERED_DATES = {"dmy": ("%d %m %Y", "%d %m %y"), "mdy": ("%m %d %Y", "%m %d %y"), "ymd": ("%y %m %d",), None: ()}


def epoch_ms(column: pl.Series, notation: Notation) -> pl.Series:
    """Int64, null where a value is no time. Each value is read alone, so its neighbours never change it."""
    dtype = column.dtype
    if isinstance(dtype, pl.Datetime) and dtype.time_zone:
        return column.dt.epoch("ms")
    if dtype in (pl.Datetime, pl.Date):
        return _select(column.cast(pl.Datetime("ms")), _local(pl.first(), notation))
    if dtype.is_integer() and not notation.time_format:
        return _from_integers(column.cast(pl.Int64, strict=False), notation)
    text = column.cast(pl.String)
    times = _from_rfc3339(text, notation)
    for read in _other_readers(notation):
        if times.null_count() == text.null_count():
            break
        rows = (times.is_null() & text.is_not_null()).arg_true()
        times = times.scatter(rows, read(text.gather(rows).str.strip_chars(), notation))
    return times


def clock_changes(column: pl.Series, times: pl.Series, notation: Notation) -> pl.Series:
    """Which values are null in `times` only because their zone skips or repeats them."""
    if notation.time_zone == "UTC" or not times.has_nulls():
        return pl.repeat(False, len(times), eager=True)
    return times.is_null() & epoch_ms(column, notation.model_copy(update={"time_zone": "UTC"})).is_not_null()


def is_possible(times: pl.Expr, now: int) -> pl.Expr:
    return times.is_between(EARLIEST, now + CLOCK_SKEW).fill_null(False)


def date_orders(column: pl.Series, notation: Notation, now: int) -> list[DateOrder]:
    """The orders of day, month and year under which most of a column's dates such as 03/04/2026 are possible.

    Orders that give the same times count as one, and a column with no such dates has none.
    """
    if column.dtype != pl.String or notation.time_format or notation.date_order:
        return []
    dates = column.filter(column.str.contains(NUMERIC_DATE)).unique()
    if dates.is_empty():
        return []
    times = {order: epoch_ms(dates, notation.model_copy(update={"date_order": order})) for order in get_args(DateOrder)}
    possible = {order: _select(read, is_possible(pl.first(), now)).sum() for order, read in times.items()}
    best, *rivals = (order for order in times if possible[order] == max(possible.values()))
    return [best, *(order for order in rivals if not times[order].equals(times[best]))]


def _other_readers(notation: Notation) -> Iterator[Callable[[pl.Series, Notation], pl.Series]]:
    if notation.time_format:
        yield _from_format
    else:
        yield from (_from_iso_local, _from_digits, _from_decimals, _from_spelled)


def _select(column: pl.Series, expression: pl.Expr) -> pl.Series:
    return column.to_frame().select(expression).to_series()


def _parsed(text: pl.Expr, pattern: str) -> pl.Expr:
    return text.str.to_datetime(pattern, time_unit="ms", strict=False, cache=False)


def _local(clock: pl.Expr, notation: Notation) -> pl.Expr:
    if notation.time_zone != "UTC":
        repeated = notation.repeated_hour or "null"
        clock = clock.dt.replace_time_zone(notation.time_zone, ambiguous=repeated, non_existent="null")
    return clock.to_physical()


def _from_rfc3339(text: pl.Series, notation: Notation) -> pl.Series:
    return _select(text, _parsed(pl.first(), "%+").to_physical())


def _from_iso_local(text: pl.Series, notation: Notation) -> pl.Series:
    spaced = pl.first().str.replace("T", " ", literal=True)
    # The parser would take the 03 of 03-04-26 as a year.
    dated = pl.when(pl.first().str.slice(4, 1) == "-").then(spaced)
    return _select(text, _local(_parsed(dated, "%Y-%m-%d %H:%M:%S%.f"), notation))


def _from_format(text: pl.Series, notation: Notation) -> pl.Series:
    pattern = str(notation.time_format)
    # A date stored as a number has lost its leading zero.
    padded = pl.first().str.zfill(2 * pattern.count("%")) if re.fullmatch(r"(%[ymdHMS])+", pattern) else pl.first()
    clock = _parsed(padded, pattern)
    return _select(text, clock.to_physical() if re.search(r"%[:#]*z|%[+s]", pattern) else _local(clock, notation))


def _from_integers(numbers: pl.Series, notation: Notation) -> pl.Series:
    if notation.time_unit == "ms":
        return numbers
    if notation.time_unit == "s":
        return numbers.clip(-(10**15), 10**15) * 1000
    return numbers // (10**6 // NANOSECONDS[notation.time_unit])


def _from_digits(text: pl.Series, notation: Notation) -> pl.Series:
    return _from_integers(text.cast(pl.Int64, strict=False), notation)


def _from_decimals(text: pl.Series, notation: Notation) -> pl.Series:
    # Rounding to microseconds first keeps 1700000000.123 from becoming ...122.
    microseconds = text.cast(pl.Float64, strict=False) * (NANOSECONDS[notation.time_unit] / 1000)
    return microseconds.round().cast(pl.Int64, strict=False) // 1000


def _from_spelled(text: pl.Series, notation: Notation) -> pl.Series:
    """Dates with month names or other marks, twelve-hour clocks, and offsets in any common form."""
    parts = text.str.to_uppercase().str.replace_all(r"\s+", " ").str.extract_groups(SPELLED).struct.unnest()
    clock = parts.select("zone", "sign", "hours", "minutes", clock=_spelled_clock(notation.date_order))
    offset = (_number("hours") * 60 + _number("minutes")) * pl.when(pl.col("sign") == "-").then(-MINUTE).otherwise(
        MINUTE
    )
    stated = pl.when(pl.col("zone") != "").then(pl.col("clock").to_physical() - offset)
    return clock.select(stated.otherwise(_local(pl.col("clock"), notation))).to_series()


def _number(part: str) -> pl.Expr:
    return pl.col(part).cast(pl.Int64, strict=False).fill_null(0)


@cache
def _spelled_clock(order: DateOrder | None) -> pl.Expr:
    words = pl.col("date").str.replace(r"(\d)(?:ST|ND|RD|TH)\b", "$1").str.replace_all(r"[-/., ]+", " ")
    dates = (words.str.strip_chars().str.to_date(form, strict=False) for form in PLAIN_DATES + ORDERED_DATES[order])
    date = pl.coalesce(pl.when(date.dt.year() >= 1000).then(date) for date in dates)
    hour, minute, second, half = _number("hour"), _number("minute"), _number("second"), pl.col("half")
    valid = (hour <= pl.when(half.is_null()).then(23).otherwise(12)) & (minute < 60) & (second < 60)
    hour = pl.when(half.is_null()).then(hour).otherwise(hour % 12 + 12 * (half == "PM"))
    fraction = pl.col("fraction").str.pad_end(3, "0").str.head(3).cast(pl.Int64, strict=False).fill_null(0)
    since_midnight = ((hour * 60 + minute) * 60 + second) * 1000 + fraction
    return pl.when(valid).then(date.dt.epoch("ms") + since_midnight).cast(pl.Datetime("ms"))
