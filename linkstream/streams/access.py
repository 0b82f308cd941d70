"""Says why a secured cluster refuses us. Both Kafka clients would retry in silence, and then report a timeout."""

import asyncio
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from typing import Any

from aiokafka.conn import collect_hosts, create_conn
from aiokafka.errors import KafkaError, SaslAuthenticationFailed, UnsupportedSaslMechanismError
from aiokafka.protocol.metadata import MetadataRequest

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.service_settings import Security
from linkstream.streams.tokens import current_token

ANSWER_MS = 5000


def check_access(security: Security, bootstrap_servers: list[str], **arguments: Any) -> None:
    """Raise if a broker refuses, and none accepts. Brokers that are merely down are left to the clients."""
    if security.mechanism == "OAUTHBEARER":
        current_token(security)
    refusal = None
    with ThreadPoolExecutor(1) as thread:  # the caller may be inside an event loop
        for host, port, _ in collect_hosts(bootstrap_servers):
            error = thread.submit(asyncio.run, _attempt(host, port, arguments)).result()
            if error is None:
                return
            refusal = _explain(error, f"{host}:{port}", security) or refusal
    if refusal:
        raise LinkstreamError(refusal)


async def _attempt(host: str, port: int, arguments: dict[str, Any]) -> BaseException | None:
    try:
        with closing(await create_conn(host, port, request_timeout_ms=ANSWER_MS, **arguments)) as connection:
            answer = await connection.send(MetadataRequest([]))
    except (OSError, KafkaError) as error:
        return error.__cause__ if isinstance(error.__cause__, ssl.SSLError) else error
    # aiokafka takes the answer to a refused token for consent. The broker then tells it nothing.
    is_refused = arguments.get("sasl_mechanism") == "OAUTHBEARER" and not answer.brokers
    return SaslAuthenticationFailed("the token was not accepted") if is_refused else None


def _explain(error: BaseException, broker: str, security: Security) -> str | None:
    match error:
        case ssl.SSLCertVerificationError():
            return (
                f"the certificate of {broker} is not trusted: {error.verify_message}. Set kafka.security.ca_file "
                "to the authority that signed it, and use a name from the certificate in kafka.brokers"
            )
        case ssl.SSLError() if not isinstance(error, ssl.SSLEOFError):
            return (
                f"{broker} refused the TLS connection: {error.reason}. If it asks for a client certificate, "
                "set cert_file and key_file under [kafka.security] to one that it trusts"
            )
        case UnsupportedSaslMechanismError():
            return f"{broker} does not offer {security.mechanism}. Set kafka.security.mechanism to one that it does"
        case SaslAuthenticationFailed():
            return (
                f"{broker} refused the {security.mechanism} login: {error.args[0]}. "
                "Check the credentials under [kafka.security]"
            )
    return None
