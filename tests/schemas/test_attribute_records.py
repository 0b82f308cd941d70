import json

import polars as pl
import pytest
from pydantic import ValidationError

from linkstream.schemas.attributes import decode_attributes, encode_attributes, values_of
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.files import read_events
from linkstream.schemas.rules import REASONS
from linkstream.schemas.settings import Settings
from tests.histories import START
from tests.nodes import SETTINGS

GOOD = {"ts": "2023-11-15T00:00:00Z", "node": "007", "age": 41.5, "segment": 7, "products": ["loan", "card", "loan"]}


def decode(*values):
    return decode_attributes(SETTINGS, [json.dumps(v).encode() if isinstance(v, dict) else v for v in values], START)


def test_messages_and_every_kind_of_file_give_the_same_events(tmp_path):
    records = [GOOD, {"ts": GOOD["ts"], "node": "m", "type": "merchant", "ignored": 1}]
    events = decode(*records)[0].drop("row")
    assert events.select("ts", "src").rows() == [(START, "007"), (START, "m")]
    assert [(each.type, each.numbers, each.words) for each in values_of(events)] == [
        ("account", {"age": 41.5}, {"segment": ["7"], "products": ["card", "loan"]}),
        ("merchant", {"age": None}, {"segment": [], "products": []}),
    ]
    (tmp_path / "a.jsonl").write_text("\n".join(map(json.dumps, records)))
    (tmp_path / "a.csv").write_text(
        "node,type,ts,age,segment,products\n007,,2023-11-15,41.5,7,loan card\nm,merchant,2023-11-15,,,\n"
    )
    pl.DataFrame(records).write_parquet(tmp_path / "a.parquet")
    for file in tmp_path.iterdir():
        assert read_events([f"attributes={file}"], SETTINGS).equals(events), file.name
    keys, messages = encode_attributes(events, SETTINGS)
    assert keys.to_list() == [b"account:007", b"merchant:m"]
    assert decode(*messages)[0].drop("row").equals(events)


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        (None, "null_value"),
        (b"[1]", "malformed"),
        (b'{"node": "\xff"}', "malformed"),
        (GOOD | {"ts": None}, "missing_field"),
        (GOOD | {"ts": "2999-01-01"}, "bad_time"),
        (GOOD | {"ts": [1]}, "bad_time"),
        (GOOD | {"node": " "}, "missing_field"),
        (GOOD | {"node": 1.5}, "bad_id"),
        (GOOD | {"node": "x" * 300}, "bad_id"),
        (GOOD | {"type": "planet"}, "bad_id"),
        (GOOD | {"age": "old"}, "bad_attribute"),
        (GOOD | {"age": "nan"}, "bad_attribute"),
        (GOOD | {"age": 10**400}, "bad_attribute"),
        (GOOD | {"segment": ["a"]}, "bad_attribute"),
        (GOOD | {"products": [{}]}, "bad_attribute"),
        (GOOD | {"products": list(range(5000))}, "too_large"),
    ],
)
def test_a_bad_message_is_refused_and_its_neighbours_are_not(value, reason):
    events, rejected = decode(GOOD, value, GOOD)
    assert events["row"].to_list() == [0, 2]
    assert [(each.row, each.reason) for each in rejected] == [(1, reason)]
    assert reason in REASONS


def test_a_bad_file_or_setting_is_named(tmp_path):
    file = tmp_path / "a.csv"
    file.write_text("node,ts,age,segment,products\na,2023-11-15,1,,\nb,2023-11-15,old,,\n")
    with pytest.raises(LinkstreamError, match=r"a\.csv, data row 2, field 'age': expected a finite number"):
        read_events([f"attributes={file}"], SETTINGS)
    with pytest.raises(LinkstreamError, match="expected a column 'income'"):
        read_events([f"attributes={file}"], Settings(attributes={"numbers": ["income"]}))
    with pytest.raises(LinkstreamError, match=r"under \[attributes\]"):
        read_events([f"attributes={file}"], Settings())
    with pytest.raises(ValidationError, match="each attribute once"):
        Settings(attributes={"numbers": ["age"], "tokens": ["age"]})
    with pytest.raises(ValidationError, match="Give the relation another name"):
        Settings(relations={"attributes": {"topic": "t", "src": "a", "dst": "b"}})
