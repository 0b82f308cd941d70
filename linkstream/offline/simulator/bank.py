"""Puts the parts of the simulation together, as frames in the input file format."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from linkstream.offline.outputs import staged
from linkstream.offline.simulator.contracts import rents, salaries
from linkstream.offline.simulator.history import END, History
from linkstream.offline.simulator.links import draw
from linkstream.offline.simulator.merchants import Merchants, haunts, shopping
from linkstream.offline.simulator.people import populate
from linkstream.offline.simulator.transfers import personal_transfers
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.times import DAY, parse_time

LIMITS = {
    "events": (10, 10**9),
    "accounts": (10, 10**8),
    "days": (1, (END - parse_time("1980-01-01")) // DAY),  # earlier events are refused as input
    "seed": (0, 2**64 - 1),
}


@dataclass(frozen=True)
class Bank:
    """`events` holds the relations `transfer` and `card`, sorted by `ts`. `truth` holds what was planted."""

    events: dict[str, pl.DataFrame]
    truth: dict[str, pl.DataFrame]

    def write(self, folder: Path) -> None:
        """Write one Parquet file per frame, the truth under `truth/`. Other files in the folder are left alone."""
        for name, frame in (self.events | {f"truth/{name}": frame for name, frame in self.truth.items()}).items():
            with staged(folder / f"{name}.parquet") as draft:
                frame.write_parquet(draft)


def simulate(events: int, accounts: int, days: int, seed: int = 0) -> Bank:
    """A bank with exactly `events` payments among at most `accounts` accounts, over the `days` before 2026."""
    _check(events=events, accounts=accounts, days=days, seed=seed)
    rng, history = np.random.default_rng(seed), History(days)
    firms = max(1, accounts // 80)
    people = populate(rng, accounts - 2 * firms, history)
    employers, landlords = range(len(people), len(people) + firms), range(len(people) + firms, accounts)
    merchants = Merchants(rng, people)

    transfers = int(0.4 * events)
    visits = int(0.18 * events)
    regulars = haunts(rng, history, people, merchants, visits)
    card = draw(rng, history, people, regulars, visits)
    card = pl.concat([card, shopping(rng, history, people, merchants, events - transfers - len(card))])
    transfer = pl.concat(
        [
            salaries(rng, history, people, employers, 0.08 * events),
            rents(rng, history, people, landlords, 0.03 * events),
        ]
    )
    transfer = pl.concat([transfer, personal_transfers(rng, history, people, regulars, transfers - len(transfer))])

    account, merchant = _names(rng, "a", accounts), _names(rng, "m", len(merchants))
    return Bank(
        {
            "transfer": _as_input(history, transfer, "t", account, account),
            "card": _as_input(history, card, "c", account, merchant),
        },
        {},
    )


def _check(**sizes: int) -> None:
    for name, size in sizes.items():
        least, most = LIMITS[name]
        if not least <= size <= most:
            raise LinkstreamError(f"expected {name} between {least:,} and {most:,} for a simulation, got {size:,}")


def _names(rng: np.random.Generator, prefix: str, count: int) -> pl.Series:
    """Shuffled, so that an id gives nothing away."""
    return prefix + pl.Series(rng.permutation(count)).cast(pl.String)


def _as_input(history: History, payments: pl.DataFrame, prefix: str, src: pl.Series, dst: pl.Series) -> pl.DataFrame:
    return payments.sort("day", maintain_order=True).select(
        id=prefix + pl.int_range(pl.len()).cast(pl.String).str.zfill(len(str(len(payments)))),
        ts=history.timestamp(pl.col("day")),
        src=pl.lit(src).gather("src"),
        dst=pl.lit(dst).gather("dst"),
        amount=pl.col("amount").round(2).clip(0.01),
        category=pl.col("category").cast(pl.String),
    )
