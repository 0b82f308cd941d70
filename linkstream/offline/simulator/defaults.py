"""Credit defaults. Some follow visible distress, some come unannounced, and both spread along strong links."""

import numpy as np
import polars as pl

from linkstream.offline.simulator.history import History
from linkstream.offline.simulator.merchants import Merchants
from linkstream.offline.simulator.payments import payments
from linkstream.offline.simulator.people import People

PERIODS = 6  # the history is cut into this many, and the last three start with a label date
DISTRESSED, RISKY = 0.05, 0.08  # shares of people; the risky borrow and gamble too, but are sound
DEFAULTS_IN_DISTRESS, DEFAULTS_OTHERWISE = 0.7, 0.008
STRONG = 0.25  # the share of a period's links that can be strong
SPREADS = 0.6  # the chance that a default crosses a strong link


def plant_defaults(
    rng: np.random.Generator,
    history: History,
    people: People,
    merchants: Merchants,
    personal: pl.DataFrame,
    budget: float,
) -> tuple[pl.DataFrame, pl.DataFrame]:
    """Card payments that hint at distress, and `node, day, label, cause` for each client at each label date.

    `label` is 1 for a default in the period after `day`. Who has defaulted is not labelled again.
    """
    period = history.days / PERIODS
    personal = personal.filter(pl.max_horizontal("src", "dst") < len(people))
    everyone = np.arange(len(people))
    risky, sound = rng.random(len(people)) < RISKY, np.ones(len(people), bool)
    signs, labels = [], []
    for number in range(1, PERIODS + 1):
        day = number * period
        distressed = sound & (rng.random(len(people)) < DISTRESSED)
        appetite = (distressed + 0.3 * risky) * rng.lognormal(0, 0.5, len(people))
        signs.append(_signs(rng, history, people, merchants, appetite, (day - period, day), budget / PERIODS))
        if PERIODS // 2 <= number < PERIODS:
            at_risk = sound & people.is_client(everyone, np.full(len(people), day))
            failed = at_risk & (
                rng.random(len(people)) < np.where(distressed, DEFAULTS_IN_DISTRESS, DEFAULTS_OTHERWISE)
            )
            spread = _spread(rng, strong_links(personal, day, period), failed)
            rows = pl.DataFrame({"node": everyone, "day": day, "failed": failed}).filter(at_risk)
            rows = rows.join(spread, "node", "left", maintain_order="left")
            rows = rows.select("node", "day", label=pl.col("failed") | pl.col("cause").is_not_null(), cause="cause")
            sound[rows.filter("label")["node"].to_numpy()] = False
            labels.append(rows)
    return pl.concat(signs), pl.concat(labels).cast({"label": pl.Int8})


def strong_links(transfers: pl.DataFrame, day: float, period: float) -> pl.DataFrame:
    """`node, cause, strength`, both ways round, for the pairs that transfer most both before and after `day`."""
    before = pl.col("day") < day
    pairs = (
        transfers.filter(pl.col("day").is_between(day - period, day + period))
        .group_by(node=pl.min_horizontal("src", "dst"), cause=pl.max_horizontal("src", "dst"))
        .agg(known=before.any(), strength=pl.min_horizontal(before.sum(), (~before).sum()))
        .filter("known")
        .filter(pl.col("strength") > pl.col("strength").quantile(1 - STRONG))
        .select(pl.col("node", "cause", "strength").cast(pl.Int64))
    )
    return pl.concat([pairs, pairs.select(node="cause", cause="node", strength="strength")]).sort("node", "cause")


def _spread(rng: np.random.Generator, links: pl.DataFrame, failed: np.ndarray) -> pl.DataFrame:
    """`node, cause` for those brought down by someone else's default. Of several causes, the closest counts."""
    exposed = failed[links["cause"].to_numpy()] & ~failed[links["node"].to_numpy()]
    crossed = links.filter(exposed & (rng.random(len(links)) < SPREADS))
    return crossed.sort("strength", "cause").group_by("node").agg(pl.col("cause").last())


def _signs(
    rng: np.random.Generator,
    history: History,
    people: People,
    merchants: Merchants,
    appetite: np.ndarray,
    span: tuple[float, float],
    budget: float,
) -> pl.DataFrame:
    """Card payments to lenders and bookmakers, shared out by appetite."""
    person = np.repeat(np.arange(len(people)), rng.poisson(budget * appetite / max(appetite.sum(), 1)))
    day = history.in_rhythm(rng.uniform(*span, len(person)))
    lender = merchants.lender(rng, len(person))
    amount = merchants.price[lender] * rng.lognormal(0, 0.6, len(person))
    return payments(day, person, lender, amount, merchants.category.gather(lender)).filter(
        people.is_client(person, day)
    )
