"""The bank's clients: where they live, whom they know and when they bank here."""

from dataclasses import dataclass

import numpy as np

from linkstream.offline.simulator.history import History

HOUSEHOLDS_PER_TOWN = 100


class Circles:
    """A division of all people into small sets, by cutting `order` into runs of the given sizes."""

    def __init__(self, order: np.ndarray, sizes: np.ndarray) -> None:
        self.order = order
        self.of = np.empty_like(order)
        self.of[order] = np.repeat(np.arange(len(sizes)), sizes)[: len(order)]
        self.size = np.bincount(self.of)
        self.first = self.size.cumsum() - self.size

    def mate(self, rng: np.random.Generator, person: np.ndarray) -> np.ndarray:
        """Someone from each person's circle, who may be that person."""
        circle = self.of[person]
        return self.order[self.first[circle] + rng.integers(self.size[circle])]


@dataclass(frozen=True)
class People:
    """Arrays are indexed by person. Neighbours have close numbers."""

    households: Circles
    friends: tuple[Circles, Circles]
    town: np.ndarray
    activity: np.ndarray  # relative number of payments, mean 1
    wealth: np.ndarray  # relative size of payments, median 1
    joined: np.ndarray  # day
    left: np.ndarray  # day

    def __len__(self) -> int:
        return len(self.town)

    def pick(self, rng: np.random.Generator, count: float) -> np.ndarray:
        """People drawn in proportion to their activity, in order of number."""
        return np.repeat(np.arange(len(self)), rng.multinomial(int(count), self.activity / self.activity.sum()))

    def is_client(self, person: np.ndarray, day: np.ndarray) -> np.ndarray:
        return (self.joined[person] <= day) & (day < self.left[person])


def populate(rng: np.random.Generator, count: int, history: History) -> People:
    households = Circles(np.arange(count), rng.choice([1, 2, 3, 4], count, p=[0.3, 0.38, 0.18, 0.14]))
    activity = rng.lognormal(0, 0.8, count)
    turnover = min(0.2, 0.1 * history.days / 365)
    fate, moment = rng.random(count), rng.uniform(0, history.days, count)
    return People(
        households,
        friends=(_friends(rng, count, reach=100), _friends(rng, count, reach=1000)),
        town=households.of // HOUSEHOLDS_PER_TOWN,
        activity=activity / activity.mean(),
        wealth=rng.lognormal(0, 0.35, count)[households.of] * rng.lognormal(0, 0.2, count),
        joined=np.where(fate < turnover, moment, 0),
        left=np.where(fate > 1 - turnover, moment, history.days),
    )


def _friends(rng: np.random.Generator, count: int, reach: int) -> Circles:
    return Circles(rng.normal(np.arange(count), reach).argsort(), rng.integers(5, 13, count // 5 + 1))


def zipf(rng: np.random.Generator, choices: int, count: int) -> np.ndarray:
    """`count` numbers below `choices`, with chances of 1, 1/2, 1/3 and so on."""
    weight = 1 / np.arange(1, choices + 1)
    return rng.choice(choices, count, p=weight / weight.sum())
