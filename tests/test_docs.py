"""Every `sh` block in docs/ runs, and every `toml` block loads. Commands that need more are marked `text`."""

import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import polars as pl
import pytest

from linkstream.encoders.model import Model
from linkstream.offline.simulator import simulate
from linkstream.schemas.settings import Settings, load_settings
from linkstream.streams.broker import free_port
from tests.tools import ROOT, require

PAGES = sorted((ROOT / "docs").glob("*.md"))
LIVE = ["quickstart", "operations"]


def blocks(page, language):
    found = re.findall(rf"^( *)```{language}\n(.*?)^\1```", (ROOT / "docs" / f"{page}.md").read_text(), re.S | re.M)
    return [re.sub(rf"(?m)^{indent}", "", block) for indent, block in found]


def run(folder, script, **variables):
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"} | variables
    with (folder / "shell.log").open("w") as log:
        shell = subprocess.Popen(
            ["bash", "-exc", script], cwd=folder, env=environment, stdout=log, stderr=log, start_new_session=True
        )
    try:
        with suppress(subprocess.TimeoutExpired):
            shell.wait(1800)
    finally:
        with suppress(ProcessLookupError):
            os.killpg(shell.pid, signal.SIGKILL)
    printed = (folder / "shell.log").read_text()
    assert shell.wait() == 0, printed
    return printed


@pytest.mark.usefixtures("broker")
def test_the_quick_start_and_the_operations_manual_work_as_written(tmp_path):
    require("curl")
    *steps, stop = blocks("quickstart", "sh")
    consumer = f"python - <<'END'\n{blocks('consuming', 'python')[0]}END\n"
    brokers, metrics = free_port(), free_port()
    own = "timeout 120 linkstream tail --from-start -n 8001 | grep '\"t-1\"'\n"
    script = "".join([*steps, own, consumer, *blocks("operations", "sh"), stop])
    script = script.replace("9092", str(brokers)).replace("9464", str(metrics))

    printed = run(
        tmp_path,
        script,
        LINKSTREAM_KAFKA__BROKERS=f"127.0.0.1:{brokers}",
        LINKSTREAM_METRICS__ADDRESS=f"127.0.0.1:{metrics}",
    )

    assert len(pl.read_parquet(tmp_path / "features/edge-probabilities")) == 8000
    assert 'linkstream_events_total{outcome="on_time",stage="update"} 8000.0' in printed
    assert re.search(r"^[1-9]\d+ nodes$", printed, re.M)


@pytest.fixture(scope="module")
def examples(tmp_path_factory):
    """The files that the other pages speak of."""
    folder, bank = tmp_path_factory.mktemp("examples"), simulate(6000, 150, 365)
    for place in (folder, folder / "bank"):
        bank.write(place)
    bank.events["transfer"].write_csv(folder / "payments.csv")
    bank.events["card"].write_csv(folder / "cards.csv")
    bank.truth["defaults"].write_csv(folder / "labels.csv")
    (folder / "linkstream.toml").write_text('[relations.login]\ntopic = "logins"\nsrc = "account"\ndst = "device"\n')
    run(
        folder,
        "linkstream train --until 2025-07-01 -o model transfer=transfer.parquet card=card.parquet login=login.parquet",
    )
    assert list(Model.load(folder / "model").spec.relations) == ["card", "login", "transfer"]
    return folder


@pytest.mark.parametrize("page", [page.stem for page in PAGES if page.stem not in LIVE and blocks(page.stem, "sh")])
def test_a_pages_commands_work_as_written(page, examples, tmp_path):
    shutil.copytree(examples, tmp_path, dirs_exist_ok=True)
    if page == "inputs":
        (tmp_path / "linkstream.toml").unlink()

    assert "Traceback" not in run(tmp_path, "".join(blocks(page, "sh")))


@pytest.mark.parametrize("page", [page.stem for page in PAGES if blocks(page.stem, "toml")])
def test_a_pages_settings_load(page, tmp_path):
    for block in blocks(page, "toml"):
        (tmp_path / "linkstream.toml").write_text(block)
        assert (load_settings(tmp_path / "linkstream.toml") == Settings()) == (page == "settings")


@pytest.mark.parametrize("path", [ROOT / "README.md", *PAGES], ids=lambda path: path.stem)
def test_links_lead_to_a_file_and_a_heading(path):
    for target, heading in re.findall(r"\]\((?!https?:)([^)#]*)(?:#([^)]*))?\)", path.read_text()):
        linked = path.parent / target if target else path
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.*)", linked.read_text(), re.M)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
