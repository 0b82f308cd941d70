from datetime import UTC, datetime

import numpy as np
import polars as pl
import pytest
from polars.testing import assert_frame_equal
from typer.testing import CliRunner

from linkstream.cli.main import app
from linkstream.offline import trios
from linkstream.offline.groups import GROUP, recurring_groups
from linkstream.offline.simulator import simulate
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import EVENT
from linkstream.schemas.times import DAY, HOUR, MINUTE, format_time, parse_time
from tests.histories import as_events

FRIDAY = parse_time("2025-01-03T20:00")
WEEKLY = range(0, 56, 7)


def events(relation, rows):
    return pl.DataFrame([(ts, relation, None, src, dst, 1.0, None) for ts, src, dst in rows], EVENT, orient="row")


def meals(members, days=WEEKLY, place="bistro", apart=2 * MINUTE):
    return events("card", [(FRIDAY + day * DAY + i * apart, m, place) for day in days for i, m in enumerate(members)])


def transfers(steps, relation="transfer"):
    rows = [(FRIDAY + day * DAY + i * MINUTE, *step) for day in WEEKLY for i, step in enumerate(steps)]
    return events(relation, rows)


def members(*frames, **options):
    return sorted("".join(group) for group in recurring_groups(pl.concat(frames), **options)["members"])


def test_a_weekly_dinner_is_described_despite_a_skipped_week():
    assert recurring_groups(meals("cab", days=[0, 7, 21, 28, 35])).to_dicts() == [
        {
            "relation": "card",
            "kind": "same_payee",
            "members": ["a", "b", "c"],
            "size": 3,
            "meetings": 5,
            "first_meeting": datetime(2025, 1, 3, 20, tzinfo=UTC),
            "last_meeting": datetime(2025, 2, 7, 20, tzinfo=UTC),
            "period_days": 7.0,
            "regularity": 1.0,
            "next_expected": datetime(2025, 2, 14, 20, tzinfo=UTC),
        }
    ]


def test_a_group_is_found_when_it_changes_places_or_meets_daily():
    assert members(*(meals("abc", [day], f"place {day}") for day in WEEKLY)) == ["abc"]
    assert members(meals("abc", range(10))) == ["abc"]


def test_a_ring_is_a_chain():
    found = recurring_groups(transfers(["ab", "bc", "cd", "da"]))
    assert found.select("kind", "members", "meetings").rows() == [("chain", list("abcd"), 8)]


def test_a_payroll_a_couple_and_self_transfers_are_not_groups():
    assert members(transfers(["pa", "pb", "pc", "pd", "xy", "yx", "xx"]), meals("ef")) == []


def test_a_merchant_is_not_the_account_with_the_same_id():
    assert members(transfers(["ab", "bc"], relation="card")) == []


def test_an_account_can_be_in_two_groups_and_a_guest_is_in_none():
    frames = meals("abc"), meals("g", [7, 14]), meals("cde", range(3, 59, 7), place="gym")
    assert members(*frames) == ["abc", "cde"]


def test_a_disbanded_or_irregular_group_has_no_next_date():
    irregular = meals("def", [0, 10, 24, 29, 45, 60, 67, 90], place="gym")
    assert (
        recurring_groups(pl.concat([meals("abc", range(0, 35, 7)), irregular]))["next_expected"].to_list() == [None] * 2
    )


def test_the_options_move_the_limits():
    slow, rare, large = meals("abc", apart=HOUR), meals("abc", [0, 7, 14]), meals("abcde")
    assert (members(slow), members(slow, within=2 * HOUR)) == ([], ["abc"])
    assert (members(rare), members(rare, min_meetings=3)) == ([], ["abc"])
    assert (members(large), members(large, max_size=4)) == (["abcde"], [])


@pytest.mark.parametrize("option", [{"within": 0}, {"min_meetings": 2}, {"max_size": 2}])
def test_an_impossible_option_is_refused(option):
    with pytest.raises(LinkstreamError, match="expected"):
        recurring_groups(meals("abc"), **option)


