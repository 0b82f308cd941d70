from datetime import UTC, datetime, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sklearn.metrics import roc_auc_score
from typer.testing import CliRunner

from linkstream.cli.main import app
from linkstream.offline.simulator import simulate
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.files import read_events
from linkstream.schemas.settings import Settings

END = datetime(2026, 1, 1, tzinfo=UTC)
CUTOFF = END - timedelta(days=90)
VENUES = ["cafe", "bar", "restaurant", "sport"]


@pytest.fixture(scope="module")
def bank():
    return simulate(200_000, 2_000, 365, seed=11)


def frames(bank):
    return bank.events | {"login": bank.logins} | bank.truth


def personal(bank):
    """Each personal transfer, seen from both of its ends."""
    rows = bank.events["transfer"].filter(category="personal")
    return pl.concat([rows.select("ts", a="src", b="dst"), rows.select("ts", a="dst", b="src")])


def pairs(rows):
    return set(rows.select("a", "b").iter_rows())


def share(candidates, among):
    return len(candidates & among) / len(candidates)


def sharing(rows):
    """Pairs of accounts with a merchant or device in common."""
    rows = rows.select("src", "dst").unique()
    return pairs(rows.rename({"src": "a"}).join(rows.rename({"src": "b"}), "dst").filter(pl.col("a") != pl.col("b")))


@pytest.mark.parametrize(
    ("events", "accounts", "days"),
    [(10, 10, 1), (200, 20, 1), (200, 5_000, 3_000), (5_001, 10, 7), (20_000, 300, 1_500)],
)
def test_any_size_gives_exactly_that_many_valid_events(events, accounts, days):
    transfer, card = simulate(events, accounts, days, seed=3).events.values()
    both = pl.concat([transfer, card])
    text = pl.String
    assert both.schema == pl.Schema(
        {"id": text, "ts": pl.Datetime("ms", "UTC"), "src": text, "dst": text, "amount": pl.Float64, "category": text}
    )
    assert len(both.drop_nulls()) == both["id"].n_unique() == events
    assert transfer["ts"].is_sorted() and card["ts"].is_sorted()
    assert both["ts"].is_between(END - timedelta(days=days), END, closed="left").all()
    assert (both["src"] != both["dst"]).all() and both["amount"].min() > 0
    assert len({*both["src"], *transfer["dst"]}) <= accounts


def test_a_seed_repeats_everything_and_another_differs():
    first, again, other = (frames(simulate(30_000, 500, 200, seed)) for seed in (5, 5, 6))
    for name, frame in first.items():
        assert_frame_equal(frame, again[name])
        assert not frame.equals(other[name])


@pytest.mark.parametrize(
    ("name", "size"), [("events", 0), ("events", 10**12), ("accounts", 2), ("days", 0), ("days", 20_000), ("seed", -1)]
)
def test_an_impossible_size_is_refused_with_its_limits(name, size):
    with pytest.raises(LinkstreamError, match=f"expected {name} between .* got {size:,}$"):
        simulate(**{"events": 200, "accounts": 20, "days": 5, name: size})


def test_nights_and_sundays_are_quiet(bank):
    ts = bank.events["card"]["ts"].dt
    assert (ts.hour() == 18).sum() > 15 * (ts.hour() == 3).sum()
    assert (ts.weekday() == 6).sum() > 1.7 * (ts.weekday() == 7).sum()


def test_merchants_are_very_unequal(bank):
    sizes = bank.events["card"]["dst"].value_counts()["count"]
    assert sizes.max() > 30 * sizes.median()


@pytest.mark.parametrize("category", ["salary", "rent"])
def test_contracts_are_paid_monthly_on_working_days(bank, category):
    rows = bank.events["transfer"].filter(category=category)
    gaps = rows.select(pl.col("ts").diff().over("src", "dst").dt.total_days()).drop_nulls()["ts"]
    assert gaps.is_between(25, 34).mean() > 0.85
    assert rows["ts"].dt.weekday().max() == 5


def test_new_links_close_triangles_and_old_ones_fade(bank):
    before, after = (personal(bank).filter(side) for side in (pl.col("ts") < CUTOFF, pl.col("ts") >= CUTOFF))
    two_steps = sharing(before.select(src="a", dst="b"))
    assert len(two_steps) < 0.1 * 2_000**2
    assert share(pairs(after) - pairs(before), two_steps) > 0.3
    assert 0.15 < share(pairs(before), pairs(after)) < 0.5


