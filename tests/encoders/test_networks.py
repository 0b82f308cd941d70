import numpy as np
import polars as pl
import pytest
import torch

from benchmarks.peers.whole_graph import whole_graph
from linkstream.encoders.gru import Cell
from linkstream.encoders.layers import PERIODS, Head
from linkstream.encoders.model import WEIGHTS, Model
from linkstream.offline.replay import Replay
from linkstream.offline.score import score
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import in_order
from linkstream.schemas.times import DAY
from tests.histories import simulated
from tests.models import random_model
from tests.training.banks import CUTOFF, START, bank_events, bank_model, events_of


@pytest.mark.parametrize("size", [7, 16, 40])
def test_the_served_cell_equals_torchs_gru(size):
    torch.manual_seed(0)
    cell, hidden = Cell(6, size), torch.randn(500, size)
    step = torch.randn(500, 6) * torch.logspace(-3, 1.5, 500)[:, None]  # up to where every gate is saturated
    with torch.no_grad():
        torch.testing.assert_close(cell(step, hidden), torch.nn.GRUCell.forward(cell, step, hidden), atol=3e-6, rtol=0)


@pytest.mark.parametrize("size", [7, 16])
def test_long_interleaved_chains_of_steps_end_where_torchs_do(size):
    torch.manual_seed(0)
    cell, steps, hidden = Cell(6, size), torch.randn(400, 3, 6), torch.randn(3, size)
    found = cell.follow(steps.flatten(0, 1).numpy(), hidden.repeat(400, 1).numpy(), (np.arange(1200) - 3).clip(-1))
    for step in steps:
        hidden = torch.nn.GRUCell.forward(cell, step, hidden)
    np.testing.assert_allclose(found[-3:], hidden.detach(), atol=3e-6)
    assert found.flags.c_contiguous  # as `kernels.copy` needs


@pytest.mark.parametrize("hazard", [0.5, 1e-11])
def test_hazards_combine_to_the_chance_of_any_event(hazard):
    logits = torch.full((1, 1, len(PERIODS)), hazard).logit()
    found = Head(3, 4, 1).probability(logits, torch.tensor([0]))
    assert found.item() == pytest.approx(-np.expm1(len(PERIODS) * np.log1p(-hazard)), rel=1e-4, abs=0)


def test_a_score_is_the_same_from_either_end():
    ends = bank_events().filter(pl.col("relation") == "transfer").select("relation", "src", "dst")[:300]
    pairs = pl.concat([ends, ends.with_columns(pl.col("dst").reverse())])
    flipped = pairs.rename({"src": "dst", "dst": "src"})
    one, other = (score(bank_model(), bank_events(), rows, CUTOFF, "cpu") for rows in (pairs, flipped))
    assert set(one["known"]) == {True, False}
    np.testing.assert_allclose(one["probability"], other["probability"], rtol=1e-5)


def test_a_trained_embedding_hears_its_neighbours():
    def embedding(*rows):
        replay = Replay(bank_model(), events_of((0, "transfer", "a", "b"), *rows))
        return replay.as_of(START + 30 * DAY).inference.embed(replay.tracks.nodes.locate([b"account:a"]))

    alone, busy = embedding(), embedding(*((day, "transfer", "b", f"c{day}") for day in range(1, 30)))
    assert np.linalg.norm(alone - busy) > 0.05 * np.linalg.norm(alone)


def test_path_figures_count_common_neighbours_and_three_step_paths():
    links = ["am", "mb", "an", "nb", "ax", "xy", "yb", "ab"]
    replay = Replay(random_model(), events_of(*((0, "transfer", *link) for link in links)))
    inference = replay.as_of(START + DAY).inference
    a, b = replay.tracks.nodes.locate([b"account:a", b"account:b"])[:, None]
    card, transfer = np.sinh(2 * inference.ends(a, np.array([1]), b, True)[0].paths.numpy().reshape(2, -1)) / 5
    assert not card.any()
    assert transfer[[0, 2, 6, 7, 10]] == pytest.approx([0.3 * 2, 10 / 2 * 2, 2, 0, 0.1 * 1], rel=1e-4)


def test_a_saved_model_loads_unchanged_and_an_altered_one_is_refused(tmp_path):
    random_model().save(tmp_path / "one")
    random_model(1).save(tmp_path / "other")
    assert Model.load(tmp_path / "one").fingerprint == random_model().fingerprint
    (tmp_path / "other" / WEIGHTS).replace(tmp_path / "one" / WEIGHTS)
    random_model(1).save(tmp_path / "other")
    path = tmp_path / "other" / "model.json"
    path.write_text(path.read_text().replace(f'"horizon": {90 * DAY}', f'"horizon": {DAY}'))
    for altered in ("one", "other"):
        with pytest.raises(LinkstreamError, match="changed after training"):
            Model.load(tmp_path / altered)


def test_embeddings_equal_a_plain_whole_graph_pass_of_pyg():
    replay = Replay(model := random_model(), events := in_order(simulated(3000, 150, 60)))
    refresh = replay.as_of(events["ts"][-1] + 1)
    expected = whole_graph(refresh.snapshot, model.graph())

    np.testing.assert_allclose(refresh.inference.embed(np.arange(len(expected))), expected, atol=1e-5)


def test_a_pairs_probability_does_not_depend_on_which_others_are_asked_about():
    events, rng = in_order(simulated(3000, 40, 60)), np.random.default_rng(0)
    inference = Replay(random_model(), events).as_of(events["ts"][-1] + 1).inference
    pairs = np.stack([rng.integers(high, size=150) for high in (5, 2, len(inference.snapshot.nodes))])
    alone = [inference.probability(*pair[:, None])[0] for pair in pairs.T]

    np.testing.assert_allclose(inference.probability(*pairs), alone, rtol=1e-4)
    assert 10 < inference.snapshot.is_known(*pairs).sum() < 140
