"""Merchants, and the card payments of everyday life."""

import numpy as np
import polars as pl

from linkstream.offline.simulator.history import History
from linkstream.offline.simulator.links import draw, links, spells
from linkstream.offline.simulator.payments import categories
from linkstream.offline.simulator.people import People, zipf

SHOP_PRICES = {"groceries": 28, "fuel": 45, "transport": 6, "clothing": 50, "pharmacy": 14, "electronics": 110}
VENUE_PRICES = {"cafe": 6, "bar": 16, "restaurant": 32, "sport": 12}
LENDER_PRICES = {"gambling": 35, "loans": 90}
PRICES = SHOP_PRICES | VENUE_PRICES | LENDER_PRICES
LENDERS = 8
SHOPS_PER_TOWN = 24
VENUES_PER_TOWN = 16
HABIT_HOURS = np.array([8.5, 13.0, 19.5])


class Merchants:
    """Numbered in blocks: national chains, each town's shops, each town's small venues, lenders and bookmakers."""

    def __init__(self, rng: np.random.Generator, people: People) -> None:
        towns = int(people.town[-1]) + 1
        self.chains = 5 + int(np.sqrt(len(people)) / 2)
        self.first_venue = self.chains + towns * SHOPS_PER_TOWN
        shops = zipf(rng, len(SHOP_PRICES), self.first_venue)
        venues = rng.integers(len(SHOP_PRICES), len(SHOP_PRICES | VENUE_PRICES), towns * VENUES_PER_TOWN)
        lenders = len(PRICES) - 1 - np.arange(LENDERS) % len(LENDER_PRICES)
        kind = np.concatenate([shops, venues, lenders])
        self.category = categories(list(PRICES), kind)
        self.price = np.array(list(PRICES.values()))[kind] * rng.lognormal(0, 0.3, len(kind))

    def __len__(self) -> int:
        return len(self.price)

    def shop(self, rng: np.random.Generator, town: np.ndarray) -> np.ndarray:
        """A chain or a local shop for someone from each town."""
        return np.where(rng.random(len(town)) < 0.45, zipf(rng, self.chains, len(town)), self.local_shop(rng, town))

    def local_shop(self, rng: np.random.Generator, town: np.ndarray) -> np.ndarray:
        return self.chains + town * SHOPS_PER_TOWN + zipf(rng, SHOPS_PER_TOWN, len(town))

    def lender(self, rng: np.random.Generator, count: int) -> np.ndarray:
        return len(self) - LENDERS + zipf(rng, LENDERS, count)

    def venue(self, rng: np.random.Generator, town: np.ndarray) -> np.ndarray:
        return self.first_venue + town * VENUES_PER_TOWN + rng.integers(VENUES_PER_TOWN, size=len(town))

    def customers(
        self, people: People, person: np.ndarray, merchant: np.ndarray, spell: tuple, rate: np.ndarray
    ) -> pl.DataFrame:
        amount = self.price[merchant] * people.wealth[person]
        return links(person, merchant, spell, rate, amount, self.category.gather(merchant))


def haunts(
    rng: np.random.Generator, history: History, people: People, merchants: Merchants, count: int
) -> pl.DataFrame:
    """Links from regulars to the venues that they visit for a while, around one `hour` of the day."""
    life = 1.5 * history.link_life
    person = people.pick(rng, 5 + min(len(people) * (1 + history.days / life), count / 4))
    size = len(person)
    venue = merchants.venue(rng, people.town[person])
    table = merchants.customers(people, person, venue, spells(rng, history, size, life), rng.lognormal(0, 0.5, size))
    return table.with_columns(hour=rng.choice(HABIT_HOURS, size, p=[0.25, 0.3, 0.45]))


def shopping(
    rng: np.random.Generator, history: History, people: People, merchants: Merchants, count: int
) -> pl.DataFrame:
    """`count` card payments at shops: mostly habits, some of them the household's, and some made in passing."""
    life = 2.5 * history.link_life
    person = people.pick(rng, 20 + min(5 * len(people) * (1 + history.days / life), count / 3))
    size = len(person)
    household = people.households.of[person]
    favourites = np.stack([merchants.shop(rng, people.town[people.households.first]) for _ in range(3)])
    shop = np.where(
        rng.random(size) < 0.3,
        favourites[rng.integers(3, size=size), household],
        merchants.shop(rng, people.town[person]),
    )
    rate = rng.lognormal(0, 1, size) / np.sqrt(merchants.price[shop])
    habits = merchants.customers(people, person, shop, spells(rng, history, size, life), rate)
    habitual = draw(rng, history, people, habits, int(0.88 * count))

    size = count - len(habitual)
    person = people.pick(rng, size + 20)
    size = len(person)
    town = np.where(rng.random(size) < 0.7, people.town[person], rng.choice(people.town, size))
    place = np.where(rng.random(size) < 0.7, merchants.shop(rng, town), merchants.venue(rng, town))
    passing = merchants.customers(people, person, place, spells(rng, history, size, 1), np.ones(size))
    return pl.concat([habitual, draw(rng, history, people, passing, count - len(habitual))])
