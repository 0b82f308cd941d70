"""Events from files and data frames. The first bad row stops the read."""

import logging
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

import polars as pl

from linkstream.schemas.amounts import EITHER_WAY, amount_problem, decimal_marks
from linkstream.schemas.attributes import frame_attributes, read_attributes
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import ATTRIBUTES, EVENT, in_order
from linkstream.schemas.input_settings import REQUIRED_FIELDS, Relation
from linkstream.schemas.json_records import JsonRecords
from linkstream.schemas.rules import EventRules
from linkstream.schemas.settings import Settings
from linkstream.schemas.tables import data_files, dotted, dotted_keys, file_format, json_objects, open_parquet
from linkstream.schemas.text_files import Table, find_header, folded, json_lines, read_delimited
from linkstream.schemas.times import clock
from linkstream.schemas.timestamps import date_orders

log = logging.getLogger(__name__)
KEYS_WITHIN = 1000
ROWS_PER_PIECE = 2_000_000
ASK_INIT = ", or let `linkstream init` propose them"
ROUNDED_NUMBER = r"^\d[.,]\d+E\+\d\d$"


def read_events(inputs: list[str], settings: Settings) -> pl.DataFrame:
    """The events of `RELATION=PATH` arguments as EVENT columns, neither sorted nor de-duplicated."""
    return pl.concat([EVENT.to_frame(), *event_pieces(inputs, settings)])


def read_in_order(inputs: list[str], settings: Settings) -> pl.DataFrame:
    return in_order(read_events(inputs, settings))


def event_pieces(inputs: list[str], settings: Settings) -> Iterator[pl.DataFrame]:
    """The same, a text file or a stretch of a Parquet file at a time."""
    for relation, path in [split_input(argument, settings) for argument in inputs]:
        for file in data_files(path):
            yield from _file_events(file, relation, settings)


def frame_events(frame: pl.DataFrame, relation: str, settings: Settings) -> pl.DataFrame:
    """The rows of a data frame as EVENT columns, by the same settings and rules as a Parquet file."""
    if relation == ATTRIBUTES:
        return frame_attributes(frame, settings)
    source = f"the {relation} frame"
    return pl.concat(_typed_events(frame.lazy(), source, relation, settings))


def split_input(argument: str, settings: Settings) -> tuple[str, Path]:
    relation, equals, path = argument.partition("=")
    if not equals or not path:
        raise LinkstreamError(f"expected RELATION=PATH, such as transfer=payments.csv, got {argument!r}")
    settings.input_topic(relation)
    return relation, Path(path).expanduser()


def _file_events(path: Path, name: str, settings: Settings) -> Iterator[pl.DataFrame]:
    if name == ATTRIBUTES:
        yield read_attributes(path, settings)
    elif path.is_file() and not path.stat().st_size:
        raise LinkstreamError(f"{path}: expected events, got an empty file. Export it again, or remove it")
    elif (kind := file_format(path)) == "parquet":
        with open_parquet(path) as scan:
            yield from _typed_events(scan, str(path), name, settings)
    else:
        table = (_json_table if kind == "jsonl" else _delimited_table)(path, name, settings.relation(name))
        yield _events(table, table.frame, str(path), name, settings)


def _match_columns(columns: Iterable[str], source: str, name: str, relation: Relation) -> dict[str, str]:
    """Each field's column. Required fields must have one, and so must those that the settings name."""
    columns, matched = list(columns), {}
    for field, wanted in relation.fields.names().items():
        found = [column for column in columns if column == wanted] or [
            c for c in columns if folded(c) == folded(wanted)
        ]
        if len(found) > 1:
            raise LinkstreamError(f"{source}: expected one column {wanted!r}, got {len(found)}. Rename the others")
        if found:
            matched[field] = found[0]
        elif field in REQUIRED_FIELDS or wanted != field:
            raise LinkstreamError(
                f"{source}: expected a column {wanted!r}, got {str(columns)[:300]}. Set fields.{field} under "
                f"[relations.{name}] (and file.columns, if there is no header){ASK_INIT}"
            )
    return matched


def _typed_events(scan: pl.LazyFrame, source: str, name: str, settings: Settings) -> Iterator[pl.DataFrame]:
    schema, relation = scan.collect_schema(), settings.relation(name)
    types = dict(dotted(schema))
    columns = {}
    for field, column in _match_columns(types, source, name, relation).items():
        if types[column].is_nested() or types[column] in (pl.Binary, pl.Object, pl.Boolean, pl.Duration, pl.Time):
            raise LinkstreamError(f"{source}, field {column!r}: expected text or numbers, got {types[column]}. Cast it")
        top, *inner = [column] if column in schema else column.split(".")
        columns[field] = pl.nth(schema.names().index(top))
        for key in inner:
            columns[field] = columns[field].struct.field(key)
    scan = scan.select(**columns)
    written = scan.select(pl.selectors.string() & pl.selectors.by_name("ts", "amount", require_all=False)).collect()
    for start in range(0, max(scan.select(pl.len()).collect().item(), 1), ROWS_PER_PIECE):
        frame = scan.slice(start, ROWS_PER_PIECE).collect()
        lines = pl.int_range(start + 1, start + frame.height + 1, eager=True)
        yield _events(Table(frame, lines), written, source, name, settings)


