"""The records that linkstream publishes. Times are epoch milliseconds in JSON, and UTC timestamps in Parquet."""

import polars as pl

from linkstream.schemas.definitions import (
    DeadLetter,
    EdgeProbability,
    Event,
    Link,
    LinkScores,
    NodeEmbedding,
    ScoredNodeEmbedding,
)
from linkstream.schemas.derived import columns

EDGE_PROBABILITIES = "edge-probabilities"
NODE_EMBEDDINGS = "node-embeddings"
LINK_SCORES = "link-scores"
DEAD_LETTERS = "dead-letters"
FEATURE_TOPICS = (EDGE_PROBABILITIES, NODE_EMBEDDINGS, LINK_SCORES)
SCORED_NODE_EMBEDDINGS = "scored-node-embeddings"  # the schema of that topic under a model trained with labels

DEFINITIONS = {
    "events": Event,
    EDGE_PROBABILITIES: EdgeProbability,
    NODE_EMBEDDINGS: NodeEmbedding,
    SCORED_NODE_EMBEDDINGS: ScoredNodeEmbedding,
    LINK_SCORES: LinkScores,
    DEAD_LETTERS: DeadLetter,
}
EDGE_RECORD, LINK = columns(EdgeProbability), pl.Struct(columns(Link))
EDGE_FIGURES = ["probability", "prior", "count", "amount_sum", "seconds_since_last"]
NO_RECORDS = EDGE_RECORD.to_frame()


def as_json(records: pl.DataFrame) -> pl.Series:
    return records.to_struct().struct.json_encode().cast(pl.Binary)


def with_timestamps(records: pl.DataFrame) -> pl.DataFrame:
    """The form that files and data frames take."""
    return records.with_columns(pl.col("^(ts|as_of)$").cast(pl.Datetime("ms", "UTC")))
