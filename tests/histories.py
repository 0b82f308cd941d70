"""Events for tests, as frames with the EVENT columns."""

import polars as pl
from hypothesis import strategies as st

from linkstream.offline.simulator import simulate
from linkstream.schemas.events import EVENT, ORDER
from linkstream.schemas.times import DAY, HOUR

START = 1_700_006_400_000  # a midnight


def event(ts, src="a", dst="b", id=None, relation="transfer", amount=1.0, category=None):
    """`ts` counts from START."""
    return {
        "ts": START + ts,
        "relation": relation,
        "id": id,
        "src": src,
        "dst": dst,
        "amount": amount,
        "category": category,
    }


def frame(*events):
    return pl.DataFrame(list(events), EVENT)


def as_events(tables):
    """A simulated bank's frames, by relation, in order."""
    parts = [
        table.with_columns(relation=pl.lit(name), ts=pl.col("ts").dt.epoch("ms")) for name, table in tables.items()
    ]
    return pl.concat(parts).select(ORDER).sort(ORDER)


def simulated(events, accounts, days, seed=0):
    return as_events(simulate(events, accounts, days, seed).events)


def write_files(events, folder):
    """As one Parquet file per relation. Returns the RELATION=PATH arguments, from within `folder`."""
    parts = events.partition_by("relation", as_dict=True, include_key=False)
    for (relation,), part in parts.items():
        part.with_columns(pl.col("ts").cast(pl.Datetime("ms"))).write_parquet(folder / f"{relation}.parquet")
    return [f"{relation}={relation}.parquet" for (relation,) in parts]


# Few names and times, so that ties, repeats, self-transfers and expiry all turn up. 007 and 7 are different nodes.
_names = st.sampled_from(["7", "007", "a", "b", "é:x", "a\x00"])
_times = st.builds(
    lambda day, hour: day * DAY + hour * HOUR, st.sampled_from([0, 1, 2, 5, 9, 10, 11, 25]), st.integers(0, 2)
)
_events = st.builds(
    event,
    _times,
    _names,
    _names,
    st.sampled_from([None, "1", "2", "3", "4"]),
    st.sampled_from(["transfer", "transfer", "card"]),
    st.sampled_from([0.0, 1.0, 12.5, -40.0, 1e77]),
    st.sampled_from([None, "rent", "food", "unheard of"]),
)
histories = st.lists(_events, min_size=1, max_size=60).map(lambda events: frame(*events))
