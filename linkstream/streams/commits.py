"""What one release of a shard's events sends to Kafka. All of it is computed in memory, and dropped if that fails."""

from typing import NamedTuple

import msgspec
import polars as pl

from linkstream.engine.ordering import Cursor, Release
from linkstream.engine.shard import Step, Totals
from linkstream.schemas.columns import Entries
from linkstream.schemas.records import EDGE_PROBABILITIES, as_json
from linkstream.schemas.times import clock
from linkstream.streams import dead_letters, metrics
from linkstream.streams.dead_letters import DeadLetter
from linkstream.streams.deployment import Deployment
from linkstream.streams.topics import CHANGELOG, LATE_EVENTS
from linkstream.streams.writer import Parcel, by_key

CHECKPOINT = b"\x00checkpoint"


class Checkpoint(msgspec.Struct):
    """Held events are not stored. A new owner reads them again from the shuffle, between the two offsets."""

    oldest: int = 0
    read_to: int = 0
    cursor: Cursor = msgspec.field(default_factory=Cursor)
    totals: Totals = msgspec.field(default_factory=Totals)


class Commit(NamedTuple):
    release: Release
    checkpoint: Checkpoint
    parcels: list[Parcel]
    uncached: list[Entries]
    letters: list[DeadLetter]

    @classmethod
    def of(
        cls, deployment: Deployment, shard: int, release: Release, step: Step, checkpoint: Checkpoint, publish: bool
    ) -> "Commit":
        own, edges, letters = deployment.topics.own, deployment.topics.own[EDGE_PROBABILITIES], []
        step.add([(CHECKPOINT, msgspec.json.encode(checkpoint))])
        parcels = [Parcel(own[CHANGELOG](shard), *Entries.joined(step.changes))]
        if len(release.late):
            letters = dead_letters.too_late(deployment.settings, step.too_late, release.since)
            notes = as_json(pl.concat([step.late, step.too_late]).select("ts", "relation", "src", "dst"))
            parcels.append(dead_letters.parcel(deployment.topics, letters))
            parcels.append(Parcel(own[LATE_EVENTS](0), [None] * len(notes), notes))
        if len(step.records) and publish:
            values = deployment.encoder.encode(EDGE_PROBABILITIES, step.records)
            parcels += by_key(edges.name, edges.partitions, step.records["src"], values)
        return cls(release, checkpoint, parcels, step.uncached, letters)

    def measure(self, before: Totals) -> None:
        """Add to the metrics, once it is committed."""
        totals, due = self.checkpoint.totals, self.release.due
        late = totals.late - before.late
        metrics.EVENTS.labels("update", "on_time").inc(totals.events - before.events - late)
        metrics.EVENTS.labels("update", "late").inc(late)
        metrics.EVENTS.labels("update", "duplicate").inc(totals.duplicates - before.duplicates)
        dead_letters.count("update", self.letters)
        if len(due):
            metrics.LATENCY.labels("update").observe((clock() - due["read"].to_numpy().min()) / 1000)
