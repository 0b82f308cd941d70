"""Durations and instants, held as integer milliseconds."""

import re
import time
from datetime import UTC, datetime

from linkstream.schemas.errors import LinkstreamError

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
UNITS = {"d": DAY, "h": HOUR, "m": MINUTE, "s": SECOND, "ms": 1}


def clock() -> int:
    return time.time_ns() // 1_000_000


def parse_duration(text: str) -> int:
    """Milliseconds in a duration such as `200ms`, `1h` or `90d`."""
    match = re.fullmatch(r"(\d+(?:\.\d+)?) ?(ms|s|m|h|d)", text.strip())
    if not match:
        raise LinkstreamError(f"expected a duration such as 200ms, 5s, 10m, 1h or 90d, got {text!r}")
    return round(float(match[1]) * UNITS[match[2]])


def format_duration(milliseconds: int) -> str:
    unit = next(unit for unit, size in UNITS.items() if milliseconds % size == 0)
    return f"{milliseconds // UNITS[unit]}{unit}"


def parse_time(value: str | datetime) -> int:
    """Epoch milliseconds of an ISO 8601 time, which is UTC unless it names a zone."""
    try:
        moment = datetime.fromisoformat(value) if isinstance(value, str) else value
    except ValueError:
        raise LinkstreamError(f"expected a time such as 2026-03-01 or 2026-03-01T09:30:00Z, got {value!r}") from None
    return round(moment.replace(tzinfo=moment.tzinfo or UTC).timestamp() * SECOND)


def format_time(milliseconds: int) -> str:
    return datetime.fromtimestamp(milliseconds // SECOND, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
