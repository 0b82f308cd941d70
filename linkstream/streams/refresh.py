"""The refresh stage: one task follows the changelog, and publishes the nodes that are due at each boundary."""

import asyncio
from contextlib import AsyncExitStack

import numpy as np
import polars as pl
import torch
from aiokafka import TopicPartition

from linkstream.engine.follower import Follower
from linkstream.engine.refresh import Graph, Refresh, choose_device
from linkstream.schemas.records import LINK_SCORES, NODE_EMBEDDINGS
from linkstream.schemas.times import clock
from linkstream.state.tracks import Tracks
from linkstream.streams import metrics
from linkstream.streams.batches import Batch, Positions
from linkstream.streams.board import Board, RefreshNote
from linkstream.streams.checkpoints import REFRESH, REFRESH_CHECKPOINTS, RefreshCheckpoint
from linkstream.streams.deployment import Deployment
from linkstream.streams.reading import bounds
from linkstream.streams.task import Task
from linkstream.streams.topics import CHANGELOG, LARGE_MESSAGE
from linkstream.streams.writer import Parcel, by_key

NODES_PER_COMMIT = 4096
LONGEST_SKIP_MS = 60_000  # of the clock: after this a refresh is published even if the shards are further on


class RefreshTask(Task):
    stage = "refresh"
    fetch_bytes = LARGE_MESSAGE

    def __init__(self, deployment: Deployment, board: Board, owner: str) -> None:
        super().__init__(deployment, deployment.topics.own[CHANGELOG].all)
        self._board, self._owner = board, owner
        self._device = choose_device(deployment.settings.refresh.device)

    async def open(self, resources: AsyncExitStack) -> Positions:
        deployment, settings = self._deployment, self._deployment.settings
        self._writer = await resources.enter_async_context(deployment.writer(self.stage))
        self._saved = await deployment.saved(REFRESH_CHECKPOINTS, REFRESH, RefreshCheckpoint) or RefreshCheckpoint()
        self._graph = Graph(deployment.model, Tracks(deployment.model.spec), self._device)
        target = max(self._saved.whole + settings.refresh.every, self._saved.begun)
        self._follower = Follower(self._graph.tracks, settings.shards, settings.refresh.every, target)
        self._published_at = clock()
        return {tp: offsets.start for tp, offsets in (await bounds(settings, self.partitions)).items()}

    def wants(self, partition: TopicPartition) -> bool:
        return self._board.is_current and self._follower.wants(partition.partition)

    async def handle(self, batches: list[Batch]) -> None:
        settings, follower = self._deployment.settings, self._follower
        for batch in batches:
            records = batch.records
            follower.add(batch.partition.partition, records["key"], records["value"], records["timestamp"].to_numpy())
            metrics.LAG.labels(*batch.partition).set(batch.end - batch.position)
        while self.is_open and (shared := follower.advance(clock() - settings.kafka.compaction_lag * 9 // 10)):
            if not self._can_skip(shared.boundary):
                self._graph.tracks.forgot_at = shared.forgot_at
                with metrics.REFRESH_SECONDS.labels(self._device).time():
                    await self._publish(shared.boundary)
            follower.target = shared.boundary + settings.refresh.every

    def note(self) -> RefreshNote:
        metrics.REFRESH_BOUNDARY.labels(self.stage).set(self._saved.whole / 1000)
        if self._device != "cpu":
            metrics.DEVICE_BYTES.labels(self._device).set(torch.cuda.max_memory_allocated(self._device))
        return RefreshNote(self._owner, clock(), self._saved.whole)

    def _can_skip(self, boundary: int) -> bool:
        """Whether some shard has committed a later boundary, which all the others will then reach too."""
        newest = self._deployment.schedule.boundary(max((note.time for note in self._board.shards.values()), default=0))
        return newest > boundary and clock() - self._published_at < LONGEST_SKIP_MS

    async def _publish(self, boundary: int) -> None:
        """Chunks are computed in a thread, so that the worker can still answer Kafka and signals."""
        refresh, due = await asyncio.to_thread(self._begin, boundary)
        for start in range(0, max(len(due), 1), NODES_PER_COMMIT):
            nodes = due[start : start + NODES_PER_COMMIT]
            parcels = await asyncio.to_thread(self._parcels, refresh, nodes) if len(nodes) else []
            if not self.is_open:
                return
            saved = RefreshCheckpoint(boundary)
            if start + NODES_PER_COMMIT < len(due):
                saved = RefreshCheckpoint(self._saved.whole, boundary, refresh.snapshot.nodes.keys(nodes)[-1])
            await self.commit(self._writer, [*parcels, self._deployment.saving(REFRESH_CHECKPOINTS, REFRESH, saved)])
            self._saved, live = saved, refresh.snapshot.live[nodes].sum()
            metrics.REFRESHED_NODES.labels("published").inc(live)
            metrics.REFRESHED_NODES.labels("tombstoned").inc(len(nodes) - live)
        await asyncio.to_thread(self._graph.tracks.prune, boundary)
        self._published_at = clock()

    def _begin(self, boundary: int) -> tuple[Refresh, np.ndarray]:
        """The due nodes come in the order of their keys, so that a successor can go on after the last one."""
        refresh = self._graph.as_of(boundary)
        done = self._saved.after_key if self._saved.begun == boundary else b""
        due = refresh.due(self._deployment.schedule, self._saved.whole)
        keyed = pl.DataFrame({"node": due, "key": refresh.snapshot.nodes.keys(due)})
        return refresh, keyed.filter(pl.col("key") > pl.lit(done)).sort("key")["node"].to_numpy(writable=True)

    def _parcels(self, refresh: Refresh, nodes: np.ndarray) -> list[Parcel]:
        is_live = refresh.snapshot.live[nodes]
        live, gone = nodes[is_live], nodes[~is_live]
        keys = refresh.snapshot.nodes.keys(np.r_[live, gone])
        parcels: list[Parcel] = []
        for suffix in (NODE_EMBEDDINGS, LINK_SCORES):
            topic = self._deployment.topics.own[suffix]
            values = self._deployment.encoder.encode(suffix, refresh.records(suffix, live))
            parcels += by_key(topic.name, topic.partitions, keys, values.extend_constant(None, len(gone)))
        return parcels
