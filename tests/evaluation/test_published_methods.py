import numpy as np
import polars as pl
import pytest
import scipy.sparse as sp

from benchmarks.methods import compare, deepwalk, embedders, sdne, seal
from benchmarks.methods.__main__ import main
from benchmarks.methods.subgraphs import Extractor
from benchmarks.methods.supervised import Budget
from benchmarks.methods.transductive import transductive
from linkstream.schemas.times import DAY, parse_time
from tests.models import random_model


def test_an_enclosing_subgraph_has_seals_labels():
    a, b = np.array([(0, 2), (1, 2), (0, 3), (3, 4), (1, 4), (0, 5), (5, 6)]).T
    weights = sp.csr_array((np.tile(np.arange(1.0, 8), 2), (np.r_[a, b], np.r_[b, a])))
    (nodes,), (adjacency,), (labels,) = Extractor(weights, weights)(np.array([0]), np.array([1]))
    members = nodes[nodes >= 0]
    assert dict(zip(members, labels[nodes >= 0], strict=True)) == {0: 1, 1: 1, 2: 2, 3: 3, 4: 3, 5: 0}
    np.testing.assert_array_equal(adjacency[:6, :6], weights.toarray()[members][:, members])


@pytest.fixture
def small_budgets(monkeypatch):
    monkeypatch.setattr(seal, "BUDGET", Budget(30, 32, 0.01))
    monkeypatch.setattr(embedders, "BUDGET", Budget(40, 256, 0.02))
    monkeypatch.setattr(deepwalk, "LEAST_STEPS", 20)
    monkeypatch.setitem(compare.STANDALONE, "SDNE", transductive(sdne.sdne, [40]))
    monkeypatch.setattr(compare, "train_for", lambda *_: random_model())


@pytest.mark.usefixtures("small_budgets")
def test_every_method_finds_new_links_among_the_busy_nodes(tmp_path, capsys):
    rng = np.random.default_rng(0)
    src, dst = np.r_[rng.integers(30, size=(500, 2)), 30 + np.arange(300).reshape(-1, 2)].T
    days = np.r_[rng.integers(330, size=500), rng.integers(30, size=150)]
    events = pl.DataFrame({"src": src, "dst": dst, "ts": parse_time("2025-01-01") + days * DAY})
    events.write_parquet(tmp_path / "transfer.parquet")
    main([str(tmp_path), "--links", "20", "--resamples", "0"])
    rows = [line.strip("| ").split(" | ") for line in capsys.readouterr().out.splitlines()[4:] if line]
    mrr = {row[0]: float(row[3]) for row in rows}
    assert list(mrr) == compare.METHODS
    del mrr["linkstream"]  # its weights are random here
    assert min(mrr.values()) > 0.06, mrr  # twice what guessing gets
