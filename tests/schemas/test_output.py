import json
from io import BytesIO

import fastavro
import msgspec
import polars as pl
import pytest
from jsonschema import Draft202012Validator
from typer.testing import CliRunner

from linkstream.cli.main import app
from linkstream.offline.replay import Replay
from linkstream.schemas.definitions import DeadLetter
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import in_order
from linkstream.schemas.messages import MessageDecoder, encode_messages
from linkstream.schemas.output import RecordEncoder, json_value
from linkstream.schemas.records import FEATURE_TOPICS, as_json
from linkstream.schemas.settings import Settings
from tests.histories import START, event, frame, simulated
from tests.models import random_model
from tests.tools import ROOT, json_server, schema_registry

SHIPPED = ROOT / "docs/schemas"


def validator(name):
    schema = json.loads((SHIPPED / f"{name}.schema.json").read_text())
    Draft202012Validator.check_schema(schema)
    return Draft202012Validator(schema)


@pytest.fixture(scope="module")
def records():
    odd = frame(event(0, "é\x00", "007", amount=1e77), event(1, "007", "007"))
    events = in_order(pl.concat([odd, simulated(400, 30, 20)]))
    replay = Replay(random_model(), events)
    edges, refresh = pl.concat(replay.records()), replay.as_of(events["ts"][-1] + 1)
    nodes = refresh.snapshot.live.nonzero()[0]
    return dict(zip(FEATURE_TOPICS, [edges, refresh.embeddings(nodes), refresh.links(nodes)], strict=True))


def test_the_shipped_schemas_are_those_that_the_definitions_give(tmp_path):
    assert CliRunner().invoke(app, ["schemas", "-o", str(tmp_path)]).exit_code == 0
    assert {f.name: f.read_text() for f in tmp_path.iterdir()} == {f.name: f.read_text() for f in SHIPPED.iterdir()}


@pytest.mark.parametrize("suffix", FEATURE_TOPICS)
def test_real_records_have_exactly_the_fields_and_types_of_their_json_schema(records, suffix):
    schema = validator(suffix)
    for record in map(json.loads, as_json(records[suffix])):
        schema.validate(record)
    for field in record:
        assert not schema.is_valid({name: value for name, value in record.items() if name != field})


@pytest.mark.parametrize("suffix", FEATURE_TOPICS)
def test_avro_holds_the_same_records_under_the_shipped_schema(records, suffix):
    with schema_registry() as (url, subjects):
        settings = Settings(name="bank", output={"format": "avro"}, schema_registry={"url": url})
        values = RecordEncoder(settings).encode(suffix, records[suffix])
        assert [json.loads(json_value(settings, value)) for value in values] == records[suffix].to_dicts()
    shipped = json.loads((SHIPPED / f"{suffix}.avsc").read_text())
    number, registered = subjects[f"bank.{suffix}-value"]
    assert json.loads(registered) == shipped
    assert {value[:5] for value in values} == {b"\x00\x00\x00\x00" + bytes([number])}
    first = fastavro.schemaless_reader(BytesIO(values[0][5:]), shipped)
    assert first["model"] == random_model().fingerprint


def test_events_and_dead_letters_fit_their_schemas():
    for value in encode_messages(frame(event(0), event(1, id="1", category="rent")), Settings(), "transfer"):
        validator("events").validate(json.loads(value))
    assert not validator("events").is_valid({"ts": START, "src": "a"})
    for letter in (DeadLetter("t", 0, 7, "malformed", "why", b"\xff"), DeadLetter("t", 0, 8, "null_value", "", None)):
        validator("dead-letters").validate(json.loads(msgspec.json.encode(letter)))
        assert fastavro.validate(
            msgspec.structs.asdict(letter), json.loads((SHIPPED / "dead-letters.avsc").read_text())
        )


def test_an_event_written_with_the_shipped_avro_schema_is_read():
    schema = (SHIPPED / "events.avsc").read_text()
    fastavro.schemaless_writer(body := BytesIO(), json.loads(schema), {"ts": START, "src": "a", "dst": 7})
    with json_server(lambda *_: (200, {"schema": schema})) as url:
        decoder = MessageDecoder(Settings(schema_registry={"url": url}), "transfer")
        events, _ = decoder.decode([b"\x00\x00\x00\x00\x01" + body.getvalue()], START)
    assert events.select("ts", "src", "dst").rows() == [(START, "a", "7")]


def test_avro_output_without_a_registry_that_accepts_it_is_refused():
    with pytest.raises(LinkstreamError, match=r"set url under \[schema_registry\]"):
        RecordEncoder(Settings(output={"format": "avro"}))
    with json_server(lambda *_: (409, {})) as url, pytest.raises(LinkstreamError, match=r"probabilities-value.*409"):
        RecordEncoder(Settings(output={"format": "avro"}, schema_registry={"url": url}))
