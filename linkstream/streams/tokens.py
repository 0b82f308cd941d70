"""Bearer tokens for SASL OAUTHBEARER: from a file, or from an OAuth server by the client credentials grant."""

import asyncio
import ssl
import time
from http.client import HTTPException
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

import msgspec
from aiokafka.abc import AbstractTokenProvider as AsyncProvider
from kafka.net.sasl.oauth import AbstractTokenProvider as BlockingProvider

from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.secrets import log_in, read_secret
from linkstream.schemas.service_settings import Security

TIMEOUT_SECONDS = 10
USED_SHARE = 0.5  # of a token's life, after which new connections get a new one


class Grant(msgspec.Struct):
    access_token: str
    expires_in: float = 60


_grants: dict[tuple[str | None, ...], tuple[str, float]] = {}  # each client's token, and when to renew it


def current_token(security: Security) -> str:
    if security.token_url is None:
        return read_secret(None, security.token_file)
    client = (security.token_url, security.username, security.scope)
    if client not in _grants or _grants[client][1] <= time.monotonic():
        grant = _request(security.token_url, security)
        _grants[client] = grant.access_token, time.monotonic() + grant.expires_in * USED_SHARE
    return _grants[client][0]


def _request(url: str, security: Security) -> Grant:
    form = {"grant_type": "client_credentials"} | ({"scope": security.scope} if security.scope else {})
    request, password = Request(url, urlencode(form).encode()), read_secret(security.password, security.password_file)
    log_in(request, quote_plus(security.username or ""), quote_plus(password))
    try:
        context = ssl.create_default_context()
        if security.ca_file:
            context.load_verify_locations(security.ca_file)
        with urlopen(request, timeout=TIMEOUT_SECONDS, context=context) as response:
            return msgspec.json.decode(response.read(), type=Grant, strict=False)
    except (OSError, HTTPException, msgspec.DecodeError) as error:
        raise LinkstreamError(
            f"expected a token from {url}, got {error}. "
            "Check token_url, username, password and scope under [kafka.security]"
        ) from None


class BlockingTokens(BlockingProvider):
    def __init__(self, security: Security) -> None:
        self._security = security

    def token(self) -> str:
        try:
            return current_token(self._security)
        except LinkstreamError as error:
            raise ConnectionError(str(error)) from None  # which both clients retry

    def extensions(self) -> dict[str, str]:
        return self._security.extensions


class AsyncTokens(AsyncProvider):
    def __init__(self, security: Security) -> None:
        self._tokens = BlockingTokens(security)

    async def token(self) -> str:
        return await asyncio.to_thread(self._tokens.token)

    def extensions(self) -> dict[str, str]:
        return self._tokens.extensions()
