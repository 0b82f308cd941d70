"""Plain tables for the terminal."""

from collections.abc import Iterable, Sequence

from rich.console import Console
from rich.table import Column, Table
from rich.text import Text


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Cells are text, never markup, and no cell is cut short to fit."""
    table = Table(*map(Column, header), box=None, pad_edge=False)
    for row in rows:
        table.add_row(*(Text(f"{cell:,}" if isinstance(cell, int | float) else str(cell)) for cell in row))
    Console(width=10_000).print(table)
