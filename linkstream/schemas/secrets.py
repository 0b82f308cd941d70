"""A secret is given in a setting, usually through its variable, or in a file."""

from base64 import b64encode
from pathlib import Path
from urllib.request import Request

from pydantic import SecretStr

from linkstream.schemas.errors import LinkstreamError


def read_secret(value: SecretStr | None, file: Path | None) -> str:
    """The file's text without its line ending, or else the value, or else nothing."""
    if file is None:
        return value.get_secret_value() if value else ""
    try:
        return file.read_text("utf-8").rstrip("\r\n")
    except OSError as error:
        raise LinkstreamError(f"cannot read the secret in {file}: {error.strerror}") from None
    except UnicodeDecodeError:
        raise LinkstreamError(f"expected UTF-8 text in the secret file {file}") from None


def log_in(request: Request, name: str, password: str) -> None:
    """With HTTP's basic scheme. The header does not follow a redirect."""
    request.add_unredirected_header("Authorization", f"Basic {b64encode(f'{name}:{password}'.encode()).decode()}")
