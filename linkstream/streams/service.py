"""`run` as processes: the first role in this one, and the refresh, if it is the second, in a child."""

import asyncio
import gc
import logging
import multiprocessing
import os
import signal
import sys
import threading
from collections.abc import Callable
from contextlib import ExitStack, suppress
from importlib import import_module
from itertools import chain
from multiprocessing.connection import Connection
from pathlib import Path
from typing import NoReturn

from prometheus_client import Metric

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.settings import Settings
from linkstream.streams import metrics
from linkstream.streams.logs import configure_logs
from linkstream.streams.monitoring import Merged, serve

log = logging.getLogger("linkstream")
CHILD_SECONDS = 5  # to answer a scrape, or to stop


class RefreshProcess:
    def __init__(self, settings: Settings, model: Path) -> None:
        context = multiprocessing.get_context("spawn")  # CUDA does not survive a fork
        self._pipe, far_end = context.Pipe()
        self._lock = threading.Lock()
        self.process = context.Process(target=_refresh_child, args=(settings, model, far_end))
        handler = signal.signal(signal.SIGINT, signal.SIG_IGN)  # it inherits this, and Ctrl-C reaches it only once
        self.process.start()
        signal.signal(signal.SIGINT, handler)
        far_end.close()

    def collect(self) -> list[Metric]:
        with self._lock, suppress(OSError, EOFError):
            while self._pipe.poll():  # the answer to a scrape that gave up
                self._pipe.recv()
            self._pipe.send(None)
            if self._pipe.poll(CHILD_SECONDS):
                return self._pipe.recv()
        return []

    def failure(self) -> LinkstreamError | None:
        """What to make of the process having ended."""
        self.process.join()
        status = self.process.exitcode
        return LinkstreamError(f"the refresh process ended with status {status}") if status else None

    def stop(self) -> None:
        self.process.terminate()
        self.process.join(CHILD_SECONDS)
        self.process.kill()


def run(settings: Settings, model: Path, roles: list[str]) -> NoReturn:
    def work() -> None:
        children: list[RefreshProcess] = []
        everything = Merged(lambda: chain(metrics.REGISTRY.collect(), *(child.collect() for child in children)))
        serve(settings.metrics.address, everything, roles)
        children += [RefreshProcess(settings, model) for _ in roles[1:]]
        try:
            _work(settings, model, roles[0], children)
        finally:
            for child in children:
                child.stop()

    _exit_after(settings, work)


def _refresh_child(settings: Settings, model: Path, pipe: Connection) -> None:
    def answer_scrapes() -> None:
        with suppress(OSError, EOFError):
            while True:
                pipe.recv()
                pipe.send(list(metrics.REGISTRY.collect()))
        os._exit(1)  # the parent was killed

    def work() -> None:
        import_module("linkstream.streams.refresh_role")  # on busy cores this would take a minute at low priority
        os.nice(10)  # where cores are short, edge records come first
        _work(settings, model, "refresh", [])

    threading.Thread(target=answer_scrapes, daemon=True).start()
    _exit_after(settings, work)


def _exit_after(settings: Settings, work: Callable[[], None]) -> NoReturn:
    """Faust's consumer thread and a chunk of a refresh cannot be interrupted, and neither holds anything unsaved."""
    configure_logs(settings)
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    status = 1
    try:
        with suppress(KeyboardInterrupt):
            work()
        status = 0
    except (LinkstreamError, OSError) as error:
        log.error("%s", error)
    except Exception:
        log.exception("stopped by an unexpected error")
    sys.stderr.flush()
    os._exit(status)


def _work(settings: Settings, folder: Path, name: str, children: list[RefreshProcess]) -> None:
    from linkstream.encoders.model import Model
    from linkstream.streams.clients import wait_for_kafka
    from linkstream.streams.deployment import join
    from linkstream.streams.worker import Worker

    model, loop = Model.load(folder), asyncio.new_event_loop()
    metrics.begin(name, model.fingerprint, settings.refresh.every)
    asyncio.set_event_loop(loop)
    wait_for_kafka(settings)
    deployment = loop.run_until_complete(join(settings, model))
    loop.run_until_complete(deployment.refuse_unfinished_load())
    with ExitStack() as stack:
        if name == "stream":
            from linkstream.streams.home import claimed_home
            from linkstream.streams.stream_role import StreamRole

            metrics.REGISTRY.register(deployment.model_metrics)
            worker = Worker(StreamRole(deployment, stack.enter_context(claimed_home(settings))), loop)
        else:
            from linkstream.streams.refresh_role import RefreshRole

            worker = Worker(RefreshRole(deployment, str(os.getpid())), loop)

        def stop() -> None:
            worker.stop()
            for child in children:
                child.process.terminate()

        for number in (signal.SIGTERM, signal.SIGINT):
            loop.add_signal_handler(number, stop)
        for child in children:
            loop.add_reader(child.process.sentinel, lambda ended: worker.stop(ended.failure()), child)
        gc.freeze()
        gc.set_threshold(200_000)  # a batch makes many objects, and hardly any cycles
        loop.run_until_complete(worker.run())
