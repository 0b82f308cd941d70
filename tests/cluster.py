"""Drives a deployment as a user would: through the command line, and kafka-python for reading and writing."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import closing, suppress
from pathlib import Path
from urllib.error import HTTPError
from urllib.request import urlopen

from kafka import KafkaAdminClient, KafkaConsumer, KafkaProducer, TopicPartition
from prometheus_client.parser import text_string_to_metric_families

from linkstream.encoders.model import Model
from linkstream.schemas.settings import load_settings
from linkstream.streams.broker import free_port
from tests.histories import write_files

LINKSTREAM = [str(Path(sys.executable).with_name("linkstream"))]


def eventually(check, seconds=300, pause=0.2):
    """The first true result of `check`."""
    deadline = time.monotonic() + seconds
    while not (result := check()):
        assert time.monotonic() < deadline, f"still false after {seconds} s"
        time.sleep(pause)
    return result


class Worker(subprocess.Popen):
    def __init__(self, command, folder, variables):
        self.address = f"127.0.0.1:{free_port()}"
        self.log = folder / f"worker-{self.address[10:]}.log"
        environment = os.environ | {"LINKSTREAM_METRICS__ADDRESS": self.address} | variables
        environment.pop("PROMETHEUS_MULTIPROC_DIR", None)  # Feast sets it on import, in whichever test ran before
        with self.log.open("w") as sink:
            super().__init__(command, cwd=folder, env=environment, stdout=sink, stderr=sink, start_new_session=True)

    def get(self, path):
        """The status and body of a page, or (None, "") while nothing listens."""
        try:
            with urlopen(f"http://{self.address}{path}", timeout=30) as page:
                return page.status, page.read().decode()
        except HTTPError as error:
            return error.code, error.read().decode()
        except OSError:
            return None, ""

    def metric(self, name, **labels):
        samples = (s for family in text_string_to_metric_families(self.get("/metrics")[1]) for s in family.samples)
        return sum(s.value for s in samples if s.name == f"linkstream_{name}" and labels.items() <= s.labels.items())

    def ready(self):
        eventually(lambda: self.poll() is not None or self.get("/readyz")[0] == 200)
        assert self.poll() is None, self.log.read_text()
        return self

    def stop(self):
        """The exit status after SIGTERM."""
        self.terminate()
        return self.wait(120)

    def signal_all(self, number=signal.SIGKILL):
        with suppress(ProcessLookupError):
            os.killpg(self.pid, number)
        if number == signal.SIGKILL:
            self.wait()


class Cluster:
    def __init__(self, brokers, folder, name, model):
        self.brokers, self.folder, self.name, self.workers = brokers, folder, name, []
        self.use(model)
        self.configure()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for worker in self.workers:
            worker.signal_all()
            print(worker.log.read_text())
        with closing(self.admin()) as admin:
            if own := [topic for topic in admin.list_topics() if topic.startswith(self.name)]:
                admin.delete_topics(own)

    def stop(self):
        while self.workers:
            self.workers.pop().signal_all()

    def use(self, model):
        model.save(self.folder / "model")

    @property
    def model(self):
        return Model.load(self.folder / "model")

    def configure(self, **settings):
        """Write linkstream.toml. `kafka__patience="5s"` sets a nested key."""
        defaults = {"name": self.name, "shards": 3, "kafka__brokers": self.brokers}
        topics = {f"relations__{relation}__topic": f"{self.name}.{relation}" for relation in ("transfer", "card")}
        entries = (defaults | topics | settings).items()
        lines = [f"{key.replace('__', '.')} = {json.dumps(value)}\n" for key, value in entries]
        (self.folder / "linkstream.toml").write_text("".join(lines))
        self.settings = load_settings(self.folder / "linkstream.toml")

    def command(self, *words, check=True):
        done = subprocess.run([*LINKSTREAM, *map(str, words)], cwd=self.folder, capture_output=True, text=True)
        assert not (check and done.returncode), done.stdout + done.stderr
        return done

    def start(self, role="all", program=LINKSTREAM, **variables):
        self.workers.append(Worker([*program, "run", "-m", "model", "--role", role], self.folder, variables))
        return self.workers[-1]

    def files(self, events):
        return write_files(events, self.folder)

    def publish(self, events):
        self.command("publish", *self.files(events))

    def send(self, suffix, values, partition=None, key=b"key", **options):
        with closing(KafkaProducer(bootstrap_servers=self.brokers, **options)) as producer:
            encoded = (json.dumps(value).encode() if isinstance(value, dict) else value for value in values)
            sent = [producer.send(f"{self.name}.{suffix}", value, key, partition=partition) for value in encoded]
            return [future.get(30).offset for future in sent]

    def admin(self):
        return KafkaAdminClient(bootstrap_servers=self.brokers)

    def create(self, suffix, partitions, **configs):
        with closing(self.admin()) as admin:
            plan = {"num_partitions": partitions, "replication_factor": 1, "configs": configs}
            admin.create_topics({f"{self.name}.{suffix}": plan}, wait_for_metadata=True)

    def delete(self, suffix):
        with closing(self.admin()) as admin:
            admin.delete_topics([f"{self.name}.{suffix}"])

    def read(self, suffix):
        """Every committed record that the topic holds now."""
        topic = f"{self.name}.{suffix}"
        options = {"isolation_level": "read_committed", "max_poll_records": 100_000, "fetch_max_wait_ms": 20}
        with closing(KafkaConsumer(bootstrap_servers=self.brokers, **options)) as consumer:
            partitions = [TopicPartition(topic, number) for number in consumer.partitions_for_topic(topic) or ()]
            if not partitions:
                return []
            consumer.assign(partitions)
            consumer.seek_to_beginning()
            ends, records = consumer.end_offsets(partitions), []
            while any(consumer.position(partition) < end for partition, end in ends.items()):
                records += [record for batch in consumer.poll(50).values() for record in batch]
        return records

    def values(self, suffix, at_least=0):
        """The topic's decoded records, once there are enough."""
        found = eventually(lambda: len(records := self.read(suffix)) >= at_least and [records], pause=0.5)[0]
        return [json.loads(record.value) for record in found if record.value]

    def wait_for_refresh(self, worker, events):
        """Until `worker` has published the last boundary that `events` reach, which is returned."""
        boundary = events["ts"].max() // self.settings.refresh.every * self.settings.refresh.every
        eventually(
            lambda: worker.poll() is not None or worker.metric("refresh_boundary_seconds") * 1000 >= boundary, 600
        )
        assert worker.poll() is None, worker.log.read_text()
        return boundary
