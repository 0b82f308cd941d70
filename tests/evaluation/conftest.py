import polars as pl
import pytest

from linkstream.evaluation.views import View
from linkstream.offline.simulator import simulate
from linkstream.schemas.events import in_order
from linkstream.schemas.files import frame_events
from linkstream.schemas.settings import Settings


@pytest.fixture(scope="package")
def bank():
    return simulate(events=4_000, accounts=120, days=120, seed=1).events


@pytest.fixture(scope="package")
def events(bank):
    return in_order(pl.concat(frame_events(frame, name, Settings()) for name, frame in bank.items()))


@pytest.fixture(scope="package")
def whole(events):
    return View.of(events, Settings())
