"""The topics of one deployment: their names, their settings, and creating those that are missing."""

from dataclasses import dataclass, field
from typing import NamedTuple

from aiokafka import TopicPartition
from kafka import KafkaAdminClient
from kafka.admin import ConfigResource
from kafka.errors import TopicAlreadyExistsError, for_code

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import ATTRIBUTES
from linkstream.schemas.records import DEAD_LETTERS, EDGE_PROBABILITIES, LINK_SCORES, NODE_EMBEDDINGS
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import DAY, HOUR
from linkstream.streams.clients import administrator

SHUFFLE, CHANGELOG, CHECKPOINTS, PROGRESS = "shuffle", "changelog", "checkpoints", "progress"
FORGETS, LATE_EVENTS = "forget", "late-events"
LARGE_MESSAGE = 8 << 20
TOMBSTONE_RETENTION = DAY


@dataclass(frozen=True)
class Plan:
    partitions: int
    required: dict[str, object] = field(default_factory=dict)  # an existing topic that differs here is refused
    at_least: dict[str, int] = field(default_factory=dict)  # as is one with less
    preferred: dict[str, object] = field(default_factory=dict)
    is_fixed: bool = False  # whether an existing topic must have exactly these partitions


class Topic(NamedTuple):
    name: str
    partitions: int
    id: str  # changes when the topic is deleted and made again

    def __call__(self, partition: int) -> TopicPartition:
        return TopicPartition(self.name, partition)

    @property
    def all(self) -> list[TopicPartition]:
        return [TopicPartition(self.name, partition) for partition in range(self.partitions)]


@dataclass(frozen=True)
class Topics:
    own: dict[str, Topic]  # by suffix
    inputs: dict[str, Topic]  # by relation

    @property
    def routed(self) -> list[Topic]:
        """Every topic that route reads."""
        return [*self.inputs.values(), self.own[FORGETS]]


def _plans(settings: Settings) -> dict[str, Plan]:
    shards, lag = settings.shards, settings.kafka.compaction_lag
    compact: dict[str, object] = {"cleanup.policy": "compact"}
    kept: dict[str, object] = {"cleanup.policy": "delete", "retention.ms": -1, "retention.bytes": -1}
    appended: dict[str, object] = {"message.timestamp.type": "LogAppendTime"}
    cleaned: dict[str, object] = {"segment.ms": min(HOUR, lag), "max.compaction.lag.ms": max(DAY, 4 * lag)}
    small: dict[str, object] = {"segment.bytes": 1 << 20, "min.cleanable.dirty.ratio": 0.01}
    large = {"max.message.bytes": LARGE_MESSAGE}
    lagged = {"min.compaction.lag.ms": lag, "delete.retention.ms": TOMBSTONE_RETENTION}
    return {
        EDGE_PROBABILITIES: Plan(shards, {"cleanup.policy": "delete"}),
        DEAD_LETTERS: Plan(1, {"cleanup.policy": "delete"}, large),
        NODE_EMBEDDINGS: Plan(shards, compact, preferred=cleaned),
        LINK_SCORES: Plan(shards, compact, preferred=cleaned),
        SHUFFLE: Plan(shards, kept | appended, {}, {"segment.bytes": 64 << 20, "segment.ms": HOUR}, is_fixed=True),
        CHANGELOG: Plan(shards, compact | appended, large | lagged, cleaned, is_fixed=True),
        CHECKPOINTS: Plan(3, compact, preferred=small, is_fixed=True),
        PROGRESS: Plan(1, compact, preferred=small, is_fixed=True),
        LATE_EVENTS: Plan(1, {"cleanup.policy": "delete"}, preferred={"retention.ms": 365 * DAY}),
        FORGETS: Plan(1, kept, is_fixed=True),
    }


