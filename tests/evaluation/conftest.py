import pytest

from linkstream.evaluation.views import View
from linkstream.offline.simulator import simulate
from linkstream.schemas.settings import Settings
from tests.histories import as_events


@pytest.fixture(scope="package")
def bank():
    return simulate(events=4_000, accounts=120, days=120, seed=1).events


@pytest.fixture(scope="package")
def events(bank):
    return as_events(bank)


@pytest.fixture(scope="package")
def whole(events):
    return View.of(events, Settings())
