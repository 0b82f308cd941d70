import asyncio
import base64
import json
import re
import time
from contextlib import closing

import polars as pl
import pytest
from kafka import KafkaProducer
from kafka import admin as acl

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import in_order
from linkstream.schemas.settings import Settings, load_settings
from linkstream.streams.publish import publish
from linkstream.streams.reading import latest_values
from linkstream.streams.topics import ensure_inputs
from tests.cluster import eventually
from tests.compare import assert_equals_backfill
from tests.histories import START, event, frame, simulated
from tests.secured import KEY_PASSWORD, PASSWORD, SESSION_MS, USER, secured_broker, token
from tests.tools import ROOT, json_server, require

TLS = {"protocol": "SSL", "ca_file": "ca.pem"}
MUTUAL = TLS | {"cert_file": f"{USER}.pem", "key_file": f"{USER}.key", "key_password": KEY_PASSWORD}
LOGIN = TLS | {"protocol": "SASL_SSL", "username": USER, "password": PASSWORD}
SCRAM = LOGIN | {"mechanism": "SCRAM-SHA-512"}
CLEAR = {"protocol": "SASL_PLAINTEXT", "mechanism": "SCRAM-SHA-256", "username": USER, "password_file": "password"}
BEARER = TLS | {"protocol": "SASL_SSL", "mechanism": "OAUTHBEARER"}


@pytest.fixture(scope="module")
def secured(tmp_path_factory):
    require("java")
    require("openssl")
    with secured_broker(tmp_path_factory.mktemp("secured")) as broker:
        for name, text in {"password": f"{PASSWORD}\n", "token": token(), "expired": token(-3600)}.items():
            (broker.folder / name).write_text(text)
        yield broker


@pytest.fixture
def broker(secured):
    return secured.addresses["PLAINTEXT"]


def connect(cluster, secured, listener, security):
    """Point the cluster's settings at a listener. The test's own reader stays on the open one."""
    keys = {key: str(secured.folder / value) if key.endswith("_file") else value for key, value in security.items()}
    nested = {f"kafka__security__{key}": value for key, value in keys.items()}
    cluster.configure(kafka__brokers=secured.addresses[listener], **nested)


def grant_documented_acls(cluster, *on_inputs, without=None):
    rows = re.findall(r"\| (\w+) `(\S+)` \| (prefixed|literal) \| (.+) \|", (ROOT / "docs/security.md").read_text())
    rows += [("Topic", "INPUT", "literal", operation) for operation in on_inputs]
    inputs = [relation.topic for relation in cluster.settings.relations.values()]

    def named(kind, word):
        return kind[re.sub(r"\B([A-Z])", r"_\1", word).upper()]

    grants = [
        acl.ACL(
            f"User:{USER}",
            "*",
            named(acl.ACLOperation, operation),
            acl.ACLPermissionType.ALLOW,
            acl.ResourcePattern(named(acl.ResourceType, kind), name, named(acl.ACLResourcePatternType, pattern)),
        )
        for kind, written, pattern, operations in rows
        if kind != without
        for name in (inputs if written == "INPUT" else [written.replace("NAME", cluster.name)])
        for operation in operations.split(", ")
    ]
    with closing(cluster.admin()) as admin:
        assert not admin.create_acls(grants)["failed"]


def assert_round_trip(cluster):
    """Through kafka-python's administrator, and aiokafka's producer and consumer."""
    grant_documented_acls(cluster, "Write", "Create")
    asyncio.run(publish(cluster.settings, ["transfer"], [frame(event(0, id="sent"))]))
    topic = ensure_inputs(cluster.settings, ["transfer"])["transfer"]
    found = [asyncio.run(latest_values(cluster.settings, partition)) for partition in topic.all]
    assert [json.loads(value)["id"] for each in found for value in each.values()] == ["sent"]


@pytest.mark.parametrize(
    ("listener", "security"),
    [
        ("TLS", TLS),
        ("MUTUAL", MUTUAL),
        ("LOGIN", LOGIN | {"mechanism": "PLAIN"}),
        ("LOGIN", SCRAM),
        ("LOGIN", BEARER | {"token_file": "token"}),
        ("CLEAR", CLEAR),
    ],
)
def test_events_go_through_each_kind_of_listener(cluster, secured, listener, security):
    connect(cluster, secured, listener, security)
    assert_round_trip(cluster)


def test_one_token_from_an_oauth_server_serves_every_client(cluster, secured):
    forms = []

    def answer(path, headers, body):
        if base64.b64decode(headers["Authorization"].removeprefix("Basic ")) != b"linkstream:pa55+w0rd-hunter2":
            return 401, {"error": "invalid_client"}
        forms.append(body)
        return 200, {"access_token": token(), "token_type": "Bearer", "expires_in": 3600}

    with json_server(answer) as url:
        security = LOGIN | BEARER | {"token_url": f"{url}/token", "scope": "kafka"}
        connect(cluster, secured, "LOGIN", security | {"password": "wrong"})
        with pytest.raises(LinkstreamError, match=r"expected a token from .* 401"):
            ensure_inputs(cluster.settings, ["transfer"])
        connect(cluster, secured, "LOGIN", security)
        assert_round_trip(cluster)
    assert forms == [b"grant_type=client_credentials&scope=kafka"]


