"""Links that start and fade, and the payments drawn from them."""

import numpy as np
import polars as pl

from linkstream.offline.simulator.history import History
from linkstream.offline.simulator.payments import category_column, payments
from linkstream.offline.simulator.people import People

FADE = 1.2  # a link's rate falls by exp(-FADE) between its start and its end


def spells(rng: np.random.Generator, history: History, count: int, life: float) -> tuple[np.ndarray, np.ndarray]:
    """Starts and ends, in days, of spells with a median of `life`. As many are under way at any time."""
    length = rng.lognormal(np.log(life), 0.8, count)
    start = rng.uniform(-length, history.days)
    return start, start + length


def links(
    src: np.ndarray,
    dst: np.ndarray,
    spell: tuple[np.ndarray, np.ndarray],
    rate: np.ndarray,
    amount: np.ndarray,
    category: str | pl.Series,
) -> pl.DataFrame:
    """One row per link. `rate` is relative to the other rows, and `amount` is the median payment."""
    columns = {"src": src, "dst": dst, "start": spell[0], "end": spell[1], "rate": rate, "amount": amount}
    return pl.DataFrame(columns).with_columns(category_column(category))


def draw(
    rng: np.random.Generator, history: History, people: People, table: pl.DataFrame, count: int, mutual: bool = False
) -> pl.DataFrame:
    """Exactly `count` payments over the links, or none if no link is live. A mutual link joins two people.

    Where the table has an `hour` column, payments fall around that hour of the day.
    """
    src, dst, start, end, rate, amount = (
        table[name].to_numpy() for name in ("src", "dst", "start", "end", "rate", "amount")
    )
    first, last = np.maximum(start, people.joined[src]), np.minimum(end, people.left[src])
    if mutual:
        first, last = np.maximum(first, people.joined[dst]), np.minimum(last, people.left[dst])
        rate = rate * (src != dst)
    scale = (end - start) / FADE
    high, low = (np.exp(-np.clip((day - start) / scale, 0, FADE)) for day in (first, last))
    weight = rate * scale * np.maximum(high - low, 0)
    live = np.flatnonzero(weight)
    link = np.repeat(live, rng.multinomial(count, weight[live] / weight.sum())) if len(live) else live

    day = history.in_rhythm(start[link] - scale[link] * np.log(rng.uniform(low[link], high[link])))
    if "hour" in table.columns:
        day = np.floor(day) + rng.normal(table["hour"].to_numpy()[link], 1.2) / 24 % 1
    src, dst = src[link], dst[link]
    if mutual:
        back = rng.random(len(link)) < rng.beta(1, 2.5, len(table))[link]
        src, dst = np.where(back, dst, src), np.where(back, src, dst)
    return payments(day, src, dst, amount[link] * rng.lognormal(0, 0.5, len(link)), table["category"].gather(link))
