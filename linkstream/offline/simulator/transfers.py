"""Transfers between people: family, friends, fellow regulars and strangers."""

import numpy as np
import polars as pl

from linkstream.offline.simulator.history import History
from linkstream.offline.simulator.links import draw, links, spells
from linkstream.offline.simulator.people import Circles, People


def personal_transfers(
    rng: np.random.Generator, history: History, people: People, haunts: pl.DataFrame, count: int
) -> pl.DataFrame:
    """Exactly `count` transfers. Their category does not tell which kind of link they came from."""
    life = history.link_life

    def within(circles: Circles, per_person: float, life: float, amount: float, share: float) -> pl.DataFrame:
        # A bank with few events per account gets fewer links, so that pairs still repeat.
        person = people.pick(rng, 5 + min(per_person * len(people) * (1 + history.days / life), share * count / 3))
        spell = spells(rng, history, len(person), life)
        table = _ties(rng, people, person, circles.mate(rng, person), spell, amount)
        return draw(rng, history, people, table, int(share * count), mutual=True)

    known = pl.concat(
        [
            within(people.households, per_person=0.8, life=10 * life, amount=80, share=0.22),
            within(people.friends[0], per_person=0.8, life=life, amount=25, share=0.28),
            within(people.friends[1], per_person=0.5, life=life, amount=35, share=0.17),
            draw(rng, history, people, _regulars(rng, history, people, haunts), int(0.28 * count), mutual=True),
        ]
    )
    rest = count - len(known)
    person = people.pick(rng, rest + 50)
    strangers = _ties(rng, people, person, rng.permutation(person), spells(rng, history, len(person), 1), amount=60)
    return pl.concat([known, draw(rng, history, people, strangers, rest, mutual=True)])


def _ties(
    rng: np.random.Generator, people: People, src: np.ndarray, dst: np.ndarray, spell: tuple, amount: float
) -> pl.DataFrame:
    rate = rng.lognormal(0, 1, len(src)) * np.sqrt(people.activity[dst])
    return links(src, dst, spell, rate, amount * people.wealth[src] * rng.lognormal(0, 0.6, len(src)), "personal")


def _regulars(rng: np.random.Generator, history: History, people: People, haunts: pl.DataFrame) -> pl.DataFrame:
    """Links between people with the same venue and hour. They start after both come, and end after one stops."""
    visitors = haunts.sort("dst", "hour", "start")
    pairs = pl.concat(
        visitors.select(
            "src",
            other=pl.col("src").shift(step),
            start="start",
            end=pl.min_horizontal("end", pl.col("end").shift(step)),
            met=pl.all_horizontal(pl.col("dst", "hour") == pl.col("dst", "hour").shift(step)),
        )
        for step in (1, 2, 3, 4)
    ).filter("met", pl.col("start") < pl.col("end"))
    pairs = pairs.filter(rng.random(len(pairs)) < 0.4)
    start, end = pairs["start"].to_numpy(), pairs["end"].to_numpy()
    spell = (
        start + rng.beta(2, 4, len(pairs)) * (end - start),
        end + rng.exponential(history.link_life / 10, len(pairs)),
    )
    return _ties(rng, people, pairs["src"].to_numpy(), pairs["other"].to_numpy(), spell, amount=20)
