import json
import os
import re
import subprocess
import tomllib
from importlib.metadata import version

import pytest
import yaml

from linkstream.schemas.settings import Settings
from tests.tools import ROOT, require

VERSION = version("linkstream")
DEPLOY = ROOT / "deploy"
CHART = DEPLOY / "helm/linkstream"
RULES = yaml.safe_load((DEPLOY / "prometheus/alerts.yml").read_text())
REQUIRED = ["--set", "image.repository=linkstream,model.volume.persistentVolumeClaim.claimName=models"]


def run(program, *words, **variables):
    done = subprocess.run([require(program), *words], capture_output=True, text=True, env=os.environ | variables)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def rendered(*options):
    manifests = yaml.safe_load_all(run("helm", "template", "bank", CHART, *options))
    return {(each["kind"], each["metadata"]["name"]): each for each in manifests if each}


def test_each_alert_fires_on_its_fault_and_not_on_what_resembles_it():
    run("promtool", "check", "config", DEPLOY / "prometheus/prometheus.yml")
    run("promtool", "test", "rules", ROOT / "tests/deploy/alerts.test.yml")


def test_each_alert_has_a_test_and_links_to_its_runbook_entry():
    alerts = {rule["alert"]: rule for group in RULES["groups"] for rule in group["rules"] if "alert" in rule}
    assert list(alerts) == re.findall(r"^## (\w+)$", (ROOT / "docs/runbook.md").read_text(), re.MULTILINE)
    assert set(alerts) == set(re.findall(r'alertname="(\w+)"', (ROOT / "tests/deploy/alerts.test.yml").read_text()))
    for name, rule in alerts.items():
        assert rule["annotations"]["runbook"] == f"docs/runbook.md#{name.lower()}"


def test_compose_opens_ports_on_loopback_only_and_mounts_files_that_exist(tmp_path):
    config = run("docker-compose", "-f", DEPLOY / "compose.yaml", "config", "--format", "json", MODEL=str(tmp_path))
    services = json.loads(config)["services"]
    assert set(services) == {"kafka", "stream", "refresh", "prometheus", "grafana"}
    assert {port["host_ip"] for service in services.values() for port in service.get("ports", ())} == {"127.0.0.1"}
    mounts = [mount for service in services.values() for mount in service["volumes"] if mount["type"] == "bind"]
    assert [mount for mount in mounts if not (ROOT / mount["source"]).exists()] == []


def test_the_chart_gives_streams_volumes_and_the_refresher_a_gpu():
    run("helm", "lint", "--strict", CHART, *REQUIRED)
    found = rendered(*REQUIRED)

    stream, refresh = found["StatefulSet", "bank-stream"]["spec"], found["Deployment", "bank-refresh"]["spec"]
    assert [claim["metadata"]["name"] for claim in stream["volumeClaimTemplates"]] == ["state"]
    for role, spec, gpus, tag in (("stream", stream, None, VERSION), ("refresh", refresh, 1, f"{VERSION}-cuda")):
        (container,) = spec["template"]["spec"]["containers"]
        assert (container["args"][-1], container["image"]) == (role, f"linkstream:{tag}")
        assert container["resources"]["limits"].get("nvidia.com/gpu") == gpus
        assert container["livenessProbe"]["httpGet"]["path"] == "/healthz"
        assert container["readinessProbe"]["httpGet"]["path"] == "/readyz"
        assert found["Service", "bank"]["spec"]["selector"].items() <= spec["template"]["metadata"]["labels"].items()
    selector = found["ServiceMonitor", "bank"]["spec"]["selector"]["matchLabels"]
    assert selector == found["Service", "bank"]["metadata"]["labels"]
    assert found["PrometheusRule", "bank"]["spec"] == RULES
    assert json.loads(found["ConfigMap", "bank-dashboard"]["data"]["linkstream.json"])["uid"] == "linkstream"
    settings = Settings(**tomllib.loads(found["ConfigMap", "bank-settings"]["data"]["linkstream.toml"]))
    assert settings.logs.format == "json"


def test_the_chart_does_without_a_gpu_and_the_operator():
    found = rendered(*REQUIRED, "--set", "refresh.gpus=0,monitoring.serviceMonitor=false,monitoring.rules=false")
    assert not any("coreos" in each["apiVersion"] for each in found.values())
    (container,) = found["Deployment", "bank-refresh"]["spec"]["template"]["spec"]["containers"]
    assert list(container["resources"]["limits"]) == ["memory"]


def test_the_chart_asks_for_a_model():
    with pytest.raises(AssertionError, match=r"set model\.volume"):
        rendered("--set", "image.repository=linkstream")
