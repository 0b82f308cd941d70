"""Copies the feature topics into Feast's online store."""

import io
import re
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import msgspec
import polars as pl
from feast import FeatureStore, FeatureView
from kafka.consumer.fetcher import ConsumerRecord

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.feast_rows import AVAILABLE, VIEWS, entity_keys, feast_rows, view_name
from linkstream.schemas.flat import SCORE
from linkstream.schemas.records import EDGE_PROBABILITIES, EDGE_RECORD, LINK, LINK_SCORES
from linkstream.schemas.settings import Settings
from linkstream.streams.subscription import Subscription

RECORDS_PER_PUSH = 2000


def push(settings: Settings, repository: Path, once: bool) -> Iterator[tuple[str, int]]:
    """Yields a view's name and its rows after each push. With `once` it ends with what the topics held at first.

    Offsets are committed after the push, so a crash repeats some rows and loses none.
    """
    if not (repository / "feature_store.yaml").exists():
        raise LinkstreamError(f"expected a Feast repository at {repository}. Write one with `linkstream feast define`")
    store = FeatureStore(repo_path=str(repository))
    applied = {view.name: view for view in store.list_feature_views()}
    views = {topic: applied[name] for topic in VIEWS if (name := view_name(settings, topic)) in applied}
    if not views:
        raise LinkstreamError(f"Feast knows no view of {settings.name!r}. Run `feast apply` in {repository}")
    group = f"{settings.name}.feast.{store.project}"
    with closing(Subscription(settings, list(views), RECORDS_PER_PUSH, group)) as topics:
        while not once or topics.is_behind():
            polled = topics.poll()
            for topic, records in polled.items():
                rows = _rows(topic, views[topic], records)
                store.push(views[topic].name, rows.to_pandas())
                yield views[topic].name, len(rows)
            if polled:
                topics.commit()


def _rows(topic: str, view: FeatureView, records: list[ConsumerRecord]) -> pl.DataFrame:
    """Each key's latest row. Its time is that of publication, as some stores ignore a row older than their own."""
    lines = io.BytesIO(b"\n".join(record.value or _tombstone(record.key) for record in records))
    decoded = pl.read_ndjson(lines, schema=_schema(topic, view))
    if others := set(decoded["model"].drop_nulls()) - {view.tags["model"]}:
        raise LinkstreamError(
            f"the view {view.name} was defined for the model {view.tags['model']}, and the topic has records of "
            f"{min(others)}. Backfill with the model that is running, then define and apply the views again"
        )
    published = pl.Series(AVAILABLE, [record.timestamp for record in records], pl.Datetime("ms", "UTC"))
    rows = feast_rows(topic, decoded.with_columns(published).lazy(), view.tags["model"])
    return rows.unique(entity_keys(topic), keep="last").collect()


def _tombstone(key: bytes) -> bytes:
    node_type, _, node = key.decode().partition(":")
    return msgspec.json.encode({"type": node_type, "node": node})


def _schema(topic: str, view: FeatureView) -> pl.Schema:
    if topic == EDGE_PROBABILITIES:
        return EDGE_RECORD
    texts = dict.fromkeys([*entity_keys(topic), "model"], pl.String())
    if topic == LINK_SCORES:
        return pl.Schema({**texts, "links": pl.List(LINK)})
    names = [field.name for field in view.features if field.name not in ("model", SCORE)]
    scores = {field.name: pl.Float32() for field in view.features if field.name == SCORE}
    counters = {name: pl.Float64() for name in names if not re.fullmatch(r"embedding_\d+", name)}
    embedding = pl.Array(pl.Float32, len(names) - len(counters))
    return pl.Schema({**texts, **scores, "counters": pl.Struct(counters), "embedding": embedding})
