"""The one thread on which a worker routes and updates, so that no answer from Kafka waits behind a batch."""

import asyncio
from collections.abc import AsyncIterator, Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import asynccontextmanager
from typing import TypeVar

import torch

from linkstream.schemas.times import clock

BEAT_MS = 75  # between route's commits, and between reports. An event waits up to two beats beyond `lateness`
Result = TypeVar("Result")


class EngineThread:
    def __init__(self) -> None:
        # Batches are too small to gain from more of torch's threads, and waiting ones spin.
        self._thread = ThreadPoolExecutor(1, "engine", initializer=torch.set_num_threads, initargs=(1,))
        self._turn, self._waited = asyncio.Lock(), 0

    @asynccontextmanager
    async def turn(self) -> AsyncIterator[None]:
        """Shards take their input only once it is their turn, so that it is fresh."""
        asked = clock()
        async with self._turn:
            self._waited = clock() - asked
            yield

    async def run(self, work: Callable[..., Result], *arguments: object) -> Result:
        return await asyncio.wrap_future(self._thread.submit(work, *arguments))

    async def pause(self, began: int) -> None:
        """Wait out a beat that began at this clock time. Feeding busy shards more often would only slow them."""
        await asyncio.sleep((began + min(max(self._waited // 2, BEAT_MS), 4 * BEAT_MS) - clock()) / 1000)

    async def finish(self, work: Callable[[], None]) -> None:
        """Run `work` after all that has begun. A cancellation waits for it."""
        done = self._thread.submit(work)
        try:
            await asyncio.shield(asyncio.wrap_future(done))
        finally:
            done.result()