def test_sharing_a_venue_foretells_that_transfers_start_and_go_on(bank):
    recent = pl.col("ts").is_between(CUTOFF - timedelta(days=30), CUTOFF, closed="left")
    visits = bank.events["card"].filter(recent, pl.col("category").is_in(VENUES))
    regulars = sharing(visits.filter(pl.len().over("src", "dst") >= 2))
    visitors = sharing(visits)
    known, active = pairs(personal(bank).filter(pl.col("ts") < CUTOFF)), pairs(personal(bank).filter(recent))
    later = pairs(personal(bank).filter(pl.col("ts") >= CUTOFF))
    assert share(regulars - known, later) > 8 * len(later - known) / 2_000**2
    assert share(regulars - known, later) > 1.2 * share(visitors - regulars - known, later)
    assert share((known - active) & regulars, later) > 1.5 * share(known - active - regulars, later)


def test_defaults_are_labelled_at_three_dates_and_happen_once(bank):
    defaults = bank.truth["defaults"]
    assert defaults.columns == ["node", "ts", "label"]
    rates = defaults.group_by("ts").agg(pl.col("label").mean())["label"]
    assert len(rates) == 3 and rates.is_between(0.03, 0.1).all()
    assert defaults.filter(pl.col("ts") < pl.col("ts").max().over("node"))["label"].sum() == 0


def test_distress_shows_before_a_default_but_not_always(bank):
    signs = bank.events["card"].filter(pl.col("category").is_in(["loans", "gambling"])).select(node="src", at="ts")
    lately = (pl.col("ts") - pl.col("at")).dt.total_days(fractional=True).is_between(0, 60)
    rows = bank.truth["defaults"].join(signs, "node", "left").group_by("node", "ts", "label").agg(signs=lately.sum())
    assert 0.7 < roc_auc_score(rows["label"], rows["signs"]) < 0.9


def test_defaults_spread_along_strong_links_and_not_weak_ones(bank):
    defaults, causes = bank.truth["defaults"], bank.truth["default_causes"]
    failed = defaults.filter(label=1)
    assert len(causes) > 40
    assert len(causes.join(failed, ["node", "ts"]).join(failed.rename({"node": "cause"}), ["cause", "ts"])) == len(
        causes
    )

    links = personal(bank).select(node="a", other="b", at="ts").join(failed.select("ts", other="node"), "other")
    links = links.filter((pl.col("ts") - pl.col("at")).dt.total_days(fractional=True).is_between(0, 60))
    exposed = links.group_by("node", "other", "ts").len().join(defaults, ["node", "ts"])
    assert exposed.filter(pl.col("len") >= 4)["label"].mean() > 0.35
    assert exposed.filter(pl.col("len") == 1)["label"].mean() < 0.2


def test_colluding_buyers_pay_the_shop_and_mostly_get_money_back(bank):
    truth = bank.truth["collusion"]
    bought = truth.join(bank.events["card"], left_on=["buyer", "merchant"], right_on=["src", "dst"], how="semi")
    repaid = truth.join(bank.events["transfer"], left_on=["seller", "buyer"], right_on=["src", "dst"], how="semi")
    assert len(bought) == len(truth) > 10
    assert len(repaid) > 0.7 * len(truth)


def test_an_owners_accounts_mostly_share_a_device_and_so_do_others(bank):
    spares = pairs(bank.truth["owners"].select(a="node", b="owner").filter(pl.col("a") != pl.col("b")))
    shared = sharing(bank.logins)
    assert len(spares) == 80
    assert 0.75 < share(spares, shared) < 1
    assert share(shared, spares) < 0.05


def test_the_command_writes_readable_files_and_keeps_others(tmp_path):
    (tmp_path / "truth").mkdir()
    (tmp_path / "truth" / "notes.txt").write_text("mine")
    options = ["--events", "500", "--accounts", "50", "--days", "30", "--seed", "2", "-o", str(tmp_path)]
    assert CliRunner().invoke(app, ["simulate", *options]).exit_code == 0

    bank = simulate(500, 50, 30, seed=2)
    for name, frame in frames(bank).items():
        assert_frame_equal(
            pl.read_parquet(tmp_path / ("truth" if name in bank.truth else "") / f"{name}.parquet"), frame
        )
    settings = Settings(relations={"login": {"topic": "logins", "src": "account", "dst": "device"}})
    inputs = [f"{name}={tmp_path / name}.parquet" for name in settings.relations]
    assert len(read_events(inputs, settings)) == 500 + len(bank.logins)
    assert (tmp_path / "truth" / "notes.txt").read_text() == "mine"
