"""What the releases of a worker's shards send to Kafka. All is computed in memory, and dropped if that fails."""

from typing import NamedTuple

import msgspec

from linkstream.engine.ordering import Cursor, Release
from linkstream.engine.packed_events import PackedEvents
from linkstream.engine.shard import Step, Totals
from linkstream.engine.update import edge_records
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
    """One shard's part of a transaction."""

    shard: int
    release: Release
    step: Step
    checkpoint: Checkpoint

    def measure(self, before: Totals) -> None:
        """Add to the metrics, once it is committed."""
        totals, due = self.checkpoint.totals, self.release.due
        late = totals.late - before.late
        metrics.EVENTS.labels("update", "on_time").inc(totals.events - before.events - late)
        metrics.EVENTS.labels("update", "late").inc(late)
        metrics.EVENTS.labels("update", "duplicate").inc(totals.duplicates - before.duplicates)
        if len(due):
            metrics.LATENCY.labels("update").observe((clock() - due["read"].min()) / 1000)


class Transaction(NamedTuple):
    commits: list[Commit]
    parcels: list[Parcel]
    letters: list[DeadLetter]

    @classmethod
    def of(cls, deployment: Deployment, commits: list[Commit], publish: bool) -> Transaction:
        own, edges, letters = deployment.topics.own, deployment.topics.own[EDGE_PROBABILITIES], []
        parcels = [Parcel(own[CHANGELOG](each.shard), *entries) for each in commits for entries in each.step.changes]
        if late := [each for each in commits if len(each.release.late)]:
            for each in late:
                letters += dead_letters.too_late(deployment.settings, each.step.too_late, each.release.since)
            events = PackedEvents.joined([part for each in late for part in (each.step.late, each.step.too_late)])
            notes = as_json(events.frame("ts", "relation", "src", "dst"))
            parcels.append(dead_letters.parcel(deployment.topics, letters))
            parcels.append(Parcel(own[LATE_EVENTS](0), [None] * len(notes), notes))
        applied = [part for each in commits for part in each.step.applied]
        if publish and len(records := edge_records(deployment.model, applied)):
            values = deployment.encoder.encode(EDGE_PROBABILITIES, records)
            parcels += by_key(edges.name, edges.partitions, records["src"], values)
        return cls(commits, parcels, letters)
