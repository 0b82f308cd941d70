import json
import re
from pathlib import Path

import polars as pl
import pytest

from linkstream.cli.init import init
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.files import read_events
from linkstream.schemas.settings import load_settings


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def test_the_proposed_settings_read_a_european_export(capsys):
    Path("cards.csv").write_text(
        "Card payments;;;;\n\nBooking Date;Card No;Merchant;Amount;Currency\n"
        "04.03.2024;007;Café;1.234;CZK\n25.03.2024;008;Shop;12,50;CZK\n",
        "cp1252",
    )
    init(["cards.csv"], encoding="cp1252")
    assert "card=cards.csv: 2 events from 2024-03-04" in capsys.readouterr().out
    first = read_events(["card=cards.csv"], load_settings()).row(0)
    assert first == (1_709_510_400_000, "card", None, "007", "Café", 1234.0, None)


@pytest.mark.parametrize("name", ["logins.jsonl", "logins.parquet"])
def test_a_new_relation_with_nested_fields_is_proposed(name):
    record = {"created_at": 1_709_510_400, "user": {"id": 7}, "device": {"id": "d1"}}
    Path("logins.jsonl").write_text(json.dumps(record))
    pl.DataFrame([record]).write_parquet("logins.parquet")
    init([f"login={name}"])
    assert read_events([f"login={name}"], load_settings()).rows() == [
        (1_709_510_400_000, "login", None, "7", "d1", 0, None)
    ]


def test_what_the_file_leaves_open_is_left_to_the_user(capsys):
    Path("a.csv").write_text(
        "date,from,to,amount,ccy\n03/04/2024,a,b,1,USD\n03/04/2024,a,b,1,USD\n05/06/2024,a,b,1,JPY\n"
    )
    init(["a.csv"])
    printed, proposed = capsys.readouterr().out, Path("linkstream.toml").read_text()
    after = [proposed.splitlines()[int(number)] for number in re.findall(r"linkstream.toml, line (\d+)", printed)]
    assert "does not load yet" in printed and after == ['# "JPY" = ?', '# date_order = "dmy"']
    Path("linkstream.toml").write_text(
        proposed.replace('# date_order = "mdy"', 'date_order = "mdy"').replace('# "JPY" = ?', "JPY = 0.007")
    )
    assert read_events(["transfer=a.csv"], load_settings()).select("ts", "amount").row(2) == (1_714_953_600_000, 0.007)


def test_a_banks_column_names_are_recognised_and_mixed_stages_pointed_out(capsys):
    Path("a.csv").write_text(
        "Transaction Ref,Value Date,Ordering Account,Who,Status\nr1,2024-03-04,a,b,booked\nr2,2024-03-04,a,b,reversed\n"
    )
    init(["a.csv"])
    printed, fields = capsys.readouterr().out, load_settings().relations["transfer"].fields
    assert (fields.id, fields.src) == ("Transaction Ref", "Ordering Account")
    assert 'has ["booked", "reversed"]' in printed and "name the column for dst" in printed
    assert "linkstream init" not in printed


def test_existing_settings_are_kept():
    Path("linkstream.toml").write_text("shards = 2")
    with pytest.raises(LinkstreamError, match="--force"):
        init(["a.csv"])
    assert load_settings().shards == 2


@pytest.mark.parametrize(
    ("name", "count", "first"),
    [
        ("berka.csv", 323, (844_560_000_000, "25", "79838293", 1110)),
        ("erc20.txt", 1000, (1_520_376_744_000, "789", "5", 34_990_000_000)),
        ("sarafu.csv", 1000, (1_579_979_597_731, "0xEDA5C9", "0x245fc8", 18_000)),
    ],
)
def test_real_exports_load_with_the_proposed_settings(shared_data, name, count, first):
    init([str(path := shared_data / "exports" / name)])
    events = read_events([f"transfer={path}"], load_settings())
    assert events.height == count
    assert events.select("ts", pl.col("src", "dst").str.head(8), "amount").row(0) == first
