"""One broker with a listener for each kind of security, an authorizer, and certificates made for the run."""

import base64
import json
import subprocess
import time
from contextlib import closing, contextmanager
from pathlib import Path
from typing import NamedTuple

from kafka import KafkaAdminClient
from kafka.admin import UserScramCredentialUpsertion

from linkstream.streams import broker as kafka

USER, PASSWORD, KEY_PASSWORD = "linkstream", "pa55 w0rd-hunter2", "key-hunter2"
PROTOCOLS = {"PLAINTEXT": "PLAINTEXT", "TLS": "SSL", "MUTUAL": "SSL", "LOGIN": "SASL_SSL", "CLEAR": "SASL_PLAINTEXT"}
MODULES = {
    "plain": f'plain.PlainLoginModule required user_{USER}="{PASSWORD}" user_nobody="{PASSWORD}"',
    "scram-sha-256": "scram.ScramLoginModule required",
    "scram-sha-512": "scram.ScramLoginModule required",
    "oauthbearer": 'oauthbearer.OAuthBearerLoginModule required unsecuredLoginStringClaim_sub="broker"',
}
SESSION_MS = 2000  # after which the LOGIN listener ends a connection that has not logged in again


class Secured(NamedTuple):
    addresses: dict[str, str]  # by listener
    folder: Path


def token(seconds=3600):
    """An unsigned JSON Web Token, which Kafka's built-in validator accepts."""
    parts = ({"alg": "none"}, {"sub": USER, "exp": int(time.time()) + seconds})
    return "".join(base64.urlsafe_b64encode(json.dumps(part).encode()).decode().rstrip("=") + "." for part in parts)


def _certificate(folder, name, *options):
    key = ["-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-keyout", f"{name}.key"]
    command = ["openssl", "req", "-x509", *key, "-subj", f"/CN={name}", "-out", f"{name}.pem", *options]
    subprocess.run(command, cwd=folder, check=True, capture_output=True)


def _certificates(folder):
    for authority in ("ca", "stranger"):
        _certificate(folder, authority, "-noenc", "-addext", "keyUsage=keyCertSign,digitalSignature")
    signed = ["-CA", "ca.pem", "-CAkey", "ca.key", "-addext", "basicConstraints=CA:false"]
    _certificate(folder, "broker", *signed, "-noenc", "-addext", "subjectAltName=IP:127.0.0.1")
    _certificate(folder, USER, *signed, "-passout", f"pass:{KEY_PASSWORD}")
    (folder / "keystore.pem").write_text((folder / "broker.key").read_text() + (folder / "broker.pem").read_text())


@contextmanager
def secured_broker(folder):
    _certificates(folder)
    ports = {name: kafka.free_port() for name in (*PROTOCOLS, "CONTROLLER")}
    addresses = {name: f"127.0.0.1:{port}" for name, port in ports.items()}
    properties = {
        "listeners": ",".join(f"{name}://{address}" for name, address in addresses.items()),
        "advertised.listeners": ",".join(f"{name}://{addresses[name]}" for name in PROTOCOLS),
        "listener.security.protocol.map": ",".join(map(":".join, (PROTOCOLS | {"CONTROLLER": "PLAINTEXT"}).items())),
        "controller.quorum.voters": f"1@{addresses['CONTROLLER']}",
        "num.network.threads": 1,
        "ssl.keystore.type": "PEM",
        "ssl.keystore.location": folder / "keystore.pem",
        "ssl.truststore.type": "PEM",
        "ssl.truststore.location": folder / "ca.pem",
        "ssl.principal.mapping.rules": "RULE:^CN=(.*)$/$1/",
        "listener.name.mutual.ssl.client.auth": "required",
        "listener.name.login.connections.max.reauth.ms": SESSION_MS,
        "sasl.enabled.mechanisms": ",".join(MODULES).upper(),
        "listener.name.clear.sasl.enabled.mechanisms": "SCRAM-SHA-256",
        "authorizer.class.name": "org.apache.kafka.metadata.authorizer.StandardAuthorizer",
        "super.users": "User:ANONYMOUS",
    } | {
        f"listener.name.{listener}.{mechanism}.sasl.jaas.config": f"org.apache.kafka.common.security.{module};"
        for listener in ("login", "clear")
        for mechanism, module in MODULES.items()
    }
    with kafka.running(ports["PLAINTEXT"], folder, properties):
        with closing(KafkaAdminClient(bootstrap_servers=addresses["PLAINTEXT"])) as admin:
            for mechanism in ("SCRAM-SHA-256", "SCRAM-SHA-512"):
                admin.alter_user_scram_credentials([UserScramCredentialUpsertion(USER, mechanism, PASSWORD)])
        yield Secured(addresses, folder)
