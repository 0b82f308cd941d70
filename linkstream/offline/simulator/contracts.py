"""Salaries and rent: monthly transfers between people and firms. Firms are numbered after people."""

import numpy as np
import polars as pl

from linkstream.offline.simulator.history import History
from linkstream.offline.simulator.links import spells
from linkstream.offline.simulator.payments import payments, within_budget
from linkstream.offline.simulator.people import People, zipf

CONTRACT_LIFE = 900  # days, median
PAYDAYS = np.array([-1, 14, 24, 27])  # days after the first of the month


def salaries(rng: np.random.Generator, history: History, people: People, firms: range, budget: float) -> pl.DataFrame:
    """Each firm pays all its staff in one run, on a working day."""
    person = _holders(rng, history, np.arange(len(people)), share=0.65)
    firm = zipf(rng, len(firms), len(person))
    payday, hour = rng.choice(PAYDAYS, len(firms)), rng.uniform(5, 11, len(firms))
    contract, day = _due(rng, history, people, person, payday[firm], budget)
    pay = (2400 * people.wealth[person] * rng.lognormal(0, 0.15, len(person)))[contract]
    person, firm = person[contract], firm[contract]
    time = day + (hour[firm] + rng.uniform(0, 0.05, len(day))) / 24
    return payments(time, firms.start + firm, person, pay * rng.lognormal(0, 0.03, len(day)), "salary")


def rents(rng: np.random.Generator, history: History, people: People, firms: range, budget: float) -> pl.DataFrame:
    """One member of a household pays the same sum early in each month."""
    person = _holders(rng, history, people.households.first, share=0.5)
    landlord = firms.start + zipf(rng, len(firms), len(person))
    contract, day = _due(rng, history, people, person, rng.integers(5, size=len(person)), budget)
    rent = (850 * people.wealth[person] * rng.lognormal(0, 0.2, len(person))).round(-1)
    return payments(
        day + rng.uniform(7, 22, len(day)) / 24, person[contract], landlord[contract], rent[contract], "rent"
    )


def _holders(rng: np.random.Generator, history: History, candidates: np.ndarray, share: float) -> np.ndarray:
    """The person behind each contract, in random order. A long history gives people several."""
    each = share * (1 + history.days / CONTRACT_LIFE)
    return rng.permutation(np.repeat(candidates, (each + rng.random(len(candidates))).astype(int)))


def _due(
    rng: np.random.Generator, history: History, people: People, person: np.ndarray, offset: np.ndarray, budget: float
) -> tuple[np.ndarray, np.ndarray]:
    """The contract and the whole day of each payment, for as many contracts as the budget allows."""
    start, end = spells(rng, history, len(person), CONTRACT_LIFE)
    months = []
    for first in history.month_starts():
        day = history.working_day(first + offset)
        contract = np.flatnonzero((start <= day) & (day < end) & people.is_client(person, day))
        months.append(np.stack([contract, day[contract]]))
    contract, day = np.concatenate(months, axis=1)
    kept = within_budget(np.bincount(contract), budget)[contract]
    return contract[kept], day[kept]
