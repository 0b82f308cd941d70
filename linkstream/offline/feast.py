"""A Feast feature repository for a backfill: flat files, and the definitions that read them."""

from contextlib import ExitStack
from pathlib import Path

import polars as pl

from linkstream.offline.outputs import staged
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.feast_rows import (
    AVAILABLE,
    EDGE_KEYS,
    NODE_KEYS,
    VIEWS,
    entity_keys,
    feast_rows,
    project_name,
    view_name,
)
from linkstream.schemas.records import EDGE_PROBABILITIES, NODE_EMBEDDINGS
from linkstream.schemas.settings import Settings

TYPES = {
    pl.Float64(): "Float64",
    pl.String(): "String",
    pl.List(pl.String): "Array(String)",
    pl.List(pl.Float32): "Array(Float32)",
    pl.List(pl.Boolean): "Array(Bool)",
}
STORE = """\
project: {project}
provider: local
registry: data/registry.db
online_store:
  type: sqlite
  path: data/online.db
entity_key_serialization_version: 3
"""
HEADER = '''\
"""Written by `linkstream feast define`, which replaces this file."""

from pathlib import Path

from feast import Entity, FeatureView, Field, FileSource, PushSource, ValueType
from feast.types import Array, Bool, Float32, Float64, String

DATA = Path(__file__).parent / "data"

'''
ENTITY = '{key}_key = Entity(name="{project}_{key}", join_keys=["{key}"], value_type=ValueType.STRING)\n'
VIEW = """
{variable} = FeatureView(
    name="{name}",
    entities=[{entities}],
    tags={{"model": {model!r}}},
    source=PushSource(
        name="{name}",
        batch_source=FileSource(name="{name}_file", path=str(DATA / "{name}.parquet"), timestamp_field="{time}"),
    ),
    schema=[
{fields}    ],
)
"""


def write_repository(backfill: Path, repository: Path, settings: Settings, in_sample: bool) -> dict[str, int]:
    """Write a view for each topic in the backfill, and return their rows. A `feature_store.yaml` is left alone."""
    topics = [topic for topic in VIEWS if (backfill / topic).is_dir()]
    if not topics:
        raise LinkstreamError(f"expected a folder written by `linkstream backfill` at {backfill}")
    project, keys = project_name(settings), dict.fromkeys(key for topic in topics for key in entity_keys(topic))
    code, rows = HEADER + "".join(ENTITY.format(key=key, project=project) for key in keys), {}
    with ExitStack() as stack:
        for topic in topics:
            name = view_name(settings, topic)
            draft = stack.enter_context(staged(repository / "data" / f"{name}.parquet"))
            try:
                flat, model = _rows(backfill / topic, settings, in_sample)
                flat.sink_parquet(draft)
            except pl.exceptions.PolarsError as error:
                raise LinkstreamError(f"cannot read {backfill / topic} as a backfill: {error}") from None
            code += _view(topic, name, model, flat.collect_schema())
            rows[name] = pl.scan_parquet(draft, glob=False).select(pl.len()).collect().item()
        stack.enter_context(staged(repository / f"{project}_views.py")).write_text(code, "utf-8")
        if not (store := repository / "feature_store.yaml").exists():
            stack.enter_context(staged(store)).write_text(STORE.format(project=project), "utf-8")
    return rows


def _rows(folder: Path, settings: Settings, in_sample: bool) -> tuple[pl.LazyFrame, str]:
    """A topic's rows, and their model's fingerprint."""
    records = pl.scan_parquet(folder, glob=False).filter(in_sample | ~pl.col("in_sample"))
    if (first := records.head(1).collect()).is_empty():
        raise LinkstreamError(
            f"{folder} has no record from after the model's training. Backfill later events, train with an earlier "
            "--until, or accept the leak with --in-sample"
        )
    if folder.name == NODE_EMBEDDINGS:
        records = records.with_columns(pl.col("embedding").list.to_array(len(first["embedding"][0])))
    if folder.name == EDGE_PROBABILITIES:
        records, time, wait = records.unique([*EDGE_KEYS, "ts"], keep="last"), "ts", settings.lateness
    else:
        records, time, wait = pl.concat([records, _gone(records)], how="diagonal"), "as_of", settings.refresh.delay
    available = (pl.col(time) + pl.duration(milliseconds=wait)).alias(AVAILABLE)
    model = first["model"][0]
    return feast_rows(folder.name, records.with_columns(available), model), model


def _gone(records: pl.LazyFrame) -> pl.LazyFrame:
    """A backfill has every live node at each of its boundaries, so one that is missing at the next has expired."""
    present = records.select(*NODE_KEYS, "as_of")
    following = present.select(pl.col("as_of").unique().sort()).with_columns(next=pl.col("as_of").shift(-1))
    expected = present.join(following.drop_nulls(), "as_of").select(*NODE_KEYS, as_of="next")
    return expected.join(present, [*NODE_KEYS, "as_of"], "anti")


def _view(topic: str, name: str, model: str, schema: pl.Schema) -> str:
    fields = (
        f"        Field(name={column!r}, dtype={TYPES[dtype]}),\n"
        for column, dtype in schema.items()
        if column != AVAILABLE
    )
    entities = ", ".join(f"{key}_key" for key in entity_keys(topic))
    return VIEW.format(
        variable=VIEWS[topic], name=name, model=model, entities=entities, time=AVAILABLE, fields="".join(fields)
    )
