import json
from datetime import UTC, datetime
from decimal import Decimal
from io import BytesIO
from types import SimpleNamespace

import fastavro
import pytest

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.messages import MessageDecoder
from linkstream.schemas.settings import Settings
from tests.tools import json_server

TS = 1_772_357_400_123
PARTY = {"type": "record", "name": "bank.Party", "fields": [{"name": "id", "type": ["long", "string"]}]}
MILLIS = {"type": "long", "logicalType": "timestamp-millis"}
FIELDS = [
    {"name": "ts", "type": MILLIS},
    {"name": "payer", "type": "bank.Party"},
    {"name": "payee", "type": ["null", "bank.Party"]},
    {"name": "amount", "type": [{"type": "bytes", "logicalType": "decimal", "precision": 18, "scale": 3}, "double"]},
]
ADDED = [{"name": "expires", "type": MILLIS}, {"name": "category", "type": "string"}]
SCHEMAS = {
    n: {"type": "record", "name": "Payment", "fields": fields} for n, fields in ((1, FIELDS), (2, ADDED + FIELDS))
}
REFERENCES = [{"name": "bank.Party", "subject": "party", "version": 1}]
PAGES = {
    **{f"/schemas/ids/{n}": {"schema": json.dumps(schema), "references": REFERENCES} for n, schema in SCHEMAS.items()},
    "/schemas/ids/3": {"schema": "message Payment {}", "schemaType": "PROTOBUF"},
    "/subjects/party/versions/1": {"schema": json.dumps(PARTY)},
}


@pytest.fixture
def registry():
    def answer(path, headers, _):
        state.requests.append(path)
        if headers["Authorization"] != "Basic dXNlcjpzZWNyZXQ=":
            return 401, {}
        if state.outage:
            return state.outage, {}
        return (200, PAGES[path]) if path in PAGES else (404, {"error_code": 40403})

    state = SimpleNamespace(requests=[], outage=None)
    with json_server(answer) as state.url:
        yield state


def decoder(registry, password="secret"):
    access = {"url": registry.url, "username": "user", "password": password}
    relation = {"fields": {"src": "payer.id", "dst": "payee.id"}, "decimal": ","}
    return MessageDecoder(Settings(schema_registry=access, relations={"transfer": relation}), "transfer")


def avro(number=1, **fields):
    named = {}
    fastavro.parse_schema(PARTY, named)
    moment = datetime(2026, 3, 1, 9, 30, 0, 123_000, UTC)
    record = {"ts": moment, "payer": {"id": 7}, "payee": {"id": "007"}, "amount": Decimal("1.234")} | fields
    body = BytesIO()
    fastavro.schemaless_writer(body, fastavro.parse_schema(SCHEMAS[number], named), record)
    return b"\0" + number.to_bytes(4) + body.getvalue()


def test_nested_fields_decimals_added_fields_and_json_share_a_topic(registry):
    as_json = json.dumps({"ts": TS, "payer": {"id": 7}, "payee": {"id": "007"}, "amount": 1.234}).encode()
    events, rejected = decoder(registry).decode([avro(), as_json, avro(2, expires=2**63 - 1, category="rent")], TS)
    event = (TS, "transfer", None, "7", "007", 1.234)
    assert (events.rows(), rejected) == ([(*event, None, 0), (*event, None, 1), (*event, "rent", 2)], [])


def test_a_schema_is_fetched_once(registry):
    decode = decoder(registry).decode
    assert [decode([avro(), avro()], TS)[0].height for _ in range(2)] == [2, 2]
    assert registry.requests == ["/schemas/ids/1", "/subjects/party/versions/1"]


def test_bad_records_are_rejected_and_the_rest_go_through(registry):
    bad = [
        (avro()[:-2], "malformed"),
        (avro() + b"x", "malformed"),
        (b"\0\0", "malformed"),
        (b"\0\0\0\0\x09abc", "unknown_schema"),
        (b"\0\0\0\0\x03abc", "unknown_schema"),
        (avro(payee=None), "missing_field"),
        (avro(amount=float("nan")), "bad_amount"),
        (avro(payer={"id": "x" * 70_000}), "too_large"),
        (None, "null_value"),
    ]
    events, rejected = decoder(registry).decode([*(value for value, _ in bad), avro()], TS)
    assert events["row"].to_list() == [len(bad)]
    assert [one.reason for one in rejected] == [reason for _, reason in bad]


@pytest.mark.parametrize("status", [404, 503])
def test_an_outage_raises_and_the_same_batch_decodes_afterwards(registry, status):
    decode = decoder(registry).decode
    registry.outage = status
    with pytest.raises(LinkstreamError, match=str(status)):
        decode([avro()], TS)
    registry.outage = None
    assert decode([avro()], TS)[0].height == 1


def test_a_stopped_registry_raises():
    with json_server(None) as url:
        registry = SimpleNamespace(url=url)
    with pytest.raises(LinkstreamError, match="registry is up"):
        decoder(registry).decode([avro()], TS)


def test_a_wrong_password_raises_without_showing_it(registry):
    with pytest.raises(LinkstreamError, match="401") as raised:
        decoder(registry, "hunter2").decode([avro()], TS)
    assert "hunter2" not in str(raised.value)
