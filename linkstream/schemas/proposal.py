"""Proposes a commented `linkstream.toml` from samples of a user's files."""

import json
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import polars as pl

from linkstream.schemas.amounts import EITHER_WAY, decimal_marks, read_amounts
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.input_settings import REQUIRED_FIELDS, FileLayout, Notation
from linkstream.schemas.problems import likely_setting
from linkstream.schemas.samples import Sample, read_sample
from linkstream.schemas.settings import DEFAULT_RELATIONS
from linkstream.schemas.tables import data_files
from linkstream.schemas.text_files import folded
from linkstream.schemas.timestamps import date_orders, epoch_ms, is_possible

TO_DO = "# To do:"
# Patterns for a whole column name, the likeliest first.
PARTY = r"(_?(id|no|nr|number|account|acct|address|iban))*"
PAYMENT = r"(event|trans|transaction|txn?|payment|transfer)_?"
SPELLINGS = {
    "ts": ["ts", r".*(timestamp|date_?time|_at)", r".*(date|time|datum).*"],
    "src": [
        "src",
        rf"(source|from|sender|payer|debtor|remitter|ordering(_?(party|customer))?|orig\w*|name_?orig){PARTY}",
        rf"(account|customer|client|card|user){PARTY}",
    ],
    "dst": [
        "dst",
        rf"(target|to|receiver|recipient|payee|creditor|beneficiary|counterparty|dest\w*|name_?dest){PARTY}",
        rf"(merchant|vendor|supplier|device|account){PARTY}",
        r"(merchant|vendor|supplier|payee)_?name",
    ],
    "id": ["id", rf"{PAYMENT}(id|no|num|number|hash)|uuid", r"(transaction|txn?)_?ref(erence)?"],
    "amount": ["amount", r"value|amt|weight|sum|betrag", r".*(amount|value).*"],
    "currency": ["currency", r".*(currency|ccy).*"],
    "category": ["category", r"mcc|.*category.*", r".*type"],
}


def name_relations(arguments: list[str]) -> dict[str, list[Path]]:
    """`RELATION=PATH` as given. A bare path is `card` if its name says so, and `transfer` otherwise."""
    relations: dict[str, list[Path]] = {}
    for argument in arguments:
        if given := re.fullmatch(r"([a-z][a-z0-9_]*)=(.+)", argument):
            name, path = given[1], Path(given[2])
        else:
            path = Path(argument)
            name = "card" if "card" in path.name.lower() else "transfer"
        relations.setdefault(name, []).append(path.expanduser())
    return relations


def propose_settings(relations: dict[str, list[Path]], encoding: str | None, now: int) -> str:
    """TOML for the first file of each relation. What the sample leaves open is commented out, never guessed."""
    try:
        layout = FileLayout(encoding=encoding) if encoding else FileLayout()
    except ValueError:
        raise LinkstreamError(f"expected an encoding such as utf-8, utf-16 or cp1252, got {encoding!r}") from None
    tables, currencies = [], []
    for name, paths in relations.items():
        path = data_files(paths[0])[0]
        sample = read_sample(path, layout)
        fields = _match_fields(sample, now)
        tables += ["", f"# From {_toml(path.name)}", *_relation_lines(name, sample, fields, encoding, now)]
        if "currency" in fields:
            currencies += sample.frame[fields["currency"]].drop_nulls().str.strip_chars().str.to_uppercase().to_list()
    title = "# Proposed by `linkstream init` from the first rows of each file. Check every line."
    return "\n".join([title, *_currency_lines(currencies), *tables, ""])


def _toml(value: object) -> str:
    return json.dumps(value, ensure_ascii=False)


def _match_fields(sample: Sample, now: int) -> dict[str, str]:
    """By name where there are names, and otherwise by content and position."""
    free = [column.name for column in sample.frame if column.null_count() < len(column)]
    fields: dict[str, str] = {}

    def take(field: str, candidates: Iterator[str]) -> None:
        if field not in fields and (found := next(candidates, None)):
            fields[field] = found
            free.remove(found)

    def named(field: str) -> Iterator[str]:
        return (
            name for form in SPELLINGS[field] for name in free if re.fullmatch(form, folded(name.replace(".", "_")))
        )

    for candidates in (named("ts"), iter(free)):
        take("ts", (name for name in candidates if _time_settings(sample.frame[name], now) is not None))
    for field in SPELLINGS:
        take(field, named(field))
    if sample.header and not sample.header.line:
        take("src", iter(free))
        take("dst", iter(free))
        take("amount", (name for name in free if not read_amounts(sample.frame[name], None).is_nan().any()))
    return fields


