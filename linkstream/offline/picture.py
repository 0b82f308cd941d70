"""An explanation as one SVG picture, with no script and nothing to fetch."""

from math import copysign
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element, SubElement, tostring

import polars as pl

WIDTH, TOP, ROW, BOX = 1000, 104, 42, 200  # pixels; a shared neighbour is a box
SHOWN, LONGEST_LABEL = 10, 22  # nodes per column; characters
INK, MUTED, RAISES, LOWERS = "#1f2933", "#616e7c", "#2f6fb3", "#d9730d"


class Column(NamedTuple):
    heading: str
    rows: pl.DataFrame
    x: int
    anchor: str  # where the labels go: "end" is to the left of the dots


def printable(text: str) -> str:
    """Control characters written out, as they would break XML or drive a terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def draw(keys: list[str], table: pl.DataFrame, title: str, context: str) -> str:
    """The one or two explained nodes, `type:id`, between columns of the neighbours in an explanation's table."""
    own = [table.filter(kind="neighbour", of=key) for key in keys]
    if len(keys) == 1:
        centres, legend = [500], "A line's width is its influence: how far the embedding moves without that neighbour."
        columns = [
            Column("Neighbours", own[0], 290, "end"),
            Column("Likely hidden links", table.filter(kind="hidden"), 710, "start"),
        ]
    else:
        centres, legend = (
            [305, 695],
            "A line's width is its influence. Blue neighbours raise the probability, orange ones lower it.",
        )
        columns = [
            Column("Only the first's", own[0], 195, "end"),
            Column("Shared", table.filter(kind="shared"), 500, "middle"),
            Column("Only the second's", own[1], 805, "start"),
        ]
    groups = [column.rows.partition_by("type", "node", maintain_order=True) for column in columns]
    body = ROW * min(max(2, *map(len, groups)), SHOWN)
    height, middle = TOP + body + 44, TOP + body / 2
    svg = Element("svg", xmlns="http://www.w3.org/2000/svg", viewBox=f"0 0 {WIDTH} {height}", width=str(WIDTH))
    _add(svg, "rect", width=WIDTH, height=height, fill="white")
    lines, marks = _add(svg, "g", fill="none"), _add(svg, "g", font_family="sans-serif", font_size=13, fill=INK)
    _add(marks, "text", _short(title, 100), x=24, y=32, font_size=17, font_weight="bold")
    _add(marks, "text", context, x=24, y=53, fill=MUTED)
    _add(marks, "text", legend, x=24, y=height - 16, fill=MUTED)
    strongest = max(table["influence"].abs().drop_nulls(), default=0) or 1
    for column, nodes in zip(columns, groups, strict=True):
        count = f"{SHOWN} of {len(nodes)}" if len(nodes) > SHOWN else len(nodes)
        _add(
            marks,
            "text",
            f"{column.heading} ({count})",
            x=column.x,
            y=TOP - 16,
            text_anchor=column.anchor,
            font_weight="bold",
        )
        for place, links in enumerate(nodes[:SHOWN]):
            y = middle + ROW * (place - (len(nodes[:SHOWN]) - 1) / 2)
            for link in links.iter_rows(named=True):
                start = centres[keys.index(link["of"])]
                end = column.x + (copysign(BOX / 2, start - column.x) if column.anchor == "middle" else 0)
                _line(lines, start, middle, end, y, link["influence"], strongest)
            _neighbour(marks, column, y, links)
    for key, x in zip(keys, centres, strict=True):
        _add(_add(marks, "circle", cx=x, cy=middle, r=14), "title", key)
        _label(marks, _short(key, LONGEST_LABEL), x, middle + 32, "middle", font_weight="bold")
    return tostring(svg, encoding="unicode")


def _line(parent: Element, x: float, y: float, to_x: float, to_y: float, influence: float | None, most: float) -> None:
    bend = (x + to_x) / 2
    path = f"M{x} {y}C{bend} {y} {bend} {to_y} {to_x} {to_y}"
    if influence is None:
        _add(parent, "path", d=path, stroke=MUTED, stroke_dasharray="5 4")
    else:
        colour, width = RAISES if influence >= 0 else LOWERS, round(1 + 7 * abs(influence) / most, 1)
        _add(parent, "path", d=path, stroke=colour, stroke_width=width, stroke_opacity=0.65)


def _neighbour(parent: Element, column: Column, y: float, links: pl.DataFrame) -> None:
    first = links.row(0, named=True)
    key, relations = f"{first['type']}:{first['node']}", "+".join(links["relation"].unique(maintain_order=True))
    figure = (
        f"chance {first['probability']:.1%}" if first["kind"] == "hidden" else f"influence {first['influence']:.2g}"
    )
    if column.anchor == "middle":
        mark = _add(
            parent, "rect", x=column.x - BOX / 2, y=y - 17, width=BOX, height=36, rx=6, fill="white", stroke=INK
        )
    else:
        mark = _add(parent, "circle", cx=column.x, cy=y, r=6, fill="white", stroke=INK, stroke_width=2)
    _add(mark, "title", key)
    x = column.x + {"end": -14, "middle": 0, "start": 14}[column.anchor]
    _label(parent, _short(key, LONGEST_LABEL), x, y - 2, column.anchor)
    _label(parent, f"{relations}, {figure}", x, y + 13, column.anchor, font_size=11, fill=MUTED)


def _label(parent: Element, text: str, x: float, y: float, anchor: str, **style: Any) -> None:
    """Text with a white rim, so that it can be read over lines."""
    _add(
        parent,
        "text",
        text,
        x=x,
        y=y,
        text_anchor=anchor,
        stroke="white",
        stroke_width=3,
        paint_order="stroke",
        **style,
    )


def _short(text: str, length: int) -> str:
    return text if len(text) <= length else f"{text[: length - 7]}…{text[-6:]}"


def _add(parent: Element, tag: str, text: str = "", **attributes: Any) -> Element:
    element = SubElement(parent, tag, {name.replace("_", "-"): str(value) for name, value in attributes.items()})
    element.text = printable(text)
    return element
