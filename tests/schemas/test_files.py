import gzip
import json
from datetime import UTC, date, datetime
from decimal import Decimal

import polars as pl
import pytest

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import EVENT
from linkstream.schemas.files import frame_events, read_events
from linkstream.schemas.messages import MessageDecoder
from linkstream.schemas.settings import Settings
from linkstream.schemas.tables import read_table, table_times

CLEAN = """id,ts,src,dst,amount,category
t1,2024-03-04T09:30:00Z,007,12345678901234567890,1234.5,café
t2,2024-03-25T17:00:00Z,7,b,-3.25,
"""
EVENTS = [
    (1_709_544_600_000, "transfer", "t1", "007", "12345678901234567890", 1234.5, "café"),
    (1_711_386_000_000, "transfer", "t2", "7", "b", -3.25, None),
]


@pytest.fixture
def read(tmp_path):
    def read(content, name="events.csv", **relation):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_events([f"transfer={tmp_path / name}"], Settings(relations={"transfer": relation}))

    return read


def with_times(first, second):
    return CLEAN.replace("2024-03-04T09:30:00Z", first).replace("2024-03-25T17:00:00Z", second)


SAVED = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("1234.5", "1.234,50").replace("3.25", "3,25"),
    "tabs": CLEAN.replace(",", "\t"),
    "padding": CLEAN.replace(",", " , "),
    "upper-case header": CLEAN.replace("ts,src,dst,amount", "TS,Src,DST,Amount"),
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "empty rows": CLEAN.replace("\n", "\n\n,,,,,\n"),
    "title": 'Payments, "March\n\n' + CLEAN,
    "repeated header": CLEAN.replace("t2", CLEAN.splitlines()[0] + "\nt2"),
    "null words": CLEAN.replace("-3.25,", "-3.25,NULL"),
    "day first": with_times("04/03/2024 09:30", "25/03/2024 17:00"),
    "month first": with_times("3/4/24 9:30 AM", "3/25/24 5:00 PM"),
    "offsets": with_times("2024-03-04 10:30:00+01:00", "25-Mar-2024 12:00 -0500"),
}


@pytest.mark.parametrize("form", SAVED)
def test_a_csv_gives_the_same_events_however_it_was_saved(read, form):
    events = read(SAVED[form])
    assert (events.schema, events.rows()) == (EVENT, EVENTS)


def test_gzip_another_encoding_and_no_header_give_the_same_events(read):
    assert read(gzip.compress(CLEAN.encode()), "events.CSV.gz").rows() == EVENTS
    assert read(CLEAN.encode("utf-16"), file={"encoding": "utf-16"}).rows() == EVENTS
    header, body = CLEAN.split("\n", 1)
    assert read(body.replace(",", "|"), file={"columns": header.split(",")}).rows() == EVENTS


REFUSED = {
    r"events.csv, row 2, field 'ts'.*03/04/2024.*date_order": with_times("03/04/2024", "05/06/2024"),
    r"row 2, field 'ts'.*03/25/2024": with_times("03/25/2024", "25/03/2024"),
    r'row 2, field \'ts\'.*time_unit = "s".*2 of 2 rows': with_times("1709544600", "1711386000"),
    r"row 6, field 'src'": "Title\n" + CLEAN.replace("café\n", '"two\nlines"\n\n').replace(",7,", ",,"),
    r"row 2, field 'amount'.*decimal": "ts;src;dst;amount\n2024-03-04;a;b;1.234\n",
    r"row 2, field 'amount'.*'1,234'.*decimal": "ts;src;dst;amount\n2024-03-04;a;b;1,234\n",
    r"row 2, field 'dst'.*spreadsheet": CLEAN.replace("12345678901234567890", "1.23457E+19"),
    r"row 2: expected 6 columns, got 7": CLEAN.replace("1234.5", "1234,5"),
    r"row 3: expected 6 columns, got 4": CLEAN.removesuffix(",-3.25,\n"),
    r"row 2: .*quote": CLEAN.replace("café", '"café'),
    r"expected a column 'src'.*fields.src": CLEAN.replace("src", "payer"),
    r"expected one column 'amount', got 2": CLEAN.replace("category", "amount"),
    r"file.encoding": CLEAN.encode("cp1252"),
    r"empty file": "",
}


@pytest.mark.parametrize("message", REFUSED)
def test_a_bad_or_ambiguous_csv_is_refused_with_its_place_and_cause(read, message):
    with pytest.raises(LinkstreamError, match=message):
        read(REFUSED[message])


def test_an_optional_column_that_the_settings_name_must_exist(read):
    with pytest.raises(LinkstreamError, match="expected a column 'value'"):
        read(CLEAN, fields={"amount": "value"})


