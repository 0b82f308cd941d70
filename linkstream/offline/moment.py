"""The graph at one time, for questions about named nodes."""

import numpy as np
import polars as pl

from linkstream.encoders.model import Model
from linkstream.engine.refresh import Refresh
from linkstream.offline.replay import Replay
from linkstream.schemas.errors import LinkstreamError
from linkstream.schemas.events import check_some
from linkstream.schemas.times import format_duration, format_time


class Moment:
    """The ordered events before `at`, by default all of them. `nodes` has the slots of `keys`, each `type:id`."""

    def __init__(self, model: Model, events: pl.DataFrame, keys: list[str], at: int | None, device: str) -> None:
        check_some(events)
        self.model, self.at = model, events["ts"][-1] + 1 if at is None else at
        self._replay = Replay(model, events, device)
        self.nodes = self._replay.tracks.nodes.locate([key.encode(errors="replace") for key in keys])
        self.refresh = self.afresh()
        for place in np.flatnonzero(~self.refresh.snapshot.live[self.nodes])[:1]:
            raise LinkstreamError(
                f"{keys[place]!r} has no event in the {format_duration(model.spec.window)} before "
                f"{format_time(self.at)}. Check its id and its type"
            )

    def afresh(self) -> Refresh:
        """The same graph, with nothing computed on it yet."""
        return self._replay.as_of(self.at)
