import numpy as np
import pytest

from linkstream.engine import snapshot
from linkstream.offline.replay import Replay
from linkstream.schemas.times import DAY
from tests.histories import simulated
from tests.models import random_model


@pytest.mark.parametrize(("chunk", "scan"), [(7, 10), (10, 7), (5, 5)])
def test_embeddings_depend_neither_on_the_chunks_nor_on_what_was_asked_before(monkeypatch, chunk, scan):
    events = simulated(1500, 80, 200)
    replay, at = Replay(random_model(window=30 * DAY), events), events["ts"][-1]
    whole = replay.as_of(at)
    live = np.flatnonzero(whole.snapshot.live)
    expected = whole.inference.embed(live)
    assert (whole.snapshot.other < 0).any()  # some edges have expired

    monkeypatch.setattr(snapshot, "CHUNK", chunk)
    monkeypatch.setattr(snapshot, "SCAN", scan)
    chunked = replay.as_of(at)
    np.testing.assert_array_equal(chunked.snapshot.other, whole.snapshot.other)
    for some in (slice(1), slice(None, None, 9), slice(None)):
        np.testing.assert_allclose(chunked.inference.embed(live[some]), expected[some], atol=1e-5)
