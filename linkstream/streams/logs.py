"""Logging for the workers, as text or as one JSON object per line. Messages hold no ids, amounts or secrets."""

import json
import logging
import traceback
from datetime import UTC, datetime
from typing import Any

from linkstream.schemas.settings import Settings


class TextFormatter(logging.Formatter):
    def __init__(self) -> None:
        super().__init__("%(asctime)s %(levelname)s %(name)s: %(message)s")

    def formatException(self, info: Any) -> str:
        """Where it was raised, and its type. An unforeseen error's own text may quote an event, so it is left out."""
        kind, _, frames = info
        return "".join(traceback.format_tb(frames)) + getattr(kind, "__qualname__", "")


class JsonFormatter(TextFormatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "process": record.process,
            "message": record.getMessage(),
        }
        return json.dumps(entry | ({"exception": self.formatException(record.exc_info)} if record.exc_info else {}))


def configure_logs(settings: Settings) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(JsonFormatter() if settings.logs.format == "json" else TextFormatter())
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.captureWarnings(True)
    logging.getLogger("linkstream").setLevel(logging.INFO)
    # These log every retry. What matters reaches linkstream as an exception.
    for name in ("aiokafka", "kafka", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    for name in ("faust", "mode", "linkstream.streams.faust_driver"):
        logging.getLogger(name).setLevel(logging.ERROR)
