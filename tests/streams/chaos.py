"""Faults to inflict on a running deployment while its input keeps coming."""

import asyncio
import random
import shutil
import signal
import sys
import time
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from linkstream.streams import broker
from linkstream.streams.publish import publish
from linkstream.streams.worker import SESSION_MS
from tests.cluster import Cluster, eventually
from tests.streams.crashing import STEPS

CRASHING = [sys.executable, str(Path(__file__).with_name("crashing.py"))]


class Chaos(ExitStack):
    """It has a broker of its own, to kill."""

    def __init__(self, folder, model, events, faults, seed):
        super().__init__()
        self.random, self.port, self.folder = random.Random(seed), broker.free_port(), folder
        self.chunks = events.iter_slices(len(events) // (2 * faults + 1) + 1)
        self.kafka = self.enter_context(ExitStack())
        self.start_broker()
        self.cluster = self.enter_context(Cluster(f"127.0.0.1:{self.port}", folder, "chaos", model))
        self.cluster.configure(cache_mb=max(len(events) // 20_000, 2))  # some rows are evicted, and some stay unsaved
        self.streams, self.refresher = [self.cluster.start("stream")], self.cluster.start("refresh")

    def start_broker(self):
        self.kafka.enter_context(broker.running(self.port, self.folder / "kafka"))

    def feed(self):
        if (chunk := next(self.chunks, None)) is not None:
            asyncio.run(publish(self.cluster.settings, ["card", "transfer"], chunk.iter_slices(len(chunk) // 3 + 1)))
        return chunk is not None

    def faults(self):
        crashes = {f"kill -9 in update {step}": partial(self.crash, "update", step) for step in STEPS}
        crashes |= {f"kill -9 in route {step}": partial(self.crash, "route", step) for step in STEPS[1:4]}
        crashes |= {f"kill -9 in refresh {step}": partial(self.crash, "refresh", step) for step in STEPS[1:4]}
        others = [
            self.kill,
            self.terminate,
            self.pause,
            self.scale,
            self.lose_disk,
            self.corrupt_disk,
            self.restart_broker,
            self.kill_in_a_backlog,
        ]
        return crashes | {fault.__name__: fault for fault in [*others, self.fail_over_refresh]}

    def inflict(self, name):
        for worker in (*self.streams, self.refresher):
            worker.ready()
        self.feed()
        time.sleep(self.random.uniform(0, 1.5))
        print(time.strftime("%X"), name, flush=True)
        self.faults()[name]()

    def stop_streams(self):
        while self.streams:
            self.streams.pop().signal_all()

    def crash(self, stage, step):
        self.refresher.signal_all() if stage == "refresh" else self.stop_streams()
        role = "refresh" if stage == "refresh" else "stream"
        doomed = self.cluster.start(role, CRASHING, CRASH_AT=f"{stage}:{step}:{1 if stage == 'refresh' else 2}")
        self.feed()
        assert doomed.wait(300) == -signal.SIGKILL, doomed.log.read_text()
        if stage == "refresh":
            self.refresher = self.cluster.start(role)
            return
        if self.random.random() < 0.5:  # the restore then meets an open or just finished transaction
            shutil.rmtree(self.folder / "linkstream-state")
        self.streams = [self.cluster.start(role)]

    def kill(self):
        self.streams.pop(self.random.randrange(len(self.streams))).signal_all()
        self.streams.append(self.cluster.start("stream"))

    def terminate(self):
        worker = self.streams.pop(0)
        assert worker.stop() == 0
        self.streams.append(self.cluster.start("stream"))

    def pause(self):
        """A worker sleeps while its shards move on, then wakes, and gets them back on its stale disk."""
        self.streams[0].signal_all(signal.SIGSTOP)
        other = self.cluster.start("stream")
        time.sleep(SESSION_MS / 1000)
        other.ready()
        self.feed()
        eventually(lambda: other.metric("events_total", stage="update"))
        self.streams[0].signal_all(signal.SIGCONT)
        time.sleep(2)
        other.terminate()

    def scale(self):
        """From one worker to three, or from three to one."""
        if len(self.streams) == 1:
            self.streams += [self.cluster.start("stream"), self.cluster.start("stream")]
        else:
            self.streams.pop().terminate()
            self.streams.pop().signal_all()
        self.feed()

    def lose_disk(self):
        self.stop_streams()
        shutil.rmtree(self.folder / "linkstream-state")
        self.streams = [self.cluster.start("stream")]

    def corrupt_disk(self):
        for worker in self.streams:
            worker.stop()  # which flushes, so that there are table files to damage
        for path in self.folder.glob(
            f"linkstream-state/**/{self.random.choice(['*.sst', 'MANIFEST*', 'CURRENT', 'OPTIONS*'])}"
        ):
            data = bytearray(path.read_bytes())
            data[len(data) // 4 : len(data) // 2] = self.random.randbytes(len(data) // 2 - len(data) // 4)
            path.write_bytes(data)
        self.streams = [self.cluster.start("stream")]

    def kill_in_a_backlog(self):
        """Its releases are cut short, as those of a large one are."""
        self.stop_streams()
        self.feed()
        doomed = self.cluster.start("stream", CRASHING, CRASH_AT="update:after committing:8")
        assert doomed.wait(300) == -signal.SIGKILL, doomed.log.read_text()
        self.streams = [self.cluster.start("stream")]

    def restart_broker(self):
        self.kafka.close()
        self.start_broker()

    def fail_over_refresh(self):
        """A second refresher has nothing to do until the first dies."""
        spare = self.cluster.start("refresh").ready()
        self.refresher.signal_all()
        self.refresher = spare
