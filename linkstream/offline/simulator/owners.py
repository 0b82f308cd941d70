"""People who own several accounts, and the devices that everyone logs in from."""

import numpy as np
import polars as pl

from linkstream.offline.simulator.history import History
from linkstream.offline.simulator.payments import payments
from linkstream.offline.simulator.people import People

MOST_SPARES = 2  # per owner
DEVICE_SHARES = {"phone": 0.68, "laptop": 0.18, "household": 0.11, "public": 0.03}


class Owners:
    """A person's main account has the person's number. The `spares` are their further accounts, numbered last."""

    def __init__(self, rng: np.random.Generator, history: History, people: People, spares: range) -> None:
        self.people, self.spares = people, np.array(spares, int)
        candidates = rng.choice(len(people), len(spares), replace=False, p=people.activity / len(people))
        slot, owner = np.divmod(rng.choice(MOST_SPARES * len(spares), len(spares), replace=False), max(len(spares), 1))
        accounts = np.arange(spares.stop)
        self.owner = accounts.copy()
        self.owner[self.spares] = candidates[owner]
        self.choices = np.tile(accounts, (MOST_SPARES, 1))
        self.choices[slot, candidates[owner]] = self.spares
        self.opened = history.days * rng.uniform(-1, 0.6, len(accounts))
        self.use = rng.uniform(0.3, 0.9, len(accounts))

    def account(self, rng: np.random.Generator, person: np.ndarray, day: np.ndarray) -> np.ndarray:
        """The account that each person uses for a payment on that day."""
        spare = self.choices[rng.integers(MOST_SPARES, size=len(person)), person]
        return np.where((day >= self.opened[spare]) & (rng.random(len(person)) < self.use[spare]), spare, person)

    def spread(self, rng: np.random.Generator, table: pl.DataFrame, *ends: str) -> pl.DataFrame:
        """The payments with the people at these ends replaced by one of their accounts."""
        day = table["day"].to_numpy()
        return table.with_columns(
            pl.Series(end, self.account(rng, table[end].to_numpy(), day), pl.Int32) for end in ends
        )

    def top_ups(self, rng: np.random.Generator, history: History, budget: float) -> pl.DataFrame:
        """Transfers from main accounts to spares. Half of the spares never get one."""
        spare = rng.choice(self.spares[::2], int(budget) if len(self.spares) else 0)
        owner, day = self.owner[spare], history.in_rhythm(rng.uniform(0, history.days, len(spare)))
        amount = (150 * rng.lognormal(0, 0.7, len(spare))).round(-1) + 10
        possible = (day >= self.opened[spare]) & self.people.is_client(owner, day)
        return payments(day, owner, spare, amount, "personal").filter(possible)

    def logins(self, rng: np.random.Generator, history: History, paid: pl.DataFrame) -> pl.DataFrame:
        """`day, src, dst` rows from account to device, some hours before a quarter of the given payments."""
        paid = paid.filter(rng.random(len(paid)) < 0.25)
        account = paid["src"].to_numpy()
        day = np.abs(paid["day"].to_numpy() - rng.exponential(0.05, len(paid))) % history.days
        person, accounts = self.owner[account], len(self.owner)
        # Some owners keep a separate phone for a spare account, and some phones are replaced.
        holder = np.where(rng.random(accounts) < 0.25, np.arange(accounts), self.owner)[account]
        replaced = day > rng.uniform(0, max(1000, history.days), accounts)[holder]
        devices = {
            "phone": holder + accounts * replaced,
            "laptop": person + 2 * accounts,
            "household": self.people.households.of[person] + 3 * accounts,
            "public": self.people.town[person] + 4 * accounts,
        }
        kind = rng.choice(len(devices), len(paid), p=[DEVICE_SHARES[name] for name in devices])
        return pl.DataFrame({"day": day, "src": account, "dst": np.choose(kind, list(devices.values()))})

    @property
    def devices(self) -> int:
        return 5 * len(self.owner)

    def truth(self) -> pl.DataFrame:
        """`node, owner` for every account of those who have several. `owner` is the main account."""
        node = np.union1d(self.spares, self.owner[self.spares])
        return pl.DataFrame({"node": node, "owner": self.owner[node]}).sort("owner", "node")
