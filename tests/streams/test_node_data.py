from datetime import UTC, datetime

import polars as pl
import pytest

from linkstream.offline.features import features
from linkstream.schemas.attributes import frame_attributes
from linkstream.schemas.events import in_order
from linkstream.streams.reader import Reader
from tests.compare import assert_equals_backfill
from tests.histories import simulated
from tests.nodes import DECLARED, node_model, random_attributes


def test_live_attributes_and_scores_equal_their_backfill(cluster):
    events = simulated(2_000, 80, 40)
    table = random_attributes(events, 150)
    table.write_parquet(cluster.folder / "attributes.parquet")
    cluster.use(node_model())
    declared = {f"attributes__{kind}": names for kind, names in DECLARED.items()}
    cluster.configure(attributes__topic=f"{cluster.name}.attributes", **declared)
    cluster.command("publish", "attributes=attributes.parquet", *cluster.files(events))
    cluster.send("attributes", [{"ts": events["ts"][-1], "node": "a", "age": "old"}])
    boundary = cluster.wait_for_refresh(cluster.start().ready(), events)

    whole = in_order(pl.concat([events, frame_attributes(table, cluster.settings)]))
    assert_equals_backfill(cluster, whole)
    assert [letter["reason"] for letter in cluster.values("dead-letters", 1)] == ["bad_attribute"]
    node = events.filter(pl.col("ts") < boundary)["src"][-1]
    with Reader(cluster.settings) as reader:
        live = reader.node(node)
    at = datetime.fromtimestamp((live["as_of"].timestamp() * 1000 + cluster.settings.refresh.delay) / 1000, UTC)
    offline = features(cluster.model, whole, pl.DataFrame({"node": [node], "ts": [at]}), cluster.settings)
    assert offline.columns[2:] == list(live)
    assert 0 < live["score"] == pytest.approx(offline["score"][0], abs=1e-4)
