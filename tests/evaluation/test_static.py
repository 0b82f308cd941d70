import polars as pl
import pytest

from linkstream.evaluation.static import static_events
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.settings import Settings

EDGES = pl.DataFrame({"src": [1, 2, 2, 3], "dst": [2, 1, 3, 3]})


def test_edges_become_one_event_each_and_shared_attributes_a_relation():
    nodes = pl.DataFrame({"node": [1, 2, 3, 9], "town": ["x", "x", "y", "y"], "words": [[7], None, [7, 8], [8]]})
    events, settings = static_events({"transfer": EDGES}, nodes, Settings(), 0)
    pairs = events.filter(relation="transfer").select("src", "dst").rows()
    assert sorted(map(sorted, pairs)) == [["1", "2"], ["2", "3"]]
    held = events.filter(relation="account_attribute").select("src", "dst").rows()
    assert held == [("1", "town=x"), ("1", "words=7"), ("2", "town=x"), ("3", "words=7")]
    assert settings.relation("account_attribute").dst == "attribute"


def test_a_column_of_many_numbers_is_cut_into_ten_bands():
    edges, nodes = pl.DataFrame({"src": range(99), "dst": range(1, 100)}), pl.DataFrame({"node": range(100)})
    events, _ = static_events({"transfer": edges}, nodes.with_columns(age=pl.col("node") * 1.5), Settings(), 0)
    held = events.filter(relation="account_attribute")
    assert dict(held.select("src", "dst").rows()) == {str(node): f"age={node // 10}" for node in range(100)}


@pytest.mark.parametrize(
    ("edges", "nodes", "message"),
    [
        (EDGES.rename({"dst": "to"}), None, "expected a column 'dst' of ids in the transfer edges, got src, to"),
        (EDGES.with_columns(src=pl.Series([1, None, 2, 3])), None, "row 2 of the transfer edges has no src"),
        (EDGES[3:], None, "expected edges between different nodes"),
        (EDGES, pl.DataFrame({"id": [1]}), "expected a column 'node'"),
        (EDGES, pl.DataFrame({"node": [7, 8], "town": ["x", "x"]}), "found none among the 0 rows"),
        (EDGES, pl.DataFrame({"node": [1], "home": [{"town": "x"}]}), "expected text, numbers or lists"),
    ],
)
def test_a_bad_table_is_refused(edges, nodes, message):
    with pytest.raises(LinkstreamError, match=message):
        static_events({"transfer": edges}, nodes, Settings(), 0)
