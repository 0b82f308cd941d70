"""Plain tables for the terminal."""

from collections.abc import Iterable, Sequence


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """Aligned text, which never cuts an id short or passes on a control character."""
    from linkstream.offline.picture import printable

    columns = []
    for name, *values in zip(header, *rows, strict=True):
        cells = [str(name), *(printable(_text(value)) for value in values)]
        pad = str.rjust if any(isinstance(value, int | float) for value in values) else str.ljust
        width = max(map(len, cells))
        columns.append([pad(cell, width) for cell in cells])
    print(*("  ".join(row).rstrip() for row in zip(*columns, strict=True)), sep="\n")


def _text(value: object) -> str:
    return "-" if value is None else f"{value:.4f}" if isinstance(value, float) else str(value)
