"""The first rows of a file about which nothing is known yet, for `init`."""

import re
from collections import Counter
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import polars as pl

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.input_settings import FileLayout
from linkstream.schemas.tables import dotted, dotted_keys, file_format, json_objects, open_parquet
from linkstream.schemas.text_files import HEADER_WITHIN, SEPARATORS, Header, first_lines, read_delimited, split_line

SAMPLE_ROWS = 10_000


class Sample(NamedTuple):
    """Columns are text, or typed times, under dotted names. `header` is None unless the file is delimited."""

    frame: pl.DataFrame
    header: Header | None = None


def read_sample(path: Path, layout: FileLayout) -> Sample:
    match file_format(path):
        case "parquet":
            with open_parquet(path) as scan:
                sample = Sample(_flat(scan.head(SAMPLE_ROWS).collect()))
        case "jsonl":
            sample = Sample(_from_records(list(islice(json_objects(path, layout), SAMPLE_ROWS))))
        case "csv":
            header = _guess_header(first_lines(path, layout, HEADER_WITHIN))
            places = {name: at for at, name in enumerate(header.names) if name}
            frame = read_delimited(path, layout, header, places, SAMPLE_ROWS).frame if places else pl.DataFrame()
            sample = Sample(frame, header)
    rows, columns = sample.frame.shape
    if not rows or columns < 3:
        raise LinkstreamError(f"{path}: expected a time and two parties, got {rows} rows of {columns} columns")
    return sample


def _flat(frame: pl.DataFrame) -> pl.DataFrame:
    while structs := [column.name for column in frame if column.dtype == pl.Struct]:
        frame = frame.unnest(structs, separator=".")
    scalars = (column for column in frame if not column.dtype.is_nested() and column.dtype != pl.Binary)
    return pl.DataFrame(
        [column if column.dtype in (pl.Date, pl.Datetime) else column.cast(pl.String) for column in scalars]
    )


def _from_records(records: list[dict]) -> pl.DataFrame:
    rows = [{key: str(value) for key, value in dotted(record) if value not in (None, "")} for record in records]
    return pl.DataFrame([pl.Series(key, [row.get(key) for row in rows], pl.String) for key in dotted_keys(records)])


def _guess_header(lines: list[str]) -> Header:
    """The separator that gives most lines one width, and the first line of that width unless it holds numbers."""
    split = {mark: [split_line(line, mark) for line in lines] for mark in SEPARATORS}
    shapes = Counter((mark, len(cells)) for mark in split for cells in split[mark] if len(cells) >= 3)
    if not shapes:
        return Header(0, ",", [])
    separator, width = max(shapes, key=shapes.__getitem__)
    full = [(at, cells) for at, cells in enumerate(split[separator], 1) if len(cells) == width]
    # A spreadsheet pads a title to the table's width with empty cells.
    line, names = next(((at, cells) for at, cells in full if sum(map(bool, cells)) >= 3), full[0])
    if any(re.match(r"-?\d", name) for name in names):
        return Header(0, separator, [f"column{at}" for at in range(1, width + 1)])
    return Header(line, separator, names)
