"""One `name` on one cluster, and the check that a worker belongs to it."""

from dataclasses import dataclass
from functools import cached_property

import msgspec

from linkstream.encoders.model import Model
from linkstream.engine.attributes import check_declared
from linkstream.engine.schedule import Schedule
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.output import RecordEncoder
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import format_duration
from linkstream.streams.checkpoints import LOAD, STAMP, STAMPS, Load, Stamp, saved
from linkstream.streams.forgetting import inherited
from linkstream.streams.model_metrics import ModelMetrics
from linkstream.streams.reading import bounds
from linkstream.streams.topics import CHANGELOG, CHECKPOINTS, FORGETS, SHUFFLE, Topics, ensure_topics
from linkstream.streams.writer import Parcel, Writer

STATE_FORMAT = 1
UPGRADE = "Go back to it, or build a deployment under a new `name` (see Changing the model in docs/operations.md)"


@dataclass(frozen=True)
class Deployment:
    settings: Settings
    model: Model
    topics: Topics
    encoder: RecordEncoder

    @property
    def schedule(self) -> Schedule:
        return Schedule.of(self.settings)

    @cached_property
    def model_metrics(self) -> ModelMetrics:
        return ModelMetrics(self.model)

    def writer(self, task: str) -> Writer:
        return Writer(self.settings, f"{self.settings.name}.{task}")

    async def saved[Saved](self, partition: int, key: bytes, kind: type[Saved]) -> Saved | None:
        return await saved(self.settings, self.topics.own[CHECKPOINTS], partition, key, kind)

    async def refuse_unfinished_load(self) -> None:
        if (load := await self.saved(STAMPS, LOAD, Load)) and not load.is_finished:
            raise LinkstreamError(
                f"a history is only partly loaded into {self.settings.name!r}. Let `backfill --load` finish, "
                "or run it again with the same files"
            )

    def saving(self, partition: int, key: bytes, checkpoint: object) -> Parcel:
        return Parcel(self.topics.own[CHECKPOINTS](partition), [key], [msgspec.json.encode(checkpoint)])


async def join(settings: Settings, model: Model) -> Deployment:
    """Create what is missing, and refuse a model or settings that the existing state was not built with."""
    declared = settings.attributes
    check_declared(model.spec, declared.numbers, declared.categories + declared.tokens)
    encoder = RecordEncoder(settings, bool(model.spec.scored))
    deployment = Deployment(settings, model, ensure_topics(settings, model.spec.inputs), encoder)
    own = deployment.topics.own
    ids = {own[suffix].name: own[suffix].id for suffix in (SHUFFLE, CHANGELOG, FORGETS)}
    inputs = [topic.name for topic in deployment.topics.inputs.values()]
    ours = Stamp(STATE_FORMAT, model.fingerprint, settings.refresh.every, ids, inputs)
    used = any(offsets.stop for offsets in (await bounds(settings, own[SHUFFLE].all + own[CHANGELOG].all)).values())
    if (found := await deployment.saved(STAMPS, STAMP, Stamp)) is None:
        if used:
            raise LinkstreamError(_lost(own[CHECKPOINTS].name))
        async with Writer(settings, None) as writer:
            await writer.commit([await inherited(settings, own[FORGETS])])
            await writer.commit([deployment.saving(STAMPS, STAMP, ours)])
        found = await deployment.saved(STAMPS, STAMP, Stamp) or ours
    _compare(settings.name, found, ours)
    return deployment


def _compare(name: str, found: Stamp, ours: Stamp) -> None:
    for what, before, now in (
        ("state format", found.format, ours.format),
        ("model", found.model, ours.model),
        ("refresh.every", format_duration(found.every), format_duration(ours.every)),
    ):
        if before != now:
            raise LinkstreamError(f"the state of {name!r} was built with {what} {before}, not {now}. {UPGRADE}")
    for topic, topic_id in found.topic_ids.items():
        if ours.topic_ids[topic] != topic_id:
            raise LinkstreamError(_lost(topic))


def _lost(topic: str) -> str:
    return (
        f"{topic} was deleted while the deployment's other topics remain, so going on would lose or repeat events. "
        f"To build its state again, first delete all of them except the one that ends in .{FORGETS}"
    )
