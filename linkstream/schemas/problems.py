"""Why a value is refused, and above all why a time is."""

import re
from datetime import datetime
from typing import NamedTuple

from linkstream.schemas.input_settings import Notation
from linkstream.schemas.times import format_time
from linkstream.schemas.timestamps import CLOCK_SKEW, EARLIEST, NANOSECONDS, NUMERIC_DATE

UNIT_NAMES = {"s": "seconds", "ms": "milliseconds", "us": "microseconds", "ns": "nanoseconds"}


class Problem(NamedTuple):
    """Why a value is refused, and the setting that would let it be read, if there is one."""

    cause: str
    setting: str | None = None

    def advice(self, relation: str) -> str:
        return f"{self.cause}. Set {self.setting} under [relations.{relation}]" if self.setting else self.cause


def time_problem(value: object, time: int | None, notation: Notation, now: int, changed_clock: bool = False) -> Problem:
    """Why `value`, which was read as `time`, is not a possible time."""
    text = str(value).strip()
    got = f"got {text[:60]!r}"
    if not notation.time_format and re.fullmatch(r"-?\d{1,30}(\.\d*)?([eE]\+?\d\d?)?", text):
        return _number_problem(text, notation, now)
    if time is not None and time < EARLIEST:
        return Problem(f"expected a time from 1980 on, {got}, which may be a placeholder for an unknown time")
    if time is not None:
        cause = f"expected a time no later than the clock ({format_time(now)}), {got}: check the sender's clock"
        return Problem(cause, "time_zone, if it is a local time")
    if changed_clock:
        cause = f"expected a time that occurs once in {notation.time_zone}, {got}, which summer time skips or repeats"
        return Problem(cause, 'repeated_hour = "earliest" or "latest"')
    if notation.time_format:
        return Problem(f"expected a time written as {notation.time_format}, {got}", "time_format")
    if re.match(NUMERIC_DATE, text) and not notation.date_order:
        cause = f"expected a date that starts with its year, {got}, where day and month could be either way round"
        return Problem(cause, 'date_order = "dmy" or "mdy"')
    return Problem(f"expected a time such as 2026-03-01T09:30:00Z, {got}", "time_format")


def likely_setting(number: str, now: int) -> tuple[str, str] | None:
    """The setting and value under which a number is a possible time."""
    for pattern, width in (("%y%m%d", 6), ("%Y%m%d", 8), ("%Y%m%d%H%M%S", 14)):
        try:
            if len(number) == width and datetime.strptime(number, pattern).year >= 1980:
                return "time_format", pattern
        except ValueError:
            continue
    for unit, size in NANOSECONDS.items():
        if EARLIEST <= float(number) * size / 1e6 <= now + CLOCK_SKEW:
            return "time_unit", unit
    return None


def _number_problem(text: str, notation: Notation, now: int) -> Problem:
    cause = f"expected epoch {UNIT_NAMES[notation.time_unit]} between 1980 and now, got {text}"
    match likely_setting(text, now):
        case ("time_unit", unit):
            return Problem(f"{cause}, which looks like {UNIT_NAMES[unit]}", f'time_unit = "{unit}"')
        case (_, pattern):
            return Problem(f"{cause}, which looks like a date", f'time_format = "{pattern}"')
    if 29_221 <= float(text) < 73_051:
        return Problem(f"{cause}, which looks like a spreadsheet's day number: save the column as dates")
    return Problem(f"{cause}: check the sender's clock, and that this is the right field")
