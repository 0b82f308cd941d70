"""Serves /metrics, /healthz and /readyz for every process that one `run` starts."""

import threading
from collections.abc import Callable, Iterable
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from prometheus_client import CONTENT_TYPE_LATEST, Metric, generate_latest

from linkstream.schemas.errors import LinkstreamError

PROBES = {"/healthz": "linkstream_healthy", "/readyz": "linkstream_ready"}


class Merged:
    """Several processes' metrics as one registry. Their samples differ in a label, such as `stage`."""

    def __init__(self, gather: Callable[[], Iterable[Metric]]) -> None:
        self._gather = gather

    def collect(self) -> Iterable[Metric]:
        families: dict[str, Metric] = {}
        for family in self._gather():
            if families.setdefault(family.name, family) is not family:
                families[family.name].samples += family.samples
        return families.values()


def serve(address: str, metrics: Merged, roles: list[str]) -> None:
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self) -> None:
            path = self.path.partition("?")[0]
            if path == "/metrics":
                self._answer(200, generate_latest(metrics), CONTENT_TYPE_LATEST)
            elif path in PROBES:
                samples = [sample for family in metrics.collect() for sample in family.samples]
                passing = {sample.labels["role"] for sample in samples if sample.name == PROBES[path] and sample.value}
                lines = "".join(f"{role}: {'ok' if role in passing else 'no'}\n" for role in roles)
                self._answer(200 if passing.issuperset(roles) else 503, lines.encode())
            else:
                self._answer(404, b"try /metrics, /healthz or /readyz\n")

        def _answer(self, status: int, body: bytes, kind: str = "text/plain") -> None:
            self.send_response(status)
            self.send_header("Content-Type", kind)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_: object) -> None:
            pass

    host, _, port = address.rpartition(":")
    try:
        server = ThreadingHTTPServer((host, int(port)), Handler)
    except (OSError, OverflowError) as error:
        raise LinkstreamError(
            f"cannot serve metrics on {address}: {error}. Give each worker on one machine its own metrics.address, "
            "for example with LINKSTREAM_METRICS__ADDRESS=127.0.0.1:9465"
        ) from None
    threading.Thread(target=server.serve_forever, daemon=True).start()
