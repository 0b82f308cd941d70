"""`linkstream.toml` and the `LINKSTREAM_` variables that override it."""

import tomllib
from pathlib import Path
from typing import Annotated, Any

from pydantic import BeforeValidator, Field, ValidationError, field_validator
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import ATTRIBUTES
from linkstream.schemas.input_settings import (
    Attributes,
    Currency,
    Rates,
    Relation,
    SchemaRegistry,
    Section,
    TopicName,
    Word,
)
from linkstream.schemas.service_settings import Logs, Output, Security
from linkstream.schemas.times import parse_duration

DEFAULT_FILE = Path("linkstream.toml")
DEFAULT_RELATIONS = {
    "transfer": {"topic": "transfers", "src": "account", "dst": "account"},
    "card": {"topic": "card-transactions", "src": "account", "dst": "merchant"},
}


def _milliseconds(value: object) -> int:
    try:
        return parse_duration(str(value))
    except LinkstreamError as error:
        raise ValueError(str(error)) from None


Duration = Annotated[int, BeforeValidator(_milliseconds), Field(validate_default=True)]
Period = Annotated[Duration, Field(gt=0)]


def duration(text: str) -> Any:
    """A default that is written as users write it, and read as milliseconds."""
    return text


class Kafka(Section):
    brokers: str = "localhost:9092"
    patience: Period = duration("2m")
    compaction_lag: Period = duration("6h")
    security: Security = Security()


class Metrics(Section):
    address: Annotated[str, Field(pattern=r"^.+:\d{1,5}$")] = "127.0.0.1:9464"


class Refresh(Section):
    every: Period = duration("1h")
    max_age: Period = duration("7d")
    delay: Duration = duration("5m")
    device: Annotated[str, Field(pattern=r"^(auto|cpu|cuda(:\d+)?)$")] = "auto"


class Settings(BaseSettings):
    """Durations are in milliseconds once read."""

    model_config = SettingsConfigDict(env_prefix="LINKSTREAM_", env_nested_delimiter="__", extra="forbid", frozen=True)

    name: TopicName = "linkstream"
    state_dir: Path = Path("linkstream-state")
    shards: Annotated[int, Field(ge=1, le=1024)] = 8
    lateness: Duration = duration("1s")
    dedupe_window: Period = duration("7d")
    cache_mb: Annotated[int, Field(ge=1)] = 1024
    kafka: Kafka = Kafka()
    metrics: Metrics = Metrics()
    logs: Logs = Logs()
    output: Output = Output()
    refresh: Refresh = Refresh()
    currency: Currency = "EUR"
    rates: Rates = {}
    schema_registry: SchemaRegistry | None = None
    attributes: Attributes = Attributes()
    relations: Annotated[dict[Word, Relation], Field(validate_default=True)] = {}

    @field_validator("relations", mode="before")
    @classmethod
    def _over_default_relations(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        if ATTRIBUTES in given:
            raise ValueError(f"{ATTRIBUTES!r} stands for node attributes. Give the relation another name")
        return DEFAULT_RELATIONS | {
            name: DEFAULT_RELATIONS.get(name, {}) | table if isinstance(table, dict) else table
            for name, table in given.items()
        }

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        return env_settings, init_settings

    def relation(self, name: str) -> Relation:
        if name not in self.relations:
            raise LinkstreamError(
                f"expected one of the relations {', '.join(self.relations)}, got {name!r}. "
                f"To add it, write a [relations.{name}] table with topic, src and dst in linkstream.toml"
            )
        return self.relations[name]

    def declared_attributes(self) -> Attributes:
        if not self.attributes.names:
            raise LinkstreamError("expected numbers, categories or tokens under [attributes] in linkstream.toml")
        return self.attributes

    def input_topic(self, name: str) -> str:
        """The topic of a relation, or of the attributes."""
        return (self.declared_attributes() if name == ATTRIBUTES else self.relation(name)).topic

    @property
    def inputs(self) -> list[str]:
        return [*self.relations, *([ATTRIBUTES] if self.attributes.names else [])]

    @property
    def node_types(self) -> list[str]:
        return sorted({kind for relation in self.relations.values() for kind in (relation.src, relation.dst)})


def load_settings(path: Path | None = None) -> Settings:
    """Read `path`, or `linkstream.toml` if there is one, under the environment's overrides."""
    if path is None and DEFAULT_FILE.exists():
        path = DEFAULT_FILE
    try:
        return Settings(**(tomllib.loads(path.read_text("utf-8-sig")) if path else {}))
    except (OSError, UnicodeDecodeError, tomllib.TOMLDecodeError) as error:
        raise LinkstreamError(f"cannot read the settings in {path}: {error}") from None
    except ValidationError as error:
        problems = "; ".join(_describe(problem) for problem in error.errors())
        raise LinkstreamError(f"bad settings in {path or 'the environment'}: {problems}") from None


SettingsSource = Settings | str | Path | None


def as_settings(source: SettingsSource) -> Settings:
    return source if isinstance(source, Settings) else load_settings(Path(source) if source else None)


def _describe(problem: Any) -> str:
    message = "unknown setting" if problem["type"] == "extra_forbidden" else problem["msg"]
    return f"{'.'.join(map(str, problem['loc']))}: {message.removeprefix('Value error, ')}"
