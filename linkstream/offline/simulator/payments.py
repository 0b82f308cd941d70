"""Payments while they are being simulated: parties are numbers, and time is in days since the history began."""

from typing import NamedTuple

import numpy as np
import polars as pl

CATEGORY = pl.Enum(
    [
        *("salary", "rent", "personal"),
        *("groceries", "fuel", "transport", "clothing", "pharmacy", "electronics", "travel"),
        *("cafe", "bar", "restaurant", "sport", "gambling", "loans"),
    ]
)


class Plant(NamedTuple):
    """The payments of a planted pattern, and the truth about it."""

    transfer: pl.DataFrame
    card: pl.DataFrame
    truth: pl.DataFrame


def categories(names: list[str], choice: np.ndarray) -> pl.Series:
    """`names[choice]`, at one byte a row."""
    return pl.Series(names, dtype=CATEGORY).gather(choice)


def category_column(category: str | pl.Series) -> pl.Expr:
    return pl.lit(category, dtype=CATEGORY).alias("category")


def payments(
    day: np.ndarray, src: np.ndarray, dst: np.ndarray, amount: np.ndarray, category: str | pl.Series
) -> pl.DataFrame:
    schema = pl.Schema({"day": pl.Float64, "src": pl.Int32, "dst": pl.Int32, "amount": pl.Float64})
    return pl.DataFrame([day, src, dst, amount], schema, orient="col").with_columns(category_column(category))


def within_budget(sizes: np.ndarray, budget: float) -> np.ndarray:
    """A mask of the series, taken in order, whose `sizes` fit the budget. A series is kept whole or not at all."""
    return sizes.cumsum() <= budget


def ranks(sizes: np.ndarray) -> np.ndarray:
    """Each row's place in its run, for runs of these sizes: `[2, 3]` gives `[0, 1, 0, 1, 2]`."""
    return np.arange(sizes.sum()) - np.repeat(sizes.cumsum() - sizes, sizes)
