"""TLS to the brokers."""

import ssl

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.secrets import read_secret
from linkstream.schemas.service_settings import Security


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
