"""What the node topics held at past times, computed only for the nodes and boundaries that are asked about."""

from collections.abc import Iterator

import numpy as np
import polars as pl

from linkstream.encoders.model import Model
from linkstream.encoders.spec import Spec
from linkstream.engine.refresh import Refresh
from linkstream.engine.schedule import Schedule
from linkstream.engine.sides import end_key
from linkstream.engine.snapshot import chunks
from linkstream.offline.progress import with_progress
from linkstream.offline.replay import Replay
from linkstream.schemas.events import without_attributes
from linkstream.schemas.flat import ENDS, Columns, Held, link_index
from linkstream.schemas.settings import Settings
from linkstream.state.keys import fingerprints

NODES_AT_ONCE = 4096


class Published:
    """The records of an up-to-date `run` over `events`, which are `in_order`."""

    def __init__(self, model: Model, events: pl.DataFrame, settings: Settings) -> None:
        self._spec, self._events, self._replay = model.spec, events, Replay(model, events, settings.refresh.device)
        self._schedule = Schedule.of(settings)
        empty = self._replay.as_of(0).embeddings(np.zeros(0, np.int64))
        self.columns = Columns(empty["counters"].struct.fields, model.spec.embedding, bool(model.spec.scored))

    def held(self, keys: pl.Series, times: pl.Series, with_links: bool) -> list[Held]:
        """What each key held at its time. The replay only moves forward, so ask once."""
        asked = pl.DataFrame({"key": keys, "boundary": times - times % self._schedule.every})
        asked = asked.with_columns(as_of=self._last_published(asked))
        wanted = asked.drop_nulls().group_by("as_of").agg(pl.col("key").unique().sort()).sort("as_of")
        found = {
            (held.key, held.as_of): held
            for as_of, due in with_progress(wanted.rows(), "Refreshing nodes")
            for held in self._records(self._replay.as_of(as_of), due, with_links)
        }
        pairs = asked.select(pl.col("key").cast(pl.String), "as_of").iter_rows()
        return [found.get(pair) or self.columns.held(pair[0], None) for pair in pairs]

    def _last_published(self, asked: pl.DataFrame) -> pl.Series:
        """The `as_of` of each key's record once the refresh at its `boundary` is out, or null if it has none."""
        activity = _activity(self._spec, self._events, asked["key"].unique())
        options = {"left_on": "boundary", "right_on": "ts", "by": "key", "check_sortedness": False}
        ordered = asked.with_row_index().sort("boundary")
        last = ordered.join_asof(activity, allow_exact_matches=False, **options).sort("index")["ts"]  # type: ignore[arg-type]
        hashes = fingerprints(asked["key"])
        due = self._schedule.last_due(asked["boundary"].to_numpy(), last.fill_null(0).to_numpy(), hashes)
        return pl.select(pl.when(asked["boundary"] - last < self._spec.window).then(pl.Series(due))).to_series()

    def _records(self, refresh: Refresh, keys: list[bytes], with_links: bool) -> Iterator[Held]:
        nodes = refresh.snapshot.nodes.locate(keys)
        for part in chunks(nodes[refresh.snapshot.live[nodes]], NODES_AT_ONCE):
            links = refresh.links(part)["links"].to_list() if with_links else [()] * len(part)
            for record, listed in zip(refresh.embeddings(part).iter_rows(named=True), links, strict=True):
                yield self.columns.held(f"{record['type']}:{record['node']}", record)._replace(links=link_index(listed))


def _activity(spec: Spec, events: pl.DataFrame, keys: pl.Series) -> pl.DataFrame:
    """`key, ts` for each event of these nodes, in time order."""
    ends = pl.concat([without_attributes(events).lazy().select("ts", key=end_key(spec, end)) for end in ENDS])
    return ends.filter(pl.col("key").is_in(keys.implode())).sort("ts").collect()