def test_a_hub_and_its_regulars_make_no_groups():
    # Pairing up everyone who is at this hub together would take over a billion rows.
    rng = np.random.default_rng(0)
    ts = FRIDAY + rng.choice(WEEKLY, 100_000) * DAY + rng.integers(10 * MINUTE, size=100_000)
    hub = events(
        "card", zip(ts.tolist(), rng.integers(10_000, size=100_000).astype(str), ["hub"] * 100_000, strict=True)
    )
    habits = [
        (FRIDAY + day * DAY + int(rng.normal(0, HOUR)), f"regular {n}", "cafe") for day in range(200) for n in range(12)
    ]
    assert members(hub, events("card", habits), meals("abc")) == ["abc"]


def test_no_events_give_no_groups():
    assert_frame_equal(recurring_groups(EVENT.to_frame()), GROUP.to_frame())


def test_row_order_resent_events_and_chunking_change_nothing(monkeypatch):
    rows = as_events(simulate(30_000, 500, 200, seed=21).events)
    expected = recurring_groups(rows)
    assert len(expected) > 5
    monkeypatch.setattr(trios, "PAIRS_AT_ONCE", 10_000)
    assert_frame_equal(
        recurring_groups(pl.concat([rows, rows[::3]]).sample(fraction=1, shuffle=True, seed=0)), expected
    )


def test_planted_groups_are_found_with_their_rhythm():
    bank = simulate(300_000, 3_000, 365, seed=22)
    planted, found = bank.truth["groups"], recurring_groups(as_events(bank.events))
    matched = found.join(planted, "members", suffix="_planted")
    assert len(planted) > 40
    assert len(matched) >= 0.9 * max(len(found), len(planted))
    assert ((matched["period_days"] / matched["period_days_planted"] - 1).abs() < 0.1).mean() >= 0.9
    error = (matched["next_expected"] - matched["next_expected_planted"]).dt.total_hours().abs()
    assert (error <= 36).sum() >= 0.9 * matched["next_expected_planted"].count()


def test_the_command_writes_parquet_only(tmp_path):
    meals("abc").select("ts", "src", "dst").write_csv(tmp_path / "card.csv")

    def run(name):
        return CliRunner().invoke(app, ["groups", "-o", str(tmp_path / name), f"card={tmp_path / 'card.csv'}"])

    assert run("groups.parquet").exit_code == 0
    assert_frame_equal(pl.read_parquet(tmp_path / "groups.parquet"), recurring_groups(meals("abc")))
    assert "ends in .parquet" in str(run("groups.csv").exception)


def test_the_command_reads_a_period_of_the_topics_and_names_no_forgotten_account(cluster):
    def found(*options):
        cluster.command("groups", "-o", "groups.parquet", *options)
        rows = pl.read_parquet(cluster.folder / "groups.parquet").select(pl.col("members").list.join(""), "meetings")
        return sorted(rows.rows())

    dinners, until = pl.concat([meals("abcd"), meals("xyz", place="a")]).sort("ts"), format_time(FRIDAY + 35 * DAY)
    cluster.publish(dinners[14:])
    cluster.start("stream").ready().stop()
    assert found("--from-topics") == [("abcd", 6), ("xyz", 6)]
    cluster.command("forget", "a")  # the account, and not the merchant
    assert found("--from-topics", "--until", until, *cluster.files(dinners[:28])) == [("bcd", 5), ("xyz", 5)]
    assert found("--since", format_time(FRIDAY + DAY), *cluster.files(dinners)) == [("abcd", 7), ("xyz", 7)]
    assert found("--from-topics", "--since", "2026-01-01") == []
    refused = cluster.command(
        "groups", "-o", "g.parquet", "--from-topics", "--since", until, "--until", until, check=False
    )
    assert "--since to be before --until" in refused.stderr
