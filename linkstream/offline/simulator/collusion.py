"""Buyers who make sham purchases from a shop, whose keeper sends most of the money back."""

import numpy as np
import polars as pl

from linkstream.offline.simulator.history import History
from linkstream.offline.simulator.merchants import Merchants
from linkstream.offline.simulator.payments import Plant, payments, within_budget
from linkstream.offline.simulator.people import People

PEOPLE_PER_SCHEME = 400
PURCHASES_PER_BUYER = 6
REFUNDED = 0.7  # the rest is settled outside the bank


def plant_collusion(
    rng: np.random.Generator, history: History, people: People, merchants: Merchants, budget: float
) -> Plant:
    """The truth has one row per buyer: `scheme, buyer, seller, merchant, start, end`, the last two in days.

    The shop keeps its honest customers, and the buyers and its keeper go on with their ordinary lives.
    """
    schemes = 1 + len(people) // PEOPLE_PER_SCHEME
    seller = rng.choice(len(people), schemes, replace=False)
    shop = merchants.local_shop(rng, people.town[seller])
    length = history.days * rng.uniform(0.15, 0.5, schemes)
    start = rng.uniform(0, history.days - length)
    size = rng.integers(3, 9, schemes)
    size *= within_budget(size * PURCHASES_PER_BUYER * (1 + REFUNDED), budget)

    recruited = np.repeat(np.arange(schemes), size)
    friend = people.friends[1].mate(rng, seller[recruited])
    recruit = np.where(rng.random(len(friend)) < 0.4, friend, rng.integers(len(people), size=len(friend)))
    purchases = rng.poisson(PURCHASES_PER_BUYER, len(recruit))
    scheme, buyer = np.repeat(recruited, purchases), np.repeat(recruit, purchases)
    day = history.in_rhythm(start[scheme] + length[scheme] * rng.random(len(scheme)))
    possible = (buyer != seller[scheme]) & people.is_client(buyer, day)
    scheme, buyer, day = scheme[possible], buyer[possible], day[possible]

    amount = 3 * merchants.price[shop[scheme]] * rng.lognormal(0, 0.5, len(scheme))
    card = payments(day, buyer, shop[scheme], amount, merchants.category.gather(shop[scheme]))
    later = day + rng.choice(4, len(day)) + rng.uniform(0.01, 0.1, len(day))
    refunds = payments(later, seller[scheme], buyer, amount * rng.uniform(0.8, 0.97, len(day)), "personal")
    refunds = refunds.filter((rng.random(len(day)) < REFUNDED) & people.is_client(seller[scheme], later))

    parties = {"scheme": scheme, "buyer": buyer, "seller": seller[scheme], "merchant": shop[scheme]}
    truth = pl.DataFrame(parties | {"day": day}).group_by(*parties, maintain_order=True)
    return Plant(refunds, card, truth.agg(start=pl.col("day").min(), end=pl.col("day").max()))
