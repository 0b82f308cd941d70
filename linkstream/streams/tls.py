"""TLS to the brokers."""

import socket
import ssl
import struct
from contextlib import suppress

from aiokafka.conn import get_ip_port_afi

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.secrets import read_secret
from linkstream.schemas.service_settings import Security

HANDSHAKE_SECONDS = 5
API_VERSIONS = struct.pack(">ihhih", 10, 18, 0, 0, -1)  # the one request that a broker answers before any login


def tls_context(security: Security) -> ssl.SSLContext:
    """It always checks the broker's certificate and name."""
    try:
        context = ssl.create_default_context(cafile=security.ca_file)
    except OSError as error:
        raise LinkstreamError(f"expected PEM certificates in ca_file {security.ca_file}: {error}") from None
    if security.cert_file:
        password = read_secret(security.key_password, security.key_password_file)
        try:
            context.load_cert_chain(security.cert_file, security.key_file, password)
        except OSError as error:
            raise LinkstreamError(
                f"cannot load the client certificate {security.cert_file}: {error}. "
                "Check cert_file, key_file and key_password under [kafka.security]"
            ) from None
    return context


def check_handshake(brokers: list[str], context: ssl.SSLContext) -> None:
    """Say why TLS fails, where the Kafka clients would retry in silence. Brokers that are down are left to them."""
    refusal = None
    for broker in brokers:
        host, port, _ = get_ip_port_afi(broker)
        with suppress(OSError), socket.create_connection((host, port), HANDSHAKE_SECONDS) as plain:
            try:
                with context.wrap_socket(plain, server_hostname=host) as secured:
                    secured.sendall(API_VERSIONS)  # in TLS 1.3 a refused client hears of it only on its first read
                    if secured.recv(1):
                        return
            except ssl.SSLCertVerificationError as error:
                refusal = (
                    f"the certificate of {broker} is not trusted: {error.verify_message}. Set kafka.security.ca_file "
                    "to the authority that signed it, and use a name from the certificate in kafka.brokers"
                )
            except ssl.SSLEOFError:
                continue
            except ssl.SSLError as error:
                refusal = (
                    f"{broker} refused the TLS connection: {error.reason}. If it asks for a client certificate, "
                    "set cert_file and key_file under [kafka.security] to one that it trusts"
                )
    if refusal:
        raise LinkstreamError(refusal)
