import os
import subprocess

import pytest

from tests.cluster import LINKSTREAM


def demo(tmp_path, **variables):
    environment = os.environ | {"TMPDIR": str(tmp_path), "LINKSTREAM_KAFKA__BROKERS": "127.0.0.1:1"} | variables
    command = [*LINKSTREAM, "demo", "--events", "10000"]
    printed = subprocess.run(
        command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True, check=True
    ).stdout
    assert "Done: 10,000 edge records for 10,000 events." in printed
    assert not [path for path in tmp_path.iterdir() if path.name.startswith(("linkstream", "tmp"))]
    return printed


@pytest.mark.usefixtures("broker")
def test_the_demo_streams_through_a_kafka_of_its_own_and_cleans_up(tmp_path):
    assert "Starting Apache Kafka" in demo(tmp_path)


def test_without_java_the_demo_says_so_and_runs_in_process(tmp_path):
    assert "Kafka needs Java 25 or later, which is missing" in demo(tmp_path, PATH="")
