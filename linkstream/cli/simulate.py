from pathlib import Path
from typing import Annotated

import typer

from linkstream.cli.options import Config, Seed, output


def simulate(
    folder: Annotated[Path, output("DIR", "Where to write the Parquet files.")],
    events: Annotated[int, typer.Option(help="Transfers and card payments together.")] = 200_000,
    accounts: Annotated[int, typer.Option(help="Accounts of people and firms. Merchants come on top.")] = 2_000,
    days: Annotated[int, typer.Option(help="Length of the history, which ends on 2026-01-01.")] = 365,
    seed: Seed = 0,
    config: Config = None,
) -> None:
    """Simulate a bank, and write its events with the truth about what was planted."""
    from linkstream.offline import simulator

    bank = simulator.simulate(events, accounts, days, seed)
    bank.write(folder)
    print(
        f"Wrote {len(bank.events['transfer']):,} transfers and {len(bank.events['card']):,} card payments to {folder}"
    )