@pytest.mark.parametrize(
    ("listener", "security", "message"),
    [
        ("LOGIN", SCRAM | {"password": "not hunter2"}, "refused the SCRAM-SHA-512 login"),
        ("LOGIN", LOGIN | {"mechanism": "PLAIN", "password": "not hunter2"}, "refused the PLAIN login"),
        ("LOGIN", BEARER | {"token_file": "expired"}, "refused the OAUTHBEARER login"),
        ("LOGIN", BEARER | {"token_file": "absent"}, "cannot read the secret in .*absent"),
        ("LOGIN", LOGIN | {"mechanism": "PLAIN", "username": "nobody"}, "cannot create the topic .*Authorization"),
        ("CLEAR", CLEAR | {"mechanism": "SCRAM-SHA-512"}, "does not offer SCRAM-SHA-512"),
        ("TLS", TLS | {"ca_file": "stranger.pem"}, "certificate of .* is not trusted.*ca_file"),
        ("TLS", TLS | {"ca_file": "password"}, "expected PEM certificates"),
        ("MUTUAL", TLS, "refused the TLS connection.*cert_file"),
        ("MUTUAL", TLS | {"cert_file": "stranger.pem", "key_file": "stranger.key"}, "refused the TLS connection"),
        ("MUTUAL", MUTUAL | {"key_password": "not hunter2"}, "cannot load the client certificate.*key_password"),
    ],
)
def test_a_refusal_names_its_cause_and_no_secret(cluster, secured, listener, security, message):
    connect(cluster, secured, listener, security)
    with pytest.raises(LinkstreamError, match=message) as refusal:
        ensure_inputs(cluster.settings, ["transfer"])
    assert "hunter2" not in str(refusal.value) + repr(cluster.settings)


def test_a_certificate_for_another_name_is_not_trusted(secured):
    brokers = secured.addresses["TLS"].replace("127.0.0.1", "localhost")
    settings = Settings(kafka={"brokers": brokers, "security": TLS | {"ca_file": secured.folder / "ca.pem"}})
    with pytest.raises(LinkstreamError, match="not trusted: Hostname mismatch"):
        ensure_inputs(settings, ["transfer"])


def test_a_worker_that_may_not_join_its_group_stops_and_says_so(cluster, secured):
    connect(cluster, secured, "LOGIN", SCRAM)
    grant_documented_acls(cluster, without="Group")
    worker = cluster.start("stream")

    assert worker.wait(300) == 1
    assert "GroupAuthorizationFailed" in worker.log.read_text()
    assert "Traceback" not in worker.log.read_text()


def test_workers_with_the_documented_acls_outlive_their_sessions_and_log_no_client_data(cluster, secured):
    events = simulated(2000, 100, 20).with_columns((pl.col("id", "src", "dst") + "-private").name.keep())
    cluster.configure(relations__transfer__topic=f"{cluster.name}-in", relations__card__topic=f"{cluster.name}-cards")
    grant_documented_acls(cluster)
    cluster.publish(events[:1000])
    security = SCRAM | {"ca_file": str(secured.folder / "ca.pem")}
    variables = {f"LINKSTREAM_KAFKA__SECURITY__{key.upper()}": value for key, value in security.items()}
    worker = cluster.start(
        LINKSTREAM_KAFKA__BROKERS=secured.addresses["LOGIN"], LINKSTREAM_LOGS__FORMAT="json", **variables
    ).ready()
    time.sleep(SESSION_MS / 1000)
    cluster.publish(events[1000:])
    cluster.wait_for_refresh(worker, events)
    assert_equals_backfill(cluster, in_order(events))

    bad = {"ts": START, "src": "a-private", "dst": "b-private", "amount": "4713.77 or so"}
    with closing(KafkaProducer(bootstrap_servers=cluster.brokers)) as producer:
        producer.send(f"{cluster.name}-in", json.dumps(bad).encode()).get(30)
    eventually(lambda: worker.metric("dead_letters_total", reason="bad_amount"))
    seen = worker.log.read_text() + worker.get("/metrics")[1]
    assert [text for text in ("hunter2", "-private", "4713.77") if text in seen] == []
    entries = [json.loads(line) for line in worker.log.read_text().splitlines()]
    assert {"time", "level", "logger", "process", "message"} == set(entries[0])
    assert any(entry["message"].startswith("stream owns") for entry in entries)


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ('ca_file = "ca.pem"', "ca_file needs protocol SSL or SASL_SSL"),
        ('protocol = "SSL"\npassword = "hunter2"', "password needs protocol SASL_SSL"),
        ('protocol = "SSL"\nkey_file = "a.key"', "key_file needs cert_file"),
        ('protocol = "SASL_SSL"', "needs a mechanism"),
        ('protocol = "SASL_SSL"\nmechanism = "PLAIN"\npassword = "hunter2"', "needs username"),
        ('protocol = "SASL_SSL"\nmechanism = "OAUTHBEARER"', "needs token_file or token_url"),
        ('protocol = "SASL_SSL"\npassword = "hunter2"\npassword_file = "a"', "password or password_file, got both"),
        ('token_url = "https://me:hunter2@127.0.0.1/token"', "token_url: String should match"),
        ('pasword = "hunter2"', "pasword: unknown setting"),
    ],
)
def test_incomplete_or_ignored_settings_are_refused(tmp_path, lines, message):
    (tmp_path / "linkstream.toml").write_text(f"[kafka.security]\n{lines}")
    with pytest.raises(LinkstreamError, match=message) as refusal:
        load_settings(tmp_path / "linkstream.toml")
    assert "hunter2" not in str(refusal.value)