def test_rows_without_a_counterparty_are_skipped_only_on_request(read, caplog):
    assert read(CLEAN.replace(",b,", ",,"), file={"skip_if_empty": ["dst"]}).rows() == EVENTS[:1]
    assert "skipped 1 of 2 rows" in caplog.text


def test_json_lines_give_what_the_same_messages_give(read):
    records = [{"ts": 1_709_544_600_000 + n, "src": n, "dst": "007", "amount": 1.234} for n in range(4500)]
    records.append({"ts": "2024-03-04", "src": "a", "dst": "b", "amount": "12,5", "category": "rent"})
    lines = [json.dumps(record).encode() for record in records]
    from_kafka, _ = MessageDecoder(Settings(), "transfer").decode(lines, 1_800_000_000_000)
    assert from_kafka.height == 4501
    assert read(b"\r\n\r\n".join(lines), "events.jsonl").equals(from_kafka.drop("row"))


def test_a_bad_json_line_is_named(read):
    with pytest.raises(LinkstreamError, match=r"events.jsonl, row 3, field 'Amount'.*NaN"):
        read('{"TS": "2024-03-04", "src": 1, "dst": 2, "Amount": 1}\n\n{"Amount": NaN}', "events.jsonl")


def test_typed_and_nested_columns_are_read_from_frames_and_folders(tmp_path):
    frame = pl.DataFrame(
        {"ts": [datetime(2024, 3, 4, 10, 30)], "payer": [{"id": 7}], "dst": [8.0], "amount": [Decimal("0.30")]}
    )
    settings = Settings(relations={"card": {"time_zone": "Europe/Prague", "fields": {"src": "payer.id"}}})
    expected = [(1_709_544_600_000, "card", None, "7", "8", 0.3, None)]
    (tmp_path / "day=1").mkdir()
    (tmp_path / "_SUCCESS.txt").touch()
    frame.write_parquet(tmp_path / "day=1" / "part[0].parquet")
    assert frame_events(frame, "card", settings).rows() == expected
    assert read_events([f"card={tmp_path}"] * 2, settings).rows() == expected * 2


@pytest.mark.parametrize(
    ("column", "values", "message"),
    [
        ("amount", [1.0, float("nan")], "row 2, field 'amount'"),
        ("src", [1.0, 2.0**60], "row 2, field 'src'.*store ids as text"),
        ("src", [1.0, float("nan")], "row 2, field 'src'"),
        ("dst", [[1], [2]], "field 'dst'.*List"),
        ("ts", [date(2024, 1, 1), date(1900, 1, 1)], "row 2, field 'ts'.*1980"),
    ],
)
def test_a_bad_frame_is_refused(column, values, message):
    frame = pl.DataFrame({"ts": [date(2024, 1, 1)] * 2, "src": ["a"] * 2, "dst": ["b"] * 2} | {column: values})
    with pytest.raises(LinkstreamError, match=message):
        frame_events(frame, "transfer", Settings())


@pytest.mark.parametrize(
    ("argument", "message"),
    [("a.csv", "RELATION=PATH"), ("wire=a.csv", "relations transfer, card"), ("card=absent.csv", "found none")],
)
def test_a_wrong_argument_is_explained(argument, message):
    with pytest.raises(LinkstreamError, match=message):
        read_events([argument], Settings())


def test_a_damaged_file_is_named(read):
    for name in ("events.parquet", "events.csv.gz"):
        with pytest.raises(LinkstreamError, match=f"cannot read .*{name}"):
            read(CLEAN, name)


def test_side_files_keep_ids_as_text_and_other_columns_as_they_are(tmp_path):
    (tmp_path / "rows.csv").write_text("Node;TS;label;branch\n007;25.03.2024;1;01\n")
    (tmp_path / "rows.jsonl").write_text('{"node": 7, "ts": "2024-03-25", "label": 1}\n')
    pl.DataFrame({"node": [7], "ts": [datetime(2024, 3, 25, tzinfo=UTC)]}).write_parquet(tmp_path / "rows.parquet")
    tables = [read_table(tmp_path / f"rows.{kind}", ["node", "type"]) for kind in ("csv", "jsonl", "parquet")]
    assert tables[0].to_dicts() == [{"node": "007", "ts": "25.03.2024", "label": 1, "branch": "01"}]
    assert [table["node"].item() for table in tables] == ["007", "7", "7"]
    assert [table_times(table, "rows").item() for table in tables] == [1_711_324_800_000] * 3


def test_a_side_files_impossible_time_is_named():
    with pytest.raises(LinkstreamError, match=r"rows.csv, data row 2, field 'ts'.*seconds"):
        table_times(pl.DataFrame({"ts": [1_711_324_800_000, 1_711_324_800]}), "rows.csv")
