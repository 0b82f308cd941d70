"""Logging for the workers. Messages hold no ids, amounts or secrets."""

import logging

from linkstream.schemas.settings import Settings


def configure_logs(settings: Settings) -> None:
    logging.basicConfig(level=logging.WARNING, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
    logging.getLogger("linkstream").setLevel(logging.INFO)
    # These log every retry. What matters reaches linkstream as an exception.
    for name in ("aiokafka", "kafka", "asyncio"):
        logging.getLogger(name).setLevel(logging.CRITICAL)
    for name in ("faust", "mode", "linkstream.streams.drivers"):
        logging.getLogger(name).setLevel(logging.ERROR)
