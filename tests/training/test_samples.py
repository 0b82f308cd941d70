import numpy as np
import polars as pl
import pytest
import torch

from linkstream.engine.inference import Inference
from linkstream.offline.replay import Replay
from linkstream.schemas.settings import Settings
from linkstream.schemas.times import DAY
from linkstream.training import graph_stage, track_samples
from linkstream.training.history import NEVER, History
from linkstream.training.outcomes import Outcomes
from linkstream.training.pairs import GROUP, RIVALS, PairSampler, snapshots
from linkstream.training.train import read_history
from tests.models import random_model
from tests.training.banks import CUTOFF, HORIZON, START, bank_events, bank_history, events_of


def random_history():
    """The bank's events, in the shape of a model with random weights."""
    model = random_model(horizon=HORIZON)
    return model, History(model.spec, bank_events(), bank_history().end)


def test_the_wait_runs_to_the_next_event_in_either_direction():
    events = events_of((0, "transfer", "a", "b"), (5, "transfer", "b", "a"), (20, "transfer", "a", "c"))
    history = read_history(events, Settings(), 10 * DAY, None)
    a, b, c = (history.keys.index(b"account:" + name) for name in (b"a", b"b", b"c"))
    since = START + np.array([0, 1, 6 * DAY, 0, 0])
    waits = history.wait(np.array([a, a, a, c, b]), np.zeros(5, int), np.array([b, b, b, a, c]), since)
    assert waits.tolist() == [0, 5 * DAY - 1, NEVER, 20 * DAY, NEVER]


def test_only_periods_that_were_seen_whole_carry_labels():
    history = bank_history()
    since = history.end - np.array([30, 30, 12, 12]) * DAY
    outcomes = Outcomes.of(history, since, np.array([5 * DAY, NEVER, NEVER, 11 * DAY]))
    assert outcomes.met.tolist() == [[0, 0, 1, 0, 0], [0] * 5, [0] * 5, [0] * 5]
    assert outcomes.exposure.tolist() == [[1, 1, 1, 0, 0], [1] * 5, [1, 1, 1, 0, 0], [1, 1, 1, 0, 0]]


def test_the_training_pass_gives_the_engines_event_probabilities():
    model, history = random_history()
    local = model.local()
    samples = track_samples.track_samples(history, local.edge, local.node, np.random.default_rng(0))
    sent, relation = torch.arange(len(samples.context)), samples.relation[: len(samples.context)]
    logits = local.event_logits(samples.edges.encode(sent), samples.nodes.encode(sent), samples.context, relation)
    replay = Replay(model, bank_events())
    served = pl.concat(records for day in range(0, 371, 10) for records in replay.records(START + day * DAY))
    assert len(sent) > 7_900
    np.testing.assert_allclose(
        local.event_head.probability(logits, relation), served["probability"][: len(sent)], atol=1e-5
    )


@pytest.mark.parametrize("sides", [10**6, 3_000], ids=["all nodes", "some nodes"])
def test_the_training_pass_gives_the_engines_states_at_quiet_times(sides, monkeypatch):
    monkeypatch.setattr(track_samples, "SIDES", sides)
    model, history = random_history()
    local = model.local()
    samples = track_samples.track_samples(history, local.edge, local.node, np.random.default_rng(0))
    chosen = len(samples.context) + np.argsort(samples.at[len(samples.context) :][:12])
    for sample, snapshot in zip(chosen, snapshots(history, model, samples.at[chosen].tolist()), strict=True):
        edges = np.flatnonzero(snapshot.is_edge_live(slice(len(snapshot.edges))))
        owners = snapshot.adjacency.owner[edges]
        served = torch.cat([snapshot.encode_edges(edges), snapshot.encode_nodes(owners)], dim=1)
        trained = torch.cat([chains.encode(torch.tensor([sample])) for chains in samples[:2]], dim=1)
        assert (served - trained).abs().amax(1).min() < 1e-4


def test_sampled_embeddings_are_the_served_ones_when_no_neighbour_is_left_out(monkeypatch):
    monkeypatch.setattr(graph_stage, "FANOUT", 32)
    model, history = random_history()
    snapshot, network = next(snapshots(history, model, [CUTOFF])), model.graph()
    nodes = np.flatnonzero(snapshot.live)[::7]
    trained = graph_stage.sampled_embeddings(network, snapshot, nodes, np.random.default_rng(0))
    np.testing.assert_allclose(trained, Inference(snapshot, network).embed(nodes), atol=1e-5)


def test_the_offsets_of_negatives_add_up_to_the_pairs_they_stand_for():
    model, history = random_history()
    snapshot = next(snapshots(history, model, [CUTOFF]))
    sampler, card = PairSampler(history, snapshot, np.random.default_rng(0)), 0
    accounts, merchants = np.bincount(snapshot.node_type[snapshot.live])
    links = sampler.new_rate(card)[0]
    drawn = [sampler.new(card, 1_000) for _ in range(40)]
    per_link = torch.cat([labels.odds_offset[:, 1:].exp().sum(1) for _, labels in drawn]).mean()
    apart = accounts * merchants - snapshot.degrees[:, card].sum() / 2 - links
    assert per_link * links == pytest.approx(apart, rel=0.05)

    pairs, labels = drawn[0]
    meets = (history.wait(*pairs, CUTOFF) < HORIZON).reshape(-1, GROUP)
    assert meets[:, 0].all()
    assert not meets[:, 1 : 1 + RIVALS][labels.rival_offset[:, 1:] > 0].any()
