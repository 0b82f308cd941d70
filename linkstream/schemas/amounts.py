"""A column of amounts, however it is written, as floats."""

import re
from typing import Literal

import polars as pl

from linkstream.schemas.problems import Problem

LARGEST = 1e78
Mark = Literal[".", ","]

# Such as 1,234: a thousand and more, or a little over one.
EITHER_WAY = {mark: rf"^[-+(\u2212]?[1-9]\d{{0,2}}[{mark}]\d{{3}}[-)]?$" for mark in ".,"}
WRITTEN_WITH = {
    mark: rf"^[-+]?(?:\d*|[1-9]\d{{0,2}}(?:{group}\d{{2,3}})*{group}\d{{3}})(?:[{mark}]\d*)?(?:[eE][-+]?\d+)?$"
    for mark, group in ((".", r"[,'\u2019\s]"), (",", r"[.'\u2019\s]"))
}


def read_amounts(column: pl.Series, decimal: Mark | None) -> pl.Series:
    """Float64: null where there is no amount, and NaN where a value is no number or could be two numbers."""
    if column.dtype.is_float() or column.dtype.is_integer():
        return column.cast(pl.Float64)
    text = column.cast(pl.String)
    if column.dtype.is_decimal() or decimal != ",":
        plain = text.cast(pl.Float64, strict=False)
        if plain.null_count() == text.null_count():
            return plain
    value = pl.first()
    if decimal:
        amount = _with_mark(value, decimal)
    else:
        amount = pl.when(~value.str.contains(EITHER_WAY[","])).then(
            pl.coalesce(_with_mark(value, "."), _with_mark(value, ","))
        )
    return _signed(text).to_frame().select(pl.when(value != "").then(amount.fill_null(float("nan")))).to_series()


def decimal_marks(column: pl.Series) -> list[Mark]:
    """The decimal marks that a column's unambiguous values use."""
    if column.dtype != pl.String:
        return []
    if not column.str.contains(",", literal=True).any() and column.head(1000).str.contains(r"^-?\d+\.\d\d?$").any():
        return ["."]
    text = _signed(column.filter(column.str.contains("[.,]")))
    point, comma = (text.str.contains(WRITTEN_WITH[mark]) for mark in ".,")
    seen: dict[Mark, bool] = {".": (point & ~comma).any(), ",": (comma & ~point).any()}
    return [mark for mark in seen if seen[mark]]


def amount_problem(value: object, decimal: Mark | None) -> Problem:
    text = str(value).strip()
    got = f"got {text[:60]!r}"
    if not decimal and any(re.match(pattern, text) for pattern in EITHER_WAY.values()):
        return Problem(f"expected a plain number, {got}, which may be thousands or a fraction", 'decimal = "." or ","')
    if decimal and re.fullmatch(r"[-+]?\d*[.,][\d.,]+", text):
        return Problem(f"expected a number whose decimal mark is {decimal!r}, {got}", "decimal")
    return Problem(f"expected a finite number within ±{LARGEST:g}, {got}: write it without a symbol or leave it out")


def _signed(text: pl.Series) -> pl.Series:
    """Ledgers also write -5 as (5), as 5- and with a typographic minus."""
    return text.str.strip_chars().str.replace(r"^(?:\((.+)\)|(.+)-|\u2212(.+))$", "-$1$2$3")


def _with_mark(text: pl.Expr, mark: Mark) -> pl.Expr:
    digits = text.str.replace_all(rf"[^-+\deE{mark}]", "").str.replace(",", ".", literal=True)
    return pl.when(text.str.contains(WRITTEN_WITH[mark])).then(digits.cast(pl.Float64, strict=False))
