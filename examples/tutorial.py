"""From files of payments to a better model of credit defaults: python examples/tutorial.py

The bank is simulated. docs/tutorial.md goes through the steps.
"""

import tempfile
from pathlib import Path

import lightgbm
import polars as pl
import polars.selectors as cs
from sklearn.metrics import roc_auc_score

import linkstream

# What a bank can count with no graph: a client's own numbers of payments, amounts and dates.
OWN_COUNTERS = cs.matches(r"^(days_since_|active_bins|count_|amount_)|_count_(in|out)_")


def main(folder: Path) -> None:
    # 1. Files: the payments, and for each client and date whether a default followed.
    linkstream.simulate(events=50_000, accounts=1_500, days=180, seed=0).write(folder)
    events = {"transfer": folder / "transfer.parquet", "card": folder / "card.parquet"}
    labels = pl.read_parquet(folder / "truth" / "defaults.parquet")

    # 2. Train on what came before the first label, so that the weights know nothing of any row's future.
    model = linkstream.train(events, horizon="30d", until=labels["ts"].min())

    # 3. Give each row the record that the live topic would have held at its time.
    rows = linkstream.features(model, events, labels)

    # 4. Fit on the earlier dates, and judge on the last.
    is_last = pl.col("ts") == pl.col("ts").max()
    earlier, last = rows.filter(~is_last), rows.filter(is_last)
    for name, columns in (("own counters", OWN_COUNTERS), ("all features", cs.numeric() - cs.by_name("label"))):
        scorer = lightgbm.LGBMClassifier(n_estimators=200, learning_rate=0.03, num_leaves=7, n_jobs=1, verbose=-1)
        scorer.fit(earlier.select(columns).to_numpy(), earlier["label"].to_numpy())
        risk = scorer.booster_.predict(last.select(columns).to_numpy())
        print(f"ROC AUC with {name}: {roc_auc_score(last['label'], risk):.3f}")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
