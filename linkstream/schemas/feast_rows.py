"""Records as the rows of Feast feature views, the same for its offline files and for its online store."""

import re

import polars as pl

from linkstream.schemas.flat import SCORE, Columns
from linkstream.schemas.records import EDGE_FIGURES, EDGE_PROBABILITIES, LINK, LINK_SCORES, NODE_EMBEDDINGS
from linkstream.schemas.settings import Settings

VIEWS = {NODE_EMBEDDINGS: "nodes", LINK_SCORES: "links", EDGE_PROBABILITIES: "edges"}
NODE_KEYS, EDGE_KEYS = ["type", "node"], ["relation", "src", "dst"]
AVAILABLE = "available_at"  # when a consumer could have had the record, so that a point-in-time join sees no further


def project_name(settings: Settings) -> str:
    return re.sub(r"\W", "_", settings.name).strip("_")


def view_name(settings: Settings, topic: str) -> str:
    return f"{project_name(settings)}_{VIEWS[topic]}"


def entity_keys(topic: str) -> list[str]:
    return EDGE_KEYS if topic == EDGE_PROBABILITIES else NODE_KEYS


def feast_rows(topic: str, records: pl.LazyFrame, model: str) -> pl.LazyFrame:
    """The keys, AVAILABLE and the features of records that have AVAILABLE, and their embedding as an Array.

    Feast cannot delete a key, so an expired node is a record that has only those first two. Its features are null,
    but for `model`: Feast skips a push in which all are.
    """
    if topic == NODE_EMBEDDINGS:
        features = _figures(records.head(0).collect())
    else:
        features = _link_lists() if topic == LINK_SCORES else [pl.col(EDGE_FIGURES).cast(float)]
    return records.select(
        *entity_keys(topic), pl.col(AVAILABLE).cast(pl.Datetime("us", "UTC")), *features, model=pl.lit(model)
    )


def _figures(records: pl.DataFrame) -> list[pl.Expr]:
    counters, width = records["counters"].struct.fields, records["embedding"].to_numpy().shape[1]
    scores = [pl.col(SCORE)] if SCORE in records else []
    values = [*map(pl.col("counters").struct.field, counters), *scores, *map(pl.col("embedding").arr.get, range(width))]
    names = Columns(counters, width, bool(scores)).of_node
    return [value.cast(float).alias(name) for name, value in zip(names, values, strict=True)]


def _link_lists() -> list[pl.Expr]:
    links = pl.col("links").fill_null([])
    return [links.list.eval(pl.element().struct.field(each.name)).alias(f"link_{each.name}") for each in LINK.fields]