def ensure_inputs(settings: Settings, relations: list[str]) -> dict[str, Topic]:
    names = {relation: settings.input_topic(relation) for relation in relations}
    if len(set(names.values())) < len(names):
        raise LinkstreamError(f"expected each relation to have a topic of its own, got {names}")
    compact = Plan(settings.shards, preferred={"cleanup.policy": "compact", "min.compaction.lag.ms": 7 * DAY})
    plans = {name: compact if relation == ATTRIBUTES else Plan(settings.shards) for relation, name in names.items()}
    with administrator(settings) as admin:
        topics = _ensure(admin, plans, settings.kafka.patience)
    return {relation: topics[name] for relation, name in names.items()}


def ensure_topics(settings: Settings, relations: list[str]) -> Topics:
    plans = {f"{settings.name}.{suffix}": plan for suffix, plan in _plans(settings).items()}
    with administrator(settings) as admin:
        topics = _ensure(admin, plans, settings.kafka.patience)
        configs = admin.describe_configs([ConfigResource("topic", name) for name in plans], config_filter="all")
    for name, plan in plans.items():
        _check(topics[name], plan, {key: entry["value"] for key, entry in configs["topic"][name].items()})
    own = {name.removeprefix(f"{settings.name}."): topics[name] for name in plans}
    return Topics(own, ensure_inputs(settings, relations))


def all_topics(settings: Settings) -> dict[str, Topic]:
    with administrator(settings) as admin:
        return _describe(admin, admin.list_topics())


def find_topics(settings: Settings) -> Topics:
    """The topics of a deployment that has already run, and the inputs that exist."""
    topics = all_topics(settings)
    names = {suffix: f"{settings.name}.{suffix}" for suffix in _plans(settings)}
    if missing := [name for name in names.values() if name not in topics]:
        raise LinkstreamError(f"{settings.kafka.brokers} has no topic {missing[0]}. Check `name`, or start `run` first")
    inputs = {name: topics[topic] for name in settings.inputs if (topic := settings.input_topic(name)) in topics}
    return Topics({suffix: topics[name] for suffix, name in names.items()}, inputs)


def _ensure(admin: KafkaAdminClient, plans: dict[str, Plan], patience: int) -> dict[str, Topic]:
    if missing := set(plans) - set(admin.list_topics()):
        copies = min(3, len(admin.describe_cluster()["brokers"]))
        safe = {"min.insync.replicas": max(1, copies - 1), "unclean.leader.election.enable": "false"}
        safe |= {"compression.type": "producer"}  # readers may lack the broker's default codec
        requests = {
            name: {
                "num_partitions": plan.partitions,
                "replication_factor": copies,
                "configs": {k: str(v) for k, v in (safe | plan.preferred | plan.at_least | plan.required).items()},
            }
            for name, plan in plans.items()
            if name in missing
        }
        for result in admin.create_topics(requests, raise_errors=False)["topics"]:
            if result["error_code"] not in (0, TopicAlreadyExistsError.errno):  # another worker may have been first
                reason = result.get("error_message") or for_code(result["error_code"]).__name__
                raise LinkstreamError(f"cannot create the topic {result['name']}: {reason}")
        admin.wait_for_topics(list(missing), patience)
    return _describe(admin, list(plans))


def _describe(admin: KafkaAdminClient, names: list[str]) -> dict[str, Topic]:
    found = admin.describe_topics(names)
    return {each["name"]: Topic(each["name"], len(each["partitions"]), str(each["topic_id"])) for each in found}


def _check(topic: Topic, plan: Plan, config: dict[str, str]) -> None:
    if plan.is_fixed and topic.partitions != plan.partitions:
        raise LinkstreamError(
            f"{topic.name} has {topic.partitions} partitions, and these settings need {plan.partitions}. `shards` is "
            "fixed once the topics exist: set it back, or build a deployment under a new `name`"
        )
    required = plan.required | {"unclean.leader.election.enable": "false"}
    wrong = [f"{key}={value}" for key, value in required.items() if config.get(key, str(value)) != str(value)]
    wrong += [f"{key}={value} or more" for key, value in plan.at_least.items() if int(config.get(key, value)) < value]
    if wrong:
        raise LinkstreamError(f"the settings of {topic.name} could lose records or state. It needs {', '.join(wrong)}")
