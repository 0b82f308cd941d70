"""Training rows with the features that a live consumer would have had at each row's time."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
import polars as pl

from linkstream.encoders.model import Model
from linkstream.encoders.spec import Spec
from linkstream.engine.sides import end_key
from linkstream.offline.published import Published
from linkstream.offline.replay import check_relations
from linkstream.offline.score import PAIR
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.flat import DEFAULT_TYPE, ENDS, NODE_STAMPS, PAYMENT_STAMPS, Held, check_types
from linkstream.schemas.settings import Settings
from linkstream.schemas.tables import check_filled, table_times
from linkstream.schemas.times import format_time
from linkstream.state.keys import node_key

IDS = ["node", "type", *PAIR]


def features(
    model: Model, events: pl.DataFrame, rows: pl.DataFrame, settings: Settings, in_sample: bool = False
) -> pl.DataFrame:
    """`rows` with flat features added, from events that are `in_order`. The columns in `IDS` must be text.

    Rows with a `node` get its record. Any others are payments, and get both parties' records and what joins them.
    """
    is_payment = "node" not in rows.columns
    keys = _payment_keys(model.spec, rows) if is_payment else _node_keys(model.spec, rows)
    times = table_times(rows, "the rows")
    if not in_sample:
        _refuse_in_sample(times, model.spec.trained_until)
    published = Published(model, events, settings)
    columns = published.columns
    stamps, names = (PAYMENT_STAMPS, columns.of_payment) if is_payment else (NODE_STAMPS, columns.of_node)
    check_free([*stamps, *names, "in_sample", "model"], rows.columns)

    held = published.held(keys, pl.concat([times] * len(stamps)) - settings.refresh.delay, with_links=is_payment)
    ends = [held[: len(rows)], held[len(rows) :]] if is_payment else [held]
    values = (
        map(columns.payment, rows["relation"], *ends, strict=True) if is_payment else (each.figures for each in held)
    )
    return rows.hstack(
        [
            *map(_as_of, stamps, ends, strict=True),
            *_numbers(names, values, len(rows)),
            (times < model.spec.trained_until).alias("in_sample"),
            pl.repeat(model.fingerprint, len(rows), eager=True).alias("model"),
        ]
    )


def check_free(names: Iterable[str], taken: Collection[str]) -> None:
    for name in names:
        if name in taken:
            raise LinkstreamError(f"the rows already have a column {name!r}, which would be replaced. Rename it")


def _node_keys(spec: Spec, rows: pl.DataFrame) -> pl.Series:
    _check_filled(rows, ["node"])
    types = pl.col("type").fill_null(DEFAULT_TYPE) if "type" in rows.columns else pl.lit(DEFAULT_TYPE)
    nodes = rows.select("node", type=types)
    check_types(spec.types, nodes["type"].unique())
    return nodes.select(node_key(pl.col("type"), pl.col("node"))).to_series()


def _payment_keys(spec: Spec, rows: pl.DataFrame) -> pl.Series:
    """Every sender, and then every receiver."""
    _check_filled(rows, PAIR)
    check_relations(spec, rows)
    return pl.concat(rows.select(end_key(spec, end) for end in ENDS).get_columns())


def _check_filled(rows: pl.DataFrame, columns: list[str]) -> None:
    if not {*columns, "ts"} <= set(rows.columns):
        raise LinkstreamError(
            f"expected rows with node and ts, or with relation, src, dst and ts, got {', '.join(rows.columns)}"
        )
    check_filled(rows, columns, "the rows")


def _refuse_in_sample(times: pl.Series, trained_until: int) -> None:
    if early := (times < trained_until).sum():
        raise LinkstreamError(
            f"{early:,} of {len(times):,} rows are earlier than {format_time(trained_until)}, the end of the model's "
            f"training, so its weights have seen their future. Train with --until {format_time(times.sort()[0])}, "
            "leave those rows out, or accept the leak with --in-sample"
        )


def _as_of(name: str, held: list[Held]) -> pl.Series:
    return pl.Series(name, [each.as_of for each in held], pl.Int64).cast(pl.Datetime("ms", "UTC"))


def _numbers(names: Sequence[str], values: Iterable[np.ndarray], count: int) -> list[pl.Series]:
    matrix: np.ndarray = np.fromiter(values, np.dtype((float, len(names))), count)
    return [pl.Series(name, column, nan_to_null=True) for name, column in zip(names, matrix.T, strict=True)]
