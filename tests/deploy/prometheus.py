"""A real Prometheus with the shipped rules, their times shortened."""

import json
import re
import subprocess
import time
from contextlib import suppress
from urllib.parse import urlencode
from urllib.request import urlopen

from linkstream.streams.broker import free_port
from tests.cluster import eventually
from tests.tools import ROOT, require


class Prometheus(subprocess.Popen):
    def __init__(self, folder, workers, seconds):
        """Every range in the rules becomes `seconds`, and every wait before firing a third of it."""
        rules = (ROOT / "deploy/prometheus/alerts.yml").read_text()
        rules = re.sub(r"for: \w+", f"for: {seconds // 3}s", re.sub(r"\[\d+[mhd]\]", f"[{seconds}s]", rules))
        rules = re.sub(r"interval: \w+", "interval: 1s", rules)
        scrape = {"job_name": "linkstream", "static_configs": [{"targets": [worker.address for worker in workers]}]}
        config = {"global": {"scrape_interval": "1s", "evaluation_interval": "1s"}, "scrape_configs": [scrape]}
        (folder / "alerts.yml").write_text(rules)
        (folder / "prometheus.yml").write_text(json.dumps(config | {"rule_files": ["alerts.yml"]}))
        self.address, self.began = f"127.0.0.1:{free_port()}", time.time()
        options = [f"--web.listen-address={self.address}", "--storage.tsdb.path=series", "--log.level=warn"]
        super().__init__([require("prometheus"), "--config.file=prometheus.yml", *options], cwd=folder)

    def __exit__(self, *exception):
        self.kill()
        super().__exit__(*exception)

    def history(self, query):
        """The series that a query has given since the start."""
        arguments = urlencode({"query": query, "start": self.began, "end": time.time(), "step": 1})
        with urlopen(f"http://{self.address}/api/v1/query_range?{arguments}", timeout=30) as page:
            return json.load(page)["data"]["result"]

    def wait_for(self, query):
        def answer():
            with suppress(OSError):
                return self.history(query)

        return eventually(answer, pause=0.5)

    def fired(self):
        """Every alert that has fired so far, with its feature if it has one."""
        series = (each["metric"] for each in self.history('ALERTS{alertstate="firing"}'))
        return {f"{each['alertname'].removeprefix('Linkstream')} {each.get('feature', '')}".strip() for each in series}
