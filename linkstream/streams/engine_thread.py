"""The one thread on which a worker routes and updates, so that no answer from Kafka waits behind a batch."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch

from linkstream.streams.batches import Positions


class EngineThread:
    def __init__(self) -> None:
        # Batches are too small to gain from more of torch's threads, and waiting ones spin.
        self._thread = ThreadPoolExecutor(1, "engine", initializer=torch.set_num_threads, initargs=(1,))
        self.routed_to: Positions = {}  # the offset after route's last commit, in each partition that it wrote to

    def run[Result](self, work: Callable[..., Result], *arguments: object) -> asyncio.Future[Result]:
        """It begins after the work that was asked for earlier, whether or not it is awaited."""
        return asyncio.wrap_future(self._thread.submit(work, *arguments))

    async def finish(self, work: Callable[[], None]) -> None:
        """Run `work` after all that has begun. A cancellation waits for it."""
        done = self._thread.submit(work)
        try:
            await asyncio.shield(asyncio.wrap_future(done))
        finally:
            done.result()
