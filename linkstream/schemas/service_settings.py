"""The settings that fit a worker to its platform: security, logs and the format of the output."""

from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, SecretStr, model_validator

from linkstream.schemas.input_settings import Section

TLS_KEYS = {"ca_file", "cert_file", "key_file", "key_password", "key_password_file"}
TOKEN_KEYS = {"token_file", "token_url", "scope", "extensions"}
SASL_KEYS = {"mechanism", "username", "password", "password_file"} | TOKEN_KEYS
SAFE_URL = r"^(https://[^@\s]+|http://(127\.0\.0\.1|localhost)(:\d+)?(/[^@\s]*)?)$"


class Security(Section):
    """How every client reaches the brokers. Files are read for each new client, so they can be rotated."""

    protocol: Literal["PLAINTEXT", "SSL", "SASL_SSL", "SASL_PLAINTEXT"] = "PLAINTEXT"
    ca_file: Path | None = None
    cert_file: Path | None = None
    key_file: Path | None = None
    key_password: SecretStr | None = None
    key_password_file: Path | None = None
    mechanism: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512", "OAUTHBEARER"] | None = None
    username: str | None = None
    password: SecretStr | None = None
    password_file: Path | None = None
    token_file: Path | None = None
    token_url: Annotated[str, Field(pattern=SAFE_URL)] | None = None
    scope: str | None = None
    extensions: dict[str, str] = Field(default_factory=dict)

    @property
    def has_tls(self) -> bool:
        return self.protocol.endswith("SSL")

    @model_validator(mode="after")
    def _is_complete(self) -> Self:
        """A setting that would be ignored is refused: a `ca_file` must never end in a plain connection."""
        given, has_sasl = {key for key, value in self if value}, self.protocol.startswith("SASL")
        for keys, applies, need in (
            (TLS_KEYS, self.has_tls, "protocol SSL or SASL_SSL"),
            (SASL_KEYS, has_sasl, "protocol SASL_SSL or SASL_PLAINTEXT"),
            (TOKEN_KEYS, self.mechanism == "OAUTHBEARER", "mechanism OAUTHBEARER"),
            ({"key_file", "key_password", "key_password_file"}, self.cert_file, "cert_file"),
        ):
            if keys & given and not applies:
                raise ValueError(f"{min(keys & given)} needs {need}")
        for pair in (("password", "password_file"), ("key_password", "key_password_file"), ("token_file", "token_url")):
            if given.issuperset(pair):
                raise ValueError(f"expected {' or '.join(pair)}, got both")
        if has_sasl and not self.mechanism:
            raise ValueError(f"protocol {self.protocol} needs a mechanism")
        if self.mechanism == "OAUTHBEARER" and not (self.token_file or self.token_url):
            raise ValueError("mechanism OAUTHBEARER needs token_file or token_url")
        if has_sasl and not self.token_file and not (self.username and (self.password or self.password_file)):
            raise ValueError(f"mechanism {self.mechanism} needs username, and password or password_file")
        return self


class Logs(Section):
    format: Literal["text", "json"] = "text"


class Output(Section):
    format: Literal["json", "avro"] = "json"
