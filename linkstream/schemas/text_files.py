"""Delimited and JSON Lines files as tables, with the line that each row came from."""

import csv
import gzip
import re
import zlib
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, Any, NamedTuple

import polars as pl

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.input_settings import FileLayout

SEPARATORS = ",;\t| "
HEADER_WITHIN = 50
CHUNK_ROWS = 4096


class Header(NamedTuple):
    line: int  # 0 for a file that has none
    separator: str
    names: list[str]


class Table(NamedTuple):
    frame: pl.DataFrame
    lines: pl.Series


def folded(name: str) -> str:
    """Column names match whatever their case, padding, and spaces for underscores."""
    return re.sub(r"[\s_-]+", "_", name.strip()).casefold()


@contextmanager
def open_text(path: Path, layout: FileLayout) -> Iterator[IO[str]]:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rt", encoding=layout.encoding) as file:
            yield file
    except UnicodeError as error:
        raise LinkstreamError(
            f"{path}: expected text in {layout.encoding.removesuffix('-sig')}, got other bytes ({error}). Save "
            'it as UTF-8, or set the relation\'s file.encoding, such as "cp1252" or "utf-16" (--encoding for init)'
        ) from None
    except (OSError, EOFError, zlib.error) as error:
        raise LinkstreamError(f"cannot read {path}: {error}") from None


def first_lines(path: Path, layout: FileLayout, count: int) -> list[str]:
    with open_text(path, layout) as file:
        return [line.rstrip("\n") for line in islice(file, count)]


def split_line(line: str, separator: str) -> list[str]:
    try:
        return [cell.strip() for cell in next(_reader([line.strip(" ")], separator), [])]
    except csv.Error:
        return []


def find_header(path: Path, layout: FileLayout, wanted: Collection[str]) -> Header:
    """The line and separator that give most of the `wanted` column names. Lines above it are a title."""
    lines = first_lines(path, layout, HEADER_WITHIN)
    separators = layout.separator or SEPARATORS
    if layout.columns:
        sizes = {mark: sum(len(split_line(line, mark)) == len(layout.columns) for line in lines) for mark in separators}
        return Header(0, max(sizes, key=sizes.__getitem__), layout.columns)
    headers = [Header(at, mark, split_line(line, mark)) for at, line in enumerate(lines, 1) for mark in separators]
    keys = set(map(folded, wanted))
    return max(
        headers,
        key=lambda header: (
            len(keys & set(map(folded, header.names))),
            len(header.names) > 1 and header.separator != " ",
        ),
        default=Header(0, ",", []),
    )


def read_delimited(
    path: Path, layout: FileLayout, header: Header, places: dict[str, int], limit: int | None = None
) -> Table:
    """The columns at `places` as trimmed text, with null for an empty cell."""
    chunks = []
    rows = islice(_rows(path, layout, header), limit)
    while True:
        chunk = list(islice(rows, CHUNK_ROWS))
        columns = [pl.Series(name, [cells[at] for _, cells in chunk], pl.String) for name, at in places.items()]
        chunks.append(Table(pl.DataFrame(columns), pl.Series([line for line, _ in chunk], dtype=pl.Int64)))
        if len(chunk) < CHUNK_ROWS:
            break
    cell = pl.all().str.strip_chars().str.strip_chars_end("\0 ")
    frame = pl.concat([chunk.frame for chunk in chunks], rechunk=True)
    frame = frame.select(pl.when(~cell.is_in(["", *layout.nulls])).then(cell).name.keep())
    return Table(frame, pl.concat([chunk.lines for chunk in chunks]))


def json_lines(path: Path, layout: FileLayout) -> Iterator[list[tuple[int, bytes]]]:
    """Chunks of the lines that are not blank, with their numbers."""
    with open_text(path, layout) as file:
        lines = ((at, line.rstrip().encode()) for at, line in enumerate(file, 1) if not line.isspace())
        while chunk := list(islice(lines, CHUNK_ROWS)):
            yield chunk


def _reader(lines: Any, separator: str) -> Any:
    return csv.reader(lines, delimiter=separator, skipinitialspace=True, strict=True)


def _rows(path: Path, layout: FileLayout, header: Header) -> Iterator[tuple[int, list[str]]]:
    """Rows below the header, without empty ones and without repeats of the header."""
    width = len(header.names)
    named = max((at for at, name in enumerate(header.names, 1) if name), default=0)
    with open_text(path, layout) as file:
        reader = _reader(islice(file, header.line, None), header.separator)
        line = header.line + 1
        try:
            for cells in reader:
                if "".join(cells).strip() and cells != header.names:
                    if len(cells) != width and (len(cells) < named or "".join(cells[width:]).strip()):
                        raise csv.Error(f"expected {named} columns, got {len(cells)}")
                    yield line, cells
                line = header.line + reader.line_num + 1
        except csv.Error as error:
            raise LinkstreamError(
                f"{path}, row {line}: {error}. Put quotes around a value that holds {header.separator!r}, close every "
                "quote, and remove notes and totals"
            ) from None