def _json_keys(path: Path, relation: Relation) -> list[str]:
    """The keys of the first records and, unless that was all of them, those that may still appear further down."""
    sample: list[dict] = []
    with suppress(LinkstreamError):  # Reading the events says more about what is wrong.
        sample.extend(islice(json_objects(path, relation.file), KEYS_WITHIN))
        if 0 < len(sample) < KEYS_WITHIN:
            return dotted_keys(sample)
    keys = dotted_keys(sample)
    return keys + [name for name in set(relation.fields.names().values()) if folded(name) not in map(folded, keys)]


def _json_table(path: Path, name: str, relation: Relation) -> Table:
    records = JsonRecords(_match_columns(_json_keys(path, relation), str(path), name, relation))
    lines = pl.Series(dtype=pl.Int64)

    def values() -> Iterator[list[bytes]]:
        for chunk in json_lines(path, relation.file):
            lines.append(pl.Series([line for line, _ in chunk]))
            yield [value for _, value in chunk]

    frame, rejected = records.read(values())
    if rejected:
        raise LinkstreamError(f"{path}, row {lines[rejected[0].row]}, {rejected[0].detail}")
    return Table(frame, lines)


def _delimited_table(path: Path, name: str, relation: Relation) -> Table:
    names = relation.fields.names()
    header = find_header(path, relation.file, names.values())
    columns = _match_columns(header.names, str(path), name, relation)
    table = read_delimited(path, relation.file, header, {field: header.names.index(c) for field, c in columns.items()})

    for field, row, cause in _misleading_cells(table.frame, header.separator, name, relation):
        raise LinkstreamError(f"{path}, row {table.lines[row]}, field {columns[field]!r}: {cause}")
    return table


def _misleading_cells(
    frame: pl.DataFrame, separator: str, name: str, relation: Relation
) -> Iterator[tuple[str, int, str]]:
    """Cells that would be valid in a message, but that a spreadsheet has probably changed."""
    for column in frame.drop("amount", "currency", strict=False):
        for row in column.str.contains(ROUNDED_NUMBER).arg_true().head(1):
            cause = f"expected every digit, got {column[row]!r}, which a spreadsheet rounded. Export the column as text"
            yield column.name, row, cause
    # Other separators are common where 1.234 is a thousand and more.
    if "amount" in frame.columns and separator != "," and not relation.decimal and not decimal_marks(frame["amount"]):
        for row in frame["amount"].str.contains(EITHER_WAY["."]).arg_true().head(1):
            yield "amount", row, amount_problem(frame["amount"][row], None).advice(name)


def _events(table: Table, whole: pl.DataFrame, source: str, name: str, settings: Settings) -> pl.DataFrame:
    """`whole` has all of the source's times and amounts, if they are text."""
    now = clock()
    relation = settings.relation(name)
    frame, lines = _without_skipped(table, source, relation)
    rules = EventRules(settings, name, _settled(whole, relation, now))
    events, rejections = rules.apply(frame.to_dict(), now)
    for rejected in rejections:
        count = frame.height - events.height
        more = f" ({count:,} of {frame.height:,} rows are refused)" if count > 1 else ""
        raise LinkstreamError(f"{source}, row {lines[rejected.row]}, {rejected.detail}{more}")
    return events.drop("row")


def _without_skipped(table: Table, source: str, relation: Relation) -> Table:
    fields = [field for field in relation.file.skip_if_empty if field in table.frame.columns]
    if not fields:
        return table
    filled = pl.col(fields).cast(pl.String).fill_null("").str.strip_chars() != ""
    keep = table.frame.select(pl.all_horizontal(filled)).to_series()
    if skipped := (~keep).sum():
        log.warning("%s: skipped %d of %d rows, which have no %s", source, skipped, len(keep), " or no ".join(fields))
    return Table(table.frame.filter(keep), table.lines.filter(keep))


def _settled(frame: pl.DataFrame, relation: Relation, now: int) -> Relation:
    """Unlike a message, a file can settle what its settings leave open: one 25/03/2026 shows how to read 03/04/2026."""
    found: dict[str, str] = {}
    if "ts" in frame.columns and len(orders := date_orders(frame["ts"], relation, now)) == 1:
        found["date_order"] = orders[0]
    if not relation.decimal and "amount" in frame.columns and (marks := decimal_marks(frame["amount"])):
        found["decimal"] = marks[0]
    return relation.model_copy(update=found)
