import json

import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from linkstream.schemas.events import EVENT
from linkstream.schemas.messages import MessageDecoder, encode_messages
from linkstream.schemas.rules import REASONS
from linkstream.schemas.settings import Settings

TS = 1_772_357_400_000  # 2026-03-01T09:30:00Z
NOW = TS + 300 * 86_400_000


def message(**fields):
    return json.dumps({"ts": TS, "src": "a", "dst": "b"} | fields).encode()


def decode(*values, top=None, **relation):
    configured = Settings(relations={"transfer": relation}, **top or {})
    return MessageDecoder(configured, "transfer").decode(list(values), NOW)


def test_the_documented_event_needs_no_settings():
    value = message(id="t-81", ts="2026-03-01T09:30:00Z", amount=12.5, currency="EUR", category="rent")
    events, rejected = decode(value)
    assert events.schema == pl.Schema({**EVENT, "row": pl.UInt32})
    assert (events.rows(), rejected) == ([(TS, "transfer", "t-81", "a", "b", 12.5, "rent", 0)], [])


def test_an_empty_batch_has_the_same_columns():
    assert decode()[0].schema == decode(None)[0].schema == decode(message())[0].schema


def test_ids_are_text_and_empty_optional_fields_are_null():
    events, _ = decode(message(src=7, dst="007", id="", category=""), message(src=10**30, dst=7.0, amount=-0.0))
    assert events.select("id", "src", "dst", "category").rows() == [
        (None, "7", "007", None),
        (None, str(10**30), "7", None),
    ]
    assert [repr(amount) for amount in events["amount"]] == ["0.0", "0.0"]


