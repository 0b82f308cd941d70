"""The records that linkstream publishes. Times are epoch milliseconds in JSON, and UTC timestamps in Parquet."""

import io

import polars as pl

EDGE_PROBABILITIES = "edge-probabilities"
NODE_EMBEDDINGS = "node-embeddings"
LINK_SCORES = "link-scores"
DEAD_LETTERS = "dead-letters"
FEATURE_TOPICS = (EDGE_PROBABILITIES, NODE_EMBEDDINGS, LINK_SCORES)

EDGE_RECORD = pl.Schema(
    {
        "id": pl.String,
        "ts": pl.Int64,
        "relation": pl.String,
        "src": pl.String,
        "dst": pl.String,
        "probability": pl.Float32,
        "prior": pl.Float32,
        "count": pl.Int64,
        "amount_sum": pl.Float64,
        "seconds_since_last": pl.Float64,
        "late": pl.Boolean,
        "model": pl.String,
    }
)
LINK = pl.Struct(
    {"node": pl.String, "type": pl.String, "relation": pl.String, "probability": pl.Float32, "known": pl.Boolean}
)


def as_json(records: pl.DataFrame) -> list[bytes]:
    lines = io.BytesIO()
    records.write_ndjson(lines)
    return lines.getvalue().split(b"\n")[:-1]


def with_timestamps(records: pl.DataFrame) -> pl.DataFrame:
    """The form that files and data frames take."""
    return records.with_columns(pl.col("^(ts|as_of)$").cast(pl.Datetime("ms", "UTC")))
