"""A small simulated bank, and a model trained on its first nine months."""

from functools import cache

import polars as pl

from linkstream.schemas.events import EVENT, in_order
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import DAY, parse_time
from linkstream.training.train import read_history, train
from tests.histories import simulated

HORIZON, CUTOFF, START = 30 * DAY, parse_time("2025-10-01"), parse_time("2025-01-01")


@cache
def bank_events():
    return simulated(8_000, 200, 365, seed=1)


@cache
def bank_model():
    return train(bank_events(), Settings(), HORIZON, CUTOFF, seed=0)


@cache
def bank_history():
    """All twelve months."""
    return read_history(bank_events(), Settings(), HORIZON, None)


def events_of(*rows):
    """Events from rows of day, relation, src and dst."""
    full = [(START + int(day * DAY), relation, None, src, dst, 1.0, None) for day, relation, src, dst in rows]
    return in_order(pl.DataFrame(full, schema=EVENT, orient="row"))
