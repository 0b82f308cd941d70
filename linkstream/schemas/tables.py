"""Finding input files, and reading the side files that are not events, such as pairs and labels."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Literal

import msgspec
import polars as pl

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.input_settings import FileLayout, Notation
from linkstream.schemas.json_records import UNREADABLE
from linkstream.schemas.problems import time_problem
from linkstream.schemas.rules import as_text
from linkstream.schemas.text_files import find_header, folded, json_lines, read_delimited
from linkstream.schemas.times import clock
from linkstream.schemas.timestamps import date_orders, epoch_ms, is_possible

Format = Literal["csv", "jsonl", "parquet"]
FORMATS: dict[str, Format] = {
    **dict.fromkeys((".csv", ".tsv", ".psv", ".txt"), "csv"),
    **dict.fromkeys((".jsonl", ".ndjson", ".json"), "jsonl"),
    **dict.fromkeys((".parquet", ".pq"), "parquet"),
}


def file_format(path: Path) -> Format:
    if not path.exists():
        raise LinkstreamError(f"expected a file or folder at {path}, found none")
    if found := FORMATS.get(_suffix(path)):
        return found
    raise LinkstreamError(f"{path}: expected a name that ends in {', '.join(FORMATS)}. Save it as CSV or Parquet")


def data_files(path: Path) -> list[Path]:
    """The file itself, or the data files at any depth of a folder, without hidden ones and markers like _SUCCESS."""
    if not path.is_dir():
        return [path]
    visible = (file for file in path.rglob("*") if not any(part[0] in "._" for part in file.relative_to(path).parts))
    if files := sorted(file for file in visible if file.is_file() and _suffix(file) in FORMATS):
        return files
    raise LinkstreamError(f"expected CSV, JSON Lines or Parquet files in {path}, found none")


@contextmanager
def open_parquet(path: Path) -> Iterator[pl.LazyFrame]:
    try:
        yield pl.scan_parquet(path, glob=False)
    except (pl.exceptions.PolarsError, OSError) as error:
        raise LinkstreamError(f"cannot read {path} as Parquet: {error}") from None


def json_objects(path: Path, layout: FileLayout) -> Iterator[dict]:
    for chunk in json_lines(path, layout):
        for line, value in chunk:
            try:
                yield msgspec.json.decode(value, type=dict)
            except UNREADABLE as error:
                raise LinkstreamError(f"{path}, row {line}: expected one JSON object on each line ({error})") from None


def dotted(record: dict[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """The leaves of nested dictionaries or Polars structs, under their dotted names."""
    for key, value in record.items():
        inner = value.to_schema() if isinstance(value, pl.Struct) else value
        yield from dotted(inner, f"{prefix}{key}.") if isinstance(inner, dict) else [(prefix + key, value)]


def dotted_keys(records: list[dict]) -> list[str]:
    return list({key: None for record in records for key, _ in dotted(record)})


def read_table(path: str | Path, text: Sequence[str]) -> pl.DataFrame:
    """Every column of a file or folder. Those in `text` are text where they exist; they and `ts` match in any case."""
    frames = [_one_table(file, text) for file in data_files(Path(path))]
    return pl.concat(frames, how="diagonal_relaxed")


def table_times(table: pl.DataFrame, source: str | Path, column: str = "ts") -> pl.Series:
    """A column in epoch milliseconds, by the rules for events under default settings. `source` is named in errors."""
    if column not in table.columns or table[column].dtype.is_nested():
        raise LinkstreamError(f"{source}: expected a column of times named {column!r}, got {', '.join(table.columns)}")
    now, notation = clock(), Notation()
    if len(orders := date_orders(table[column], notation, now)) == 1:
        notation = Notation(date_order=orders[0])
    times = epoch_ms(table[column], notation).alias(column)
    for row in times.to_frame().select(~is_possible(pl.first(), now)).to_series().arg_true().head(1):
        problem = time_problem(table[column].cast(pl.String)[row] or "", times[row], notation, now)
        advice = ". Write the times in ISO 8601, with their zone" if problem.setting else ""
        raise LinkstreamError(f"{source}, data row {row + 1}, field {column!r}: {problem.cause}{advice}")
    return times


def check_filled(table: pl.DataFrame, columns: Sequence[str], source: str) -> None:
    """The columns must be there, with text in every row."""
    if not set(columns) <= set(table.columns):
        raise LinkstreamError(f"expected the columns {', '.join(columns)} in {source}, got {', '.join(table.columns)}")
    for column in columns:
        for row in (table[column].fill_null("") == "").arg_true().head(1):
            raise LinkstreamError(f"data row {row + 1} of {source} has no {column}")


def _suffix(path: Path) -> str:
    return Path(path.name.lower().removesuffix(".gz")).suffix


def _one_table(path: Path, text: Sequence[str]) -> pl.DataFrame:
    known = {folded(name): name for name in (*text, "ts")}
    match file_format(path):
        case "parquet":
            with open_parquet(path) as scan:
                table = scan.collect()
        case "jsonl":
            table = _json_table(path, set(map(folded, text)))
        case "csv":
            table = _delimited_table(path, known)
    names = [known.get(folded(name), name) for name in table.columns]
    if len(set(names)) < len(names):
        raise LinkstreamError(f"{path}: expected columns with different names, got {', '.join(table.columns)}")
    table.columns = names
    if nested := [name for name in text if name in names and table[name].dtype.is_nested()]:
        raise LinkstreamError(f"{path}: expected text or integers in {nested[0]!r}, got {table[nested[0]].dtype}")
    return table.with_columns(as_text(table[name]).alias(name) for name in text if name in names)


def _json_table(path: Path, text: set[str]) -> pl.DataFrame:
    records = list(json_objects(path, FileLayout()))
    columns = {key: [record.get(key) for record in records] for key in {key: 0 for row in records for key in row}}
    for key in columns:
        if folded(key) in text:
            columns[key] = [str(value) if isinstance(value, int) else value for value in columns[key]]
    try:
        return pl.DataFrame(columns, strict=False)
    except (pl.exceptions.PolarsError, TypeError, OverflowError) as error:
        raise LinkstreamError(f"{path}: expected each field to keep one type ({error})") from None


def _delimited_table(path: Path, known: dict[str, str]) -> pl.DataFrame:
    header = find_header(path, FileLayout(), known)
    places = {name: at for at, name in enumerate(header.names) if name}
    if not places or len(places) < sum(map(bool, header.names)):
        raise LinkstreamError(f"{path}: expected a header with different names, got {header.names}")
    table = read_delimited(path, FileLayout(), header, places).frame
    return pl.DataFrame([column if folded(column.name) in known else _typed(column) for column in table])


def _typed(column: pl.Series) -> pl.Series:
    """Numbers where nothing is lost by it: a leading zero or sign, or a long run of digits, marks an id."""
    if column.null_count() == len(column) or column.str.contains(r"^(?:-?0\d|\+|-?\d{16,}$)").any():
        return column
    numbers = (column.cast(dtype, strict=False) for dtype in (pl.Int64, pl.Float64))
    return next((typed for typed in numbers if typed.null_count() == column.null_count()), column)
