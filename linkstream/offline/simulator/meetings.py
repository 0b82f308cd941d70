"""Small groups of friends who meet with a rhythm: to eat together, or to pass money round a ring."""

import numpy as np
import polars as pl

from linkstream.offline.simulator.history import History
from linkstream.offline.simulator.merchants import Merchants
from linkstream.offline.simulator.payments import Plant, payments, ranks, within_budget
from linkstream.offline.simulator.people import People

PERIODS = np.array([3, 7, 7, 7, 14, 14, 28])  # days
FEWEST_DATES = 8
HELD, MOVED, ATTENDS = 0.9, 0.1, 0.87  # chances that a date is kept, that it slips a day, and that a member comes
MINUTE = 1 / 1440


def plant_groups(
    rng: np.random.Generator, history: History, people: People, merchants: Merchants, budget: float
) -> Plant:
    """The truth has one row per group: `kind, members, meetings, period_days, next_expected` (a day, or null)."""
    members = _members(rng, history, people)
    groups = _schedules(rng, history, members.group_by("group", maintain_order=True).agg(members="person"))
    groups = groups.filter(within_budget((groups["dates"] * groups["members"].list.len()).to_numpy(), budget))
    present = _attendance(rng, history, groups)
    meals, rings = (present.filter(kind=kind) for kind in ("meal", "ring"))

    following = pl.col("first") + pl.col("period") * pl.col("dates")
    truth = (
        present.group_by("group", "kind", "first", "period", "dates", maintain_order=True)
        .agg(members=pl.col("person").unique().sort(), meetings=pl.col("meeting").n_unique())
        .select(
            "kind",
            "members",
            "meetings",
            period_days=pl.col("period").cast(pl.Float64),
            next_expected=pl.when(following >= history.days).then(following),
        )
    )
    return Plant(_ring_transfers(rng, rings), _meal_payments(rng, people, merchants, meals), truth)


def _members(rng: np.random.Generator, history: History, people: People) -> pl.DataFrame:
    """`group, person`: three to six lasting clients from one circle of friends. A person can be in two groups."""
    lasting = (people.joined == 0) & (people.left == history.days)
    circle = np.concatenate([2 * circles.of + layer for layer, circles in enumerate(people.friends)])
    wanted = rng.integers(3, 7, circle.max() + 1) * (rng.random(circle.max() + 1) < 0.1)
    group = rng.permutation(len(wanted))[circle]
    return (
        pl.DataFrame({"group": group, "person": np.tile(np.arange(len(people)), 2), "size": wanted[circle]})
        .filter(np.tile(lasting, 2), pl.col("size") > 0)
        .filter(pl.int_range(pl.len()).over("group") < pl.col("size"), pl.len().over("group") >= 3)
        .sort("group", "person")
    )


def _schedules(rng: np.random.Generator, history: History, groups: pl.DataFrame) -> pl.DataFrame:
    """Adds each group's `kind`, and its number of `dates`, `period` days apart from the `first`."""
    count = len(groups)
    period = rng.choice(PERIODS, count)
    room = history.days // period
    dates = np.minimum(rng.integers(FEWEST_DATES, 40, count), room)
    dates_since = np.where(rng.random(count) < 0.7, 0, rng.integers(room - dates + 1))  # some have disbanded
    first = history.days - (dates + dates_since) * period + rng.integers(period) + rng.uniform(11, 21, count) / 24
    kind = pl.Series(["meal", "ring"]).gather((rng.random(count) < 0.3).astype(int))
    return groups.with_columns(kind=kind, period=period, dates=dates, first=first).filter(dates >= FEWEST_DATES)


def _attendance(rng: np.random.Generator, history: History, groups: pl.DataFrame) -> pl.DataFrame:
    """One row per `meeting` and `person` who came, with the `day` on which the meeting starts."""
    dates = groups["dates"].to_numpy()
    held = groups[np.repeat(np.arange(len(groups)), dates)].with_row_index("meeting")
    count = len(held)
    slip = rng.choice([-1, 0, 1], count, p=[MOVED / 2, 1 - MOVED, MOVED / 2]) + rng.normal(0, 30 * MINUTE, count)
    held = held.with_columns(day=held["first"].to_numpy() + held["period"].to_numpy() * ranks(dates) + slip)
    held = held.filter(rng.random(count) < HELD, pl.col("day").is_between(0, history.days - 60 * MINUTE))
    invited = held.explode("members").rename({"members": "person"})
    came = invited.filter(rng.random(len(invited)) < ATTENDS)
    return came.filter(pl.len().over("meeting") >= pl.when(kind="ring").then(3).otherwise(2))


def _meal_payments(rng: np.random.Generator, people: People, merchants: Merchants, meals: pl.DataFrame) -> pl.DataFrame:
    """Everyone pays their own bill. Most groups have a usual place, which may be a busy shop or a chain."""
    _, first_of_group, group = np.unique(meals["group"], return_index=True, return_inverse=True)
    _, first_of_meeting, meeting = np.unique(meals["meeting"], return_index=True, return_inverse=True)
    person = meals["person"].to_numpy()
    town, host = people.town[person[first_of_group]], group[first_of_meeting]
    usual = np.where(rng.random(len(town)) < 0.15, merchants.shop(rng, town), merchants.venue(rng, town))
    elsewhere = rng.random(len(host)) < rng.beta(1, 3, len(town))[host]
    place = np.where(elsewhere, merchants.venue(rng, town[host]), usual[host])[meeting]
    delay = np.minimum(rng.exponential(rng.uniform(1, 8, len(town))[group]), 59) * MINUTE
    amount = merchants.price[place] * people.wealth[person] * rng.lognormal(0, 0.5, len(person))
    return payments(meals["day"].to_numpy() + delay, person, place, amount, merchants.category.gather(place))


def _ring_transfers(rng: np.random.Generator, rings: pl.DataFrame) -> pl.DataFrame:
    """Each member who came passes about the same sum to the next, and the last one closes the ring."""
    rings = rings.with_columns(wait=rng.uniform(0.5, 9.5, len(rings)) * MINUTE).with_columns(
        day=pl.col("day") + pl.col("wait").cum_sum().over("meeting"),
        dst=pl.col("person").shift(-1).fill_null(pl.col("person").first()).over("meeting"),
    )
    _, group = np.unique(rings["group"], return_inverse=True)
    amount = rng.lognormal(np.log(120), 0.8, len(group))[group] * rng.lognormal(0, 0.1, len(group))
    return payments(rings["day"].to_numpy(), rings["person"].to_numpy(), rings["dst"].to_numpy(), amount, "personal")
