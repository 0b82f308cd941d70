"""The REST interface of a Confluent-compatible schema registry."""

import json
import ssl
from http.client import HTTPException
from typing import Any
from urllib.error import HTTPError
from urllib.request import Request, urlopen

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.input_settings import SchemaRegistry
from linkstream.schemas.secrets import log_in, read_secret

TIMEOUT_SECONDS = 5
SCHEMA_NOT_FOUND = b"40403"
CONTENT_TYPE = {"Content-Type": "application/vnd.schemaregistry.v1+json"}


def ask(registry: SchemaRegistry, path: str, posted: object = None) -> dict[str, Any] | None:
    """None only where the registry itself says that it has no such schema."""
    url = f"{registry.url.rstrip('/')}/{path}"
    request = Request(url) if posted is None else Request(url, json.dumps(posted).encode(), CONTENT_TYPE)
    if registry.username:
        log_in(request, registry.username, read_secret(registry.password, registry.password_file))
    try:
        context = ssl.create_default_context(cafile=registry.ca_file) if registry.ca_file else None
        try:
            with urlopen(request, timeout=TIMEOUT_SECONDS, context=context) as response:
                return dict(json.load(response))
        except HTTPError as error:
            if error.code == 404 and SCHEMA_NOT_FOUND in error.read():
                return None
            raise
    except (OSError, HTTPException, ValueError, TypeError) as error:
        raise LinkstreamError(
            f"expected a schema from {url}, got {error}. Check that the registry is up, and the url, "
            "username, password and ca_file under [schema_registry]"
        ) from None
