"""Honours forgets for a command that reads events and replays no state."""

import polars as pl

from linkstream.schemas.events import CONTROL, FORGET
from linkstream.schemas.flat import ENDS
from linkstream.schemas.settings import Settings
from linkstream.state.keys import node_key


def without_forgotten(events: pl.DataFrame, settings: Settings) -> pl.DataFrame:
    """The events of the relations, less those that either end had before its latest forget."""
    forgets = events.filter(relation=FORGET).group_by("src").agg(pl.col("ts").max())
    events = events.filter(~pl.col("relation").is_in(CONTROL))
    for end in ENDS:
        types = {name: getattr(relation, end) for name, relation in settings.relations.items()}
        key = node_key(pl.col("relation").replace(types), pl.col(end)).cast(pl.String)
        events = events.filter(pl.col("ts") >= key.replace_strict(forgets["src"], forgets["ts"], default=0))
    return events