def _time_settings(column: pl.Series, now: int) -> dict[str, Any] | None:
    """The settings under which nearly all of a column are possible times, or None if there are none."""
    column = column.drop_nulls()
    first = str(column[0])
    settings: dict[str, Any] = {}
    if re.fullmatch(r"\d+(\.\d+)?", first):
        if not (likely := likely_setting(first, now)):
            return None
        settings = {likely[0]: likely[1]}
    elif orders := date_orders(column, Notation(), now):
        settings = {"date_order": orders[0]}
    possible = epoch_ms(column, Notation(**settings)).to_frame().select(is_possible(pl.first(), now).mean()).item()
    return settings if possible >= 0.9 else None


def _currency_lines(codes: list[str]) -> Iterator[str]:
    if not codes:
        return
    main, *others = (code for code, _ in Counter(codes).most_common())
    yield f"\ncurrency = {_toml(main)}  # amounts are converted to this"
    if others:
        yield f"\n[rates]  # the value of one unit in {_toml(main)}; a currency without a rate is refused"
        yield f"{TO_DO} give the rate of each other currency"
        yield from (f"# {_toml(code)} = ?" for code in others[:200])


def _relation_lines(name: str, sample: Sample, fields: dict[str, str], encoding: str | None, now: int) -> Iterator[str]:
    defaults = DEFAULT_RELATIONS.get(name, {"topic": name, "src": "account", "dst": "account"})
    yield f"[relations.{name}]"
    yield f"topic = {_toml(defaults['topic'])}"
    yield f"src = {_toml(defaults['src'])}  # node types"
    yield f"dst = {_toml(defaults['dst'])}"
    if "ts" in fields:
        yield from _time_lines(sample.frame[fields["ts"]], now)
    if "amount" in fields:
        yield from _amount_lines(sample.frame[fields["amount"]])
    yield f"\n[relations.{name}.fields]  # the columns are {_toml(sample.frame.columns)}"
    yield from _field_lines(sample.frame, fields)
    for column in sample.frame:
        if re.fullmatch(rf"({PAYMENT}|booking_?)?status", folded(column.name)) and column.n_unique() > 1:
            stages = _toml(column.drop_nulls().unique(maintain_order=True).head(5).cast(pl.String).to_list())
            yield f"{TO_DO} every row counts, and {_toml(column.name)} has {stages}. Keep one row per payment"
    if layout := list(_layout_lines(sample, fields, encoding)):
        yield f"\n[relations.{name}.file]"
        yield from layout


def _time_lines(column: pl.Series, now: int) -> Iterator[str]:
    settings = _time_settings(column, now)
    example = _toml(str(column.drop_nulls()[0]))
    if settings is None:
        yield f"{TO_DO} set time_format to a strftime pattern for {example}"
    elif len(orders := date_orders(column, Notation(), now)) > 1:
        yield f"{TO_DO} choose a date_order, as the sample does not show how to read {example}"
        yield from (f'# date_order = "{order}"' for order in orders)
    else:
        yield from (f"{key} = {_toml(value)}  # as in {example}" for key, value in settings.items())
    if "time_unit" not in (settings or {}):
        yield 'time_zone = "UTC"  # for times that name no zone, such as "Europe/Prague"'
        yield '# repeated_hour = "earliest"  # or "latest", if such a time occurs twice when summer time ends'


def _amount_lines(column: pl.Series) -> Iterator[str]:
    if marks := decimal_marks(column):
        yield f'decimal = "{marks[0]}"'
    elif unclear := column.filter(column.str.contains("|".join(EITHER_WAY.values()))).head(1).to_list():
        yield f"{TO_DO} choose a decimal, as the sample does not show how to read {_toml(unclear[0])}"
        yield from (f'# decimal = "{mark}"' for mark in ".,")


def _field_lines(frame: pl.DataFrame, fields: dict[str, str]) -> Iterator[str]:
    for field in SPELLINGS:
        if field in fields:
            example = str(frame[fields[field]].drop_nulls()[0])[:50]
            yield f"{field} = {_toml(fields[field])}  # such as {_toml(example)}"
        elif field in REQUIRED_FIELDS:
            yield f'{TO_DO} name the column for {field}, as none was recognised\n# {field} = "?"'
        else:
            yield f'# {field} = "?"  # optional; no column was recognised'


def _layout_lines(sample: Sample, fields: dict[str, str], encoding: str | None) -> Iterator[str]:
    if encoding:
        yield f"encoding = {_toml(encoding)}"
    if sample.header:
        yield f"separator = {_toml(sample.header.separator)}"
        if not sample.header.line:
            yield f"columns = {_toml(sample.header.names)}  # the file has no header"
    parties = [field for field in ("src", "dst") if field in fields and sample.frame[fields[field]].has_nulls()]
    if parties:
        rows = sample.frame.height
        skipped = rows - sample.frame.drop_nulls([fields[field] for field in parties]).height
        yield f"skip_if_empty = {_toml(parties)}  # leaves out {skipped} of {rows} sampled rows"
