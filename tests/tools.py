"""Programs and servers that tests need beside Kafka."""

import os
import shutil
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from json import dumps, loads
from pathlib import Path
from threading import Thread

import pytest

ROOT = Path(__file__).parents[1]


def require(program):
    """Its path. Without it a test skips, or fails in CI."""
    if found := shutil.which(program):
        return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"needs {program} on the path")


@contextmanager
def json_server(answer):
    """The URL of a server on loopback. `answer(path, headers, body)` gives each request's status and page."""

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            status, page = answer(self.path, self.headers, self.rfile.read(int(self.headers["Content-Length"] or 0)))
            self.send_response(status)
            self.end_headers()
            self.wfile.write(dumps(page).encode())

        do_POST = do_GET

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


@contextmanager
def schema_registry():
    """A mock registry's URL, and the id and schema of each subject registered with it."""
    subjects = {}

    def answer(path, headers, body):
        if path.startswith("/subjects/"):
            return 200, {"id": subjects.setdefault(path.split("/")[2], (len(subjects) + 1, loads(body)["schema"]))[0]}
        return 200, {"schema": dict(subjects.values())[int(path.removeprefix("/schemas/ids/"))]}

    with json_server(answer) as url:
        yield url, subjects
