import json
import logging
import sys

import pytest

from linkstream.streams.logs import JsonFormatter, TextFormatter


@pytest.mark.parametrize("formatter", [TextFormatter(), JsonFormatter()])
def test_an_unforeseen_error_is_logged_with_its_place_and_without_its_text(formatter):
    client = "account:" + "a17"
    try:
        {}[client]
    except KeyError:
        record = logging.LogRecord("linkstream", logging.ERROR, __file__, 1, "stopped", (), sys.exc_info())

    line = formatter.format(record)

    text = json.loads(line)["exception"] if isinstance(formatter, JsonFormatter) else line
    assert "test_logs.py" in text
    assert text.endswith("KeyError")
    assert client not in line
