"""Puts the parts of the simulation together, as frames in the input file format."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from linkstream.offline.outputs import staged
from linkstream.offline.simulator.collusion import plant_collusion
from linkstream.offline.simulator.contracts import rents, salaries
from linkstream.offline.simulator.defaults import plant_defaults
from linkstream.offline.simulator.history import END, History
from linkstream.offline.simulator.links import draw
from linkstream.offline.simulator.meetings import plant_groups
from linkstream.offline.simulator.merchants import Merchants, haunts, shopping
from linkstream.offline.simulator.names import Names
from linkstream.offline.simulator.owners import Owners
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
    """`events` holds the relations `transfer` and `card`, and `logins` a third one, from account to device.

    All three are sorted by `ts`. `truth` holds `defaults`, `default_causes`, `owners`, `collusion` and `groups`.
    """

    events: dict[str, pl.DataFrame]
    logins: pl.DataFrame
    truth: dict[str, pl.DataFrame]

    def write(self, folder: Path) -> None:
        """Write one Parquet file per frame, the truth under `truth/`. Other files in the folder are left alone."""
        truth = {f"truth/{name}": frame for name, frame in self.truth.items()}
        for name, frame in (self.events | {"login": self.logins} | truth).items():
            with staged(folder / f"{name}.parquet") as draft:
                frame.write_parquet(draft)


def simulate(events: int, accounts: int, days: int, seed: int = 0) -> Bank:
    """A bank with exactly `events` payments among at most `accounts` accounts, over the `days` before 2026."""
    _check(events=events, accounts=accounts, days=days, seed=seed)
    rng, history = np.random.default_rng(seed), History(days)
    firms, spares = max(1, accounts // 80), accounts // 25
    people = populate(rng, accounts - 2 * firms - spares, history)
    employers = range(len(people), len(people) + firms)
    landlords = range(employers.stop, employers.stop + firms)
    owners = Owners(rng, history, people, range(landlords.stop, accounts))
    merchants = Merchants(rng, people)

    # Every pattern stays near its share of the events. Personal transfers and shopping then fill up exactly.
    groups = plant_groups(rng, history, people, merchants, 0.03 * events)
    collusion = plant_collusion(rng, history, people, merchants, 0.01 * events)
    visits = int(0.18 * events)
    regulars = haunts(rng, history, people, merchants, visits)

    transfers = [
        groups.transfer,
        collusion.transfer,
        salaries(rng, history, people, employers, 0.08 * events),
        rents(rng, history, people, landlords, 0.03 * events),
        owners.top_ups(rng, history, 0.002 * events),
    ]
    personal = personal_transfers(rng, history, people, regulars, int(0.4 * events) - sum(map(len, transfers)))
    personal = owners.spread(rng, personal, "src", "dst")
    transfer = pl.concat([*transfers, personal])

    distress, defaults = plant_defaults(rng, history, people, merchants, personal, 0.02 * events)
    visited = owners.spread(rng, draw(rng, history, people, regulars, visits), "src")
    card = pl.concat([groups.card, collusion.card, distress, visited])
    shopped = shopping(rng, history, people, merchants, events - len(transfer) - len(card))
    card = pl.concat([card, owners.spread(rng, shopped, "src")])
    logins = owners.logins(rng, history, pl.concat([personal, card]))

    names = Names(rng, history, accounts, len(merchants), owners.devices)
    defaults = names.defaults(_of_known_accounts(defaults, transfer, card))
    return Bank(
        {"transfer": names.events(transfer, "t", names.accounts), "card": names.events(card, "c", names.merchants)},
        names.events(logins, "l", names.devices),
        {
            "defaults": defaults.drop("cause"),
            "default_causes": defaults.drop("label").drop_nulls("cause"),
            "owners": names.owners(owners.truth()),
            "collusion": names.collusion(collusion.truth),
            "groups": names.groups(groups.truth),
        },
    )


def _of_known_accounts(labels: pl.DataFrame, transfer: pl.DataFrame, card: pl.DataFrame) -> pl.DataFrame:
    """The labels of accounts that have an event before the label's day."""
    ends = [rows.select("day", node=end) for rows, end in ((transfer, "src"), (transfer, "dst"), (card, "src"))]
    seen = pl.concat(ends).group_by(pl.col("node").cast(pl.Int64)).agg(since=pl.col("day").min())
    return labels.join(seen, "node", maintain_order="left").filter(pl.col("since") < pl.col("day"))


def _check(**sizes: int) -> None:
    for name, size in sizes.items():
        least, most = LIMITS[name]
        if not least <= size <= most:
            raise LinkstreamError(f"expected {name} between {least:,} and {most:,} for a simulation, got {size:,}")
