from itertools import pairwise, permutations

import numpy as np
import pytest

from linkstream.offline.replay import Replay
from linkstream.schemas.events import in_order
from linkstream.schemas.times import DAY, HOUR
from tests.histories import START, event, frame, simulated
from tests.models import random_model


def counters(events, at=30 * DAY, **shape):
    refresh = Replay(random_model(**shape), in_order(frame(*events))).as_of(START + at)
    records = refresh.embeddings(np.flatnonzero(refresh.snapshot.live))
    return dict(zip(records["node"], records["counters"], strict=True))


def path(nodes):
    return [event(hour * HOUR, src, dst) for hour, (src, dst) in enumerate(pairwise(nodes))]


def test_a_mule_shows_its_fan_in_and_the_money_that_it_passes_on():
    deposits = [event(n * HOUR, f"p{n}", "mule", amount=amount) for n, amount in enumerate([100, 100, 800])]
    found = counters([*deposits, event(DAY, "mule", "boss", amount=750)], at=8 * DAY)
    expected = {
        "transfer_fan_in": 3,
        "transfer_fan_out": 1,
        "transfer_fan_out_7d": 0.5,
        "transfer_one_off_in": 1,
        "transfer_top_share_in": 0.8,
        "transfer_least_amount_in": 100,
        "transfer_most_amount_in": 800,
        "transfer_pass_through": 0.75,
        "transfer_relayed": 1 / 3,
        "transfer_reciprocity": 0,
        "transfer_payees_amount": 750,
        "transfer_payees_days_idle": 7,
        "card_fan_out": 0,
    }
    assert {name: found["mule"][name] for name in expected} == pytest.approx(expected, rel=1e-5)
    assert found["p0"]["transfer_payees_fan_in"] == 3
    assert found["boss"]["transfer_payers_count"] == pytest.approx(4)


@pytest.mark.parametrize("paid_at", [0, 9 * DAY])
def test_money_paid_before_it_came_or_over_a_week_later_is_not_relayed(paid_at):
    assert counters([event(DAY, "a", "b"), event(paid_at, "b", "c")])["b"]["transfer_relayed"] == 0


@pytest.mark.parametrize("length", [3, 4, 5, 9])
def test_every_member_of_a_ring_knows_its_length(length):
    found = counters(path([*map(str, range(length)), "0"]))
    assert [each["transfer_shortest_cycle"] for each in found.values()] == [length] * length


def test_paying_back_along_a_chain_is_reciprocity_and_no_cycle():
    found = counters(path("abcdedcba"))
    assert {(each["transfer_reciprocity"], each["transfer_shortest_cycle"]) for each in found.values()} == {(1, 0)}


def test_an_expired_edge_breaks_its_ring():
    events = [event(0, "a", "b"), event(8 * DAY, "b", "c"), event(8 * DAY, "c", "a")]
    assert counters(events, at=9 * DAY, window=10 * DAY)["c"]["transfer_cycles_3"] == 1
    assert counters(events, at=10 * DAY, window=10 * DAY)["c"]["transfer_cycles_3"] == 0


def test_buyers_at_the_same_shops_share_them():
    found = counters([event(0, buyer, shop, relation="card") for buyer in "ab" for shop in "xyz"])
    assert (found["a"]["card_most_shared"], found["x"]["card_most_shared"], found["x"]["card_fan_in"]) == (3, 2, 2)


@pytest.mark.parametrize("seed", range(4))
def test_shapes_equal_those_counted_by_brute_force(seed):
    pays = np.random.default_rng(seed).random((9, 9)) < 0.12 + 0.08 * seed
    found = counters([event(0, str(a), str(b)) for a, b in np.argwhere(pays)])
    np.fill_diagonal(pays, False)
    paths, knows = pays.astype(int) @ pays, (pays | pays.T).astype(int)
    for name, figures in found.items():
        node = int(name)
        others = [other for other in range(9) if other != node]
        cycles = {
            length: sum(
                all(pays[step] for step in pairwise([node, *via, node])) for via in permutations(others, length - 1)
            )
            for length in (3, 4)
        }
        friends = np.flatnonzero(knows[node])
        assert (figures["transfer_cycles_3"], figures["transfer_cycles_4"]) == (cycles[3], cycles[4])
        assert figures["transfer_scatter_gather"] == max(*paths[node, others], *paths[others, node])
        assert figures["transfer_most_shared"] == max((knows @ knows)[node, others])
        closed = knows[np.ix_(friends, friends)].sum() / max(len(friends) * (len(friends) - 1), 1)
        assert figures["transfer_clustering"] == pytest.approx(closed)


def test_a_hub_counts_only_its_most_recent_counterparties():
    hub = counters([event(n * HOUR, f"p{n}", "hub", amount=n) for n in range(100)])["hub"]
    assert (hub["count_in"], hub["transfer_fan_in"], hub["transfer_least_amount_in"]) == (100, 32, 68)


def test_signals_depend_neither_on_slots_nor_on_which_nodes_are_asked_for():
    events = in_order(simulated(3000, 150, 60))
    at = events["ts"][-1] + 1
    whole = Replay(random_model(neighbours=4), events).as_of(at)
    keys = whole.snapshot.nodes.keys()
    expected = whole.embeddings(np.arange(len(keys)))["counters"].to_list()
    shuffled = Replay(random_model(neighbours=4), events)
    shuffled.tracks.nodes.locate(sorted(keys))
    shuffled.tracks.edges.locate(sorted(whole.snapshot.edges.keys()))
    refresh = shuffled.as_of(at)
    parts = np.array_split(shuffled.tracks.nodes.locate(keys), 7)
    assert [row for part in parts for row in refresh.embeddings(part)["counters"]] == expected
    assert max(row["transfer_shortest_cycle"] for row in expected) > 4
