"""How often `similar` and `explain` find what the simulator planted: python benchmarks/investigating.py"""

import polars as pl

import linkstream

SEEDS = range(100, 105)
CAUSES_PER_BANK = 10
LOGIN = {"topic": "logins", "src": "account", "dst": "device"}
SETTINGS = linkstream.Settings(relations={"login": LOGIN})


def same_owner_ranks(model, bank, events):
    """For each ordered pair of one owner's accounts that both have payments: its rank in the top ten, or null."""
    payments = bank.events
    active = pl.concat([payments["transfer"]["src"], payments["transfer"]["dst"], payments["card"]["src"]])
    owned = bank.truth["owners"].filter(pl.col("node").is_in(active.implode()))
    pairs = owned.join(owned.rename({"node": "other"}), "owner").filter(pl.col("node") != pl.col("other"))
    found = linkstream.similar(model, events, owned["node"], settings=SETTINGS)
    return pairs.join(found, ["node", "other"], "left")["rank"]


def cause_ranks(model, bank):
    """For defaults that spread: where the account they came from stands among the neighbouring accounts."""
    for node, ts, cause in bank.truth["default_causes"].sample(CAUSES_PER_BANK, seed=0).iter_rows():
        table = linkstream.explain(model, bank.events, node, at=ts, settings=SETTINGS).table
        accounts = table.filter(kind="neighbour", type="account")
        first = {by: accounts.sort(by)["node"][-1] == cause for by in ("influence", "probability")}
        first["in the top three"] = cause in accounts.sort("influence")["node"][-3:]
        yield first | {"chance": 1 / len(accounts)}


if __name__ == "__main__":
    bank = linkstream.simulate(seed=0)
    model = linkstream.train(bank.events | {"login": bank.logins}, horizon="30d", until="2025-07-01", settings=SETTINGS)
    banks = [linkstream.simulate(seed=seed) for seed in SEEDS]
    for name, logins in (("payments", False), ("payments and logins", True)):
        ranks = pl.concat(same_owner_ranks(model, b, b.events | ({"login": b.logins} if logins else {})) for b in banks)
        print(f"{name}: {len(ranks)} pairs, {ranks.is_not_null().mean():.3f} in the top ten")
    scored = linkstream.train(bank.events, horizon="30d", labels=bank.truth["defaults"], label_horizon="61d")
    causes = pl.DataFrame([row for each in banks for row in cause_ranks(scored, each)])
    print(f"the cause is first, of {len(causes)} defaults:", causes.mean().row(0, named=True))
