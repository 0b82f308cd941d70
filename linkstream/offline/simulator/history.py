"""The simulated span of time, and its daily and weekly rhythm."""

from dataclasses import dataclass

import numpy as np
import polars as pl

from linkstream.schemas.times import DAY, parse_time

END = parse_time("2026-01-01")
BY_HOUR = np.array([3, 2, 1, 1, 1, 2, 5, 12, 22, 26, 30, 36, 46, 42, 35, 34, 38, 46, 48, 40, 30, 20, 12, 6])
BY_WEEKDAY = np.array([0.9, 0.9, 0.95, 1.0, 1.3, 1.35, 0.6])  # from Monday


@dataclass(frozen=True)
class History:
    days: int

    @property
    def first_day(self) -> int:
        """Days from the epoch to the start."""
        return END // DAY - self.days

    @property
    def link_life(self) -> float:
        """The median life of a link, in days. It shrinks with a short history, so that links still come and go."""
        return float(np.clip(self.days / 3, 7, 120))

    def in_rhythm(self, day: np.ndarray) -> np.ndarray:
        """Evenly spread times, each moved by under a day and kept in order, so that they crowd into busy hours."""
        weekday = (self.first_day + np.arange(self.days) + 3) % 7  # the epoch was a Thursday
        passed = np.append(0, np.outer(BY_WEEKDAY[weekday], BY_HOUR).cumsum())
        return np.interp(day, passed * self.days / passed[-1], np.arange(len(passed)) / 24)

    def month_starts(self) -> np.ndarray:
        """The first day of every month that touches the history, and of the next."""
        first, last = np.array([self.first_day, END // DAY], "datetime64[D]").astype("datetime64[M]")
        months = np.arange(first, last + (month := np.timedelta64(1, "M")), month)
        return months.astype("datetime64[D]").astype(np.int64) - self.first_day

    def working_day(self, day: np.ndarray) -> np.ndarray:
        """Each whole day, or the Friday before it when it falls on a weekend."""
        dates = (day + self.first_day).astype("datetime64[D]")
        return np.busday_offset(dates, 0, roll="backward").astype(np.int64) - self.first_day

    def timestamp(self, day: pl.Expr) -> pl.Expr:
        return ((day * DAY).floor().cast(pl.Int64) + self.first_day * DAY).cast(pl.Datetime("ms", "UTC"))
