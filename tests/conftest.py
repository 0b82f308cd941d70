import os
from pathlib import Path
from uuid import uuid4

import pytest
import torch
from hypothesis import HealthCheck, settings

from linkstream.streams import broker as kafka
from tests.cluster import Cluster
from tests.models import random_model

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")
torch.set_num_threads(1)
for name in [name for name in os.environ if name.upper().startswith("LINKSTREAM_")]:
    del os.environ[name]  # they may name a real cluster
SHARED_DATA = Path(__file__).parents[2] / "shared" / "data"


@pytest.fixture(scope="session")
def broker(tmp_path_factory):
    """The address of a real Apache Kafka: the one in TEST_BROKERS, or one started for this run."""
    if address := os.environ.get("TEST_BROKERS"):
        yield address
        return
    if (tool := kafka.missing_tool()) and not os.environ.get("CI"):
        pytest.skip(f"Apache Kafka needs {tool}")
    port = kafka.free_port()
    with kafka.running(port, tmp_path_factory.mktemp("kafka"), {"log.cleaner.backoff.ms": 500}):
        yield f"127.0.0.1:{port}"


@pytest.fixture
def cluster(broker, tmp_path):
    """A deployment with a name, topics and folder of its own, and a model with random weights."""
    with Cluster(broker, tmp_path, f"t{uuid4().hex[:8]}", random_model()) as deployment:
        yield deployment


@pytest.fixture
def shared_data():
    if not SHARED_DATA.exists():
        pytest.skip(f"the public data sets are not in {SHARED_DATA}")
    return SHARED_DATA
