"""The live pipeline with no broker: real shards on real RocksDB, and lists in place of topics."""

import msgspec
import numpy as np
import polars as pl

from linkstream.engine.follower import Follower
from linkstream.engine.ordering import Cursor, Ordering, Progress, Report
from linkstream.engine.packed_events import PackedEvents
from linkstream.engine.predictor import Predictor
from linkstream.engine.refresh import Graph
from linkstream.engine.routing import by_shard
from linkstream.engine.schedule import Schedule
from linkstream.engine.shard import Shard, Totals
from linkstream.engine.update import edge_records
from linkstream.offline.replay import Replay
from linkstream.schemas.columns import column
from linkstream.schemas.events import in_order
from linkstream.schemas.records import EDGE_RECORD
from linkstream.schemas.times import DAY, HOUR, SECOND
from linkstream.state.cache import Cache
from linkstream.state.store import Store
from linkstream.state.tracks import Tracks
from tests.models import random_model

SCHEDULE = Schedule(HOUR, 7 * DAY)
MODEL = random_model(window=10 * DAY, neighbours=2)
NOW = 2_000_000_000_000


def backfilled(events, model=MODEL):
    return pl.concat(Replay(model, in_order(events)).records())


def held(events, read=NOW, position=0):
    """Events as route hands them on."""
    return PackedEvents.of(events, read=read, position=position)


class Pipeline:
    def __init__(self, model, shards, folder, cache_bytes=1 << 30):
        self.model, self.cache_bytes, self.clock, self.newest = model, cache_bytes, NOW, Progress()
        self.stores = [Store(folder / str(shard)) for shard in range(shards)]
        self.shuffles, self.changelogs = ([[] for _ in self.stores] for _ in range(2))
        self.saved = [msgspec.json.encode((Cursor(), Totals()))] * shards
        self.records, self.too_late = EDGE_RECORD.to_frame(), []
        self.follower = Follower(Tracks(model.spec), shards, HOUR, HOUR)
        self.restart()

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for store in self.stores:
            store.close()

    def stored_keys(self):
        """Once the rows in memory have been saved."""
        for shard in self.shards:
            shard.cache.save(shard.cache.stamp)
        return [key for store in self.stores for key, _ in store.items(b"")]

    def restart(self):
        """Lose everything but the stores, the checkpoints, the shuffle and the changelogs, which are replayed."""
        for store, changelog in zip(self.stores, self.changelogs, strict=True):
            store.write(*changelog)
            changelog.clear()
        states = [msgspec.json.decode(saved, type=tuple[Cursor, Totals]) for saved in self.saved]
        self.orderings = [Ordering(cursor, SECOND, SCHEDULE, {"input"}) for cursor, _ in states]
        self.predictor = Predictor(self.model)
        self.shards = [
            Shard(self.predictor, Cache(self.model.spec, store, self.cache_bytes), totals, SCHEDULE, 7 * DAY)
            for store, (_, totals) in zip(self.stores, states, strict=True)
        ]
        for ordering, shuffle in zip(self.orderings, self.shuffles, strict=True):
            for events in shuffle:
                ordering.add_again(events)

    def send(self, events, then_silence=False):
        self.clock += 1
        for shard, share in by_shard(held(events, self.clock, self.clock), len(self.shards)):
            self.shuffles[shard].append(share)
            self.orderings[shard].held.add(share)
        self.newest = self.newest.merged(Progress(events["ts"].max(), self.clock, self.clock))
        if then_silence:
            self.clock += SECOND
            self.newest = self.newest.merged(Progress(drained=self.clock))
        applied = []
        for index, (ordering, shard) in enumerate(zip(self.orderings, self.shards, strict=True)):
            ordering.hear(Report({"input": 1}, {"input/0": self.newest}))
            if release := ordering.release():
                step = shard.step(release)
                self.stores[index].write(*step.uncached)
                shard.cache.evict()
                self.changelogs[index] += step.changes
                for keys, values in (map(column, entries) for entries in step.changes):
                    self.follower.add(index, keys, values, np.full(len(keys), NOW))
                applied += step.applied
                self.too_late += step.too_late.filter(step.too_late["sends"]).frame("id").to_dicts()
            self.saved[index] = msgspec.json.encode((ordering.cursor, shard.totals))
        self.predictor.answer()
        self.records = pl.concat([self.records, edge_records(self.model, applied)])

    def last_refresh(self):
        self.follower.target = SCHEDULE.boundary(self.newest.newest)
        shared = self.follower.advance(NOW)
        return Graph(self.model, self.follower.tracks, "cpu").as_of(shared.boundary)
