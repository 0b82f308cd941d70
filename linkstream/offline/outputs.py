"""Output that appears whole or not at all."""

import shutil
import tempfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from linkstream.schemas.errors import LinkstreamError


@contextmanager
def staged(target: Path) -> Iterator[Path]:
    """A path to write a file or folder to. It replaces `target` only if the block succeeds."""
    target.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(prefix=".partial-", dir=target.parent) as scratch:
        draft = Path(scratch, target.name)
        yield draft
        if target.is_dir() and draft.is_dir():
            shutil.rmtree(target)
        draft.replace(target)


def table_writer(target: Path) -> Callable[[pl.DataFrame], None]:
    """A function that writes a table in the format of `target`'s ending. A bad ending is refused before any work."""
    write = WRITERS.get(target.suffix.lower())
    if write is None:
        raise LinkstreamError(f"expected an output file ending in {', '.join(WRITERS)}, got {target}")

    def write_staged(table: pl.DataFrame) -> None:
        with staged(target) as draft:
            write(table, draft)

    return write_staged


def _write_csv(table: pl.DataFrame, path: Path) -> None:
    """Text is quoted, and gets an apostrophe in front where a spreadsheet would run it as a formula."""
    safe = table.with_columns(pl.col(pl.String).str.replace(r"^[=+\-@\t\r]", "'$0"))
    safe.write_csv(path, quote_style="non_numeric")


WRITERS: dict[str, Callable[[pl.DataFrame, Path], None]] = {
    ".parquet": pl.DataFrame.write_parquet,
    ".csv": _write_csv,
    ".jsonl": pl.DataFrame.write_ndjson,
}