BAD = [
    (None, "null_value", "null value"),
    (b"", "malformed", "JSON object"),
    (b'{"ts": 1', "malformed", "truncated"),
    (b"[]", "malformed", "array"),
    (b'{"src": "\xff"}', "malformed", "UTF-8"),
    (b'{"src": "\\ud800"}', "malformed", "JSON object"),
    (b'{"extra": ' + b"[" * 60_000, "malformed", "JSON object"),
    (b"\0\0\0\0\1abc", "malformed", "schema_registry"),
    (message(note="x" * 65_536), "too_large", "65536 bytes"),
    (message(ts=None), "missing_field", "'ts'"),
    (message(dst=""), "missing_field", "'dst'"),
    (message(src=" "), "missing_field", "'src'"),
    (message(src="é" * 129), "bad_id", "got 258"),
    (message(id="x" * 257), "bad_id", "256 bytes"),
    (message(src=1.5), "bad_id", "'src'"),
    (message(dst=True), "bad_id", "bool"),
    (message(amount=float("nan")), "bad_amount", "NaN"),
    (message(amount="inf"), "bad_amount", "finite"),
    (message(amount=-1e79), "bad_amount", "1e+78"),
    (message(amount="1,234"), "bad_amount", "Set decimal"),
    (message(currency="USD"), "bad_currency", 'currency = "USD"'),
    (message(ts=TS // 1000), "bad_time", 'time_unit = "s"'),
    (message(ts=TS * 1000), "bad_time", 'time_unit = "us"'),
    (message(ts=20260301), "bad_time", 'time_format = "%Y%m%d"'),
    (message(ts=NOW + 300_001), "bad_time", "clock"),
    (message(ts=10**40), "bad_time", "'ts'"),
    (message(ts="1970-01-01T00:00:00Z"), "bad_time", "1980"),
    (message(ts="2026-02-30"), "bad_time", "2026-02-30"),
    (message(ts="25/03/2026"), "bad_time", "date_order"),
]


@pytest.mark.parametrize(("value", "reason", "hint"), BAD, ids=range(len(BAD)))
def test_a_bad_record_is_rejected_and_its_neighbours_go_through(value, reason, hint):
    events, [rejected] = decode(message(), value, message(amount=1.16e77, ts=NOW + 300_000))
    assert events.select("row", "amount").rows() == [(0, 0.0), (2, 1.16e77)]
    assert (rejected.row, rejected.reason) == (1, reason)
    assert hint in rejected.detail


@pytest.mark.parametrize(
    ("written", "relation"),
    [
        (str(TS), {}),
        (TS + 0.5, {}),
        ("2026-03-01T10:30:00.0009+01:00", {}),
        ("2026-03-01 04:30:00-0500", {"time_zone": "Asia/Tokyo"}),
        ("2026-03-01T09:30", {}),
        ("2026/03/01 09:30:00 UTC", {}),
        ("Sun, 01 Mar 2026 09:30:00 GMT", {}),
        ("March 1st, 2026 9:30 pm +12", {}),
        ("2026-03-01 10:30:00", {"time_zone": "Europe/Prague"}),
        ("1.3.26 9:30", {"date_order": "dmy"}),
        ("03/01/2026 9:30:00 AM", {"date_order": "mdy"}),
        (2603011030, {"time_format": "%y%m%d%H%M", "time_zone": "Europe/Prague"}),
        (TS / 1000, {"time_unit": "s"}),
        (TS * 10**6 + 999_999, {"time_unit": "ns"}),
    ],
)
def test_every_spelling_of_a_time_gives_the_same_instant(written, relation):
    assert decode(message(ts=written), **relation)[0]["ts"].to_list() == [TS]


def test_the_hour_that_a_clock_change_repeats_needs_a_setting():
    value = message(ts="2025-10-26 02:30:00")
    assert "repeated_hour" in decode(value, time_zone="Europe/Prague")[1][0].detail
    assert decode(value, time_zone="Europe/Prague", repeated_hour="latest")[0]["ts"].item() == 1_761_442_200_000


@pytest.mark.parametrize(
    ("written", "decimal", "amount"),
    [
        ("12,5", None, 12.5),
        ("1,234.50", None, 1234.5),
        ("1.234,50", None, 1234.5),
        ("(5.25)", None, -5.25),
        ("1 234,5-", None, -1234.5),
        ("1,234", ".", 1234),
        ("1.234", ",", 1234),
        ("", None, 0),
    ],
)
def test_amounts_in_text_are_read_and_numbers_beside_them_are_untouched(written, decimal, amount):
    events, _ = decode(message(amount=1.234), message(amount=written), decimal=decimal)
    assert events["amount"].to_list() == [1.234, amount]


def test_currencies_are_converted_by_their_rates_or_refused():
    values = [message(amount=10, currency=code) for code in ("usd", "GBP", None, "EUR")]
    events, rejected = decode(*values, top={"currency": "GBP", "rates": {"USD": 0.75}})
    assert events["amount"].to_list() == [7.5, 10, 10]
    assert [(row, reason) for row, reason, _ in rejected] == [(3, "bad_currency")]


def test_dotted_names_reach_nested_fields():
    values = [message(payer={"id": 7}), message(payer=None)]
    events, [rejected] = decode(*values, fields={"src": "payer.id"})
    assert events["src"].to_list() == ["7"]
    assert "'payer.id'" in rejected.detail


def test_a_column_named_id_that_holds_the_sender_is_not_also_the_event_id():
    assert decode(message(id="a1"), fields={"src": "id"})[0].select("id", "src").row(0) == (None, "a1")


scalars = st.one_of(
    st.none(),
    st.integers(),
    st.floats(),
    st.text(max_size=6),
    st.text("0123456789-/.,: TZ+e", max_size=20),
    st.sampled_from(
        [
            TS,
            TS + 0.25,
            str(TS),
            "2026-03-01",
            "1/3/2026",
            "+262142-12-31T23:59:59Z",
            "9999-12-31",
            "EUR",
            "1,5",
            [],
            2**63,
        ]
    ),
)
records = st.dictionaries(st.sampled_from([*EVENT, "currency"]), scalars, max_size=2).map(lambda row: message(**row))
relations = st.sampled_from(
    [
        {},
        {"time_unit": "s", "decimal": ","},
        {"time_format": "%y%m%d", "time_zone": "America/New_York"},
        {"date_order": "dmy", "time_zone": "Europe/Prague"},
    ]
)


@settings(max_examples=60)
@given(st.lists(records | st.binary(max_size=8) | st.none(), max_size=6), relations)
def test_a_batch_gives_what_its_values_give_one_by_one(values, relation):
    events, rejected = decode(*values, **relation)
    alone = [decode(value, **relation) for value in values]
    assert sorted([*events["row"], *(one.row for one in rejected)]) == list(range(len(values)))
    assert events.drop("row").rows() == [row for frame, _ in alone for row in frame.drop("row").rows()]
    assert [one.reason for one in rejected] == [one.reason for _, refused in alone for one in refused]
    assert {one.reason for one in rejected} <= set(REASONS)


ids = st.text(min_size=1, max_size=8).filter(str.strip)
amounts = st.floats(-1e78, 1e78).map(lambda amount: amount + 0.0)
rows = st.tuples(
    st.integers(315_532_800_000, NOW), st.just("transfer"), st.none() | ids, ids, ids, amounts, st.none() | ids
)


@settings(max_examples=60)
@given(
    st.lists(rows, max_size=5), relations, st.sampled_from([{}, {"src": "payer.id", "ts": "payer.at", "dst": "^a b$"}])
)
def test_encoded_events_decode_to_themselves(rows, relation, fields):
    configured = Settings(currency="USD", rates={"EUR": 1.1}, relations={"transfer": relation | {"fields": fields}})
    values = encode_messages(pl.DataFrame(rows, EVENT, orient="row"), configured, "transfer")
    events, rejected = MessageDecoder(configured, "transfer").decode(values, NOW)
    assert (events.drop("row").rows(), rejected) == (rows, [])
