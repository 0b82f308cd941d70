import numpy as np
import polars as pl
import pytest

from linkstream.encoders.model import Model
from linkstream.encoders.spec import Spec
from linkstream.engine.drift import Bands
from linkstream.engine.packed_events import PackedEvents
from linkstream.engine.repeats import EVENTS, PREDICTED, REALISED, SAMPLES, SLOTS, Observed, Repeats
from linkstream.engine.update import Applied
from linkstream.offline.replay import Replay
from linkstream.schemas.events import in_order
from linkstream.schemas.times import DAY, HOUR
from linkstream.training.reference import reference
from tests.histories import START, event, frame, simulated
from tests.models import RELATIONS, random_model

SPEC = Spec(RELATIONS, horizon=10 * DAY)
CARD, TRANSFER = range(2)


class Memory(dict):
    def get(self, keys):
        return [dict.get(self, key) for key in keys]


def applied(events, probability=0.25, late=False):
    """As one shard that owns every node sees them."""
    packed = PackedEvents.of(events.with_columns(id=None, category=None))
    return Observed.of(SPEC, [Applied(packed, np.full((1, len(events)), probability), late)])


def watch(parts, store=None, until=START + 1000 * DAY):
    """The sums once every horizon has passed. With a `store`, each part goes to a new owner."""
    total, owner = 0, Repeats(SPEC, Memory())
    for part, time in [*((part, part["ts"][-1]) for part in parts), (frame(), until)]:
        owner = owner if store is None else Repeats(SPEC, store)
        sums, entries = owner.observe(applied(part), time)
        total += sums
        if store is not None:
            store.update(entries)
    return total


@pytest.mark.parametrize(
    ("later", "repeats"),
    [
        (event(HOUR), 1),
        (event(10 * DAY, "b", "a"), 1),
        (event(10 * DAY + 1), 0),
        (event(0, id="the same time"), 0),
        (event(HOUR, "a", "c"), 0),
        (event(HOUR, relation="card"), 0),
    ],
)
def test_a_repeat_is_a_later_event_of_the_pair_within_the_horizon(later, repeats):
    sums = watch([frame(event(0), later)]).sum(axis=0)
    assert sums[[EVENTS, PREDICTED, REALISED]].tolist() == [2, 0.5, repeats]


def test_an_account_and_a_merchant_with_swapped_ids_are_another_pair():
    assert watch([frame(event(0, relation="card"), event(HOUR, "b", "a", relation="card"))])[CARD, REALISED] == 0


def test_a_repeat_is_not_counted_before_the_whole_horizon_has_passed():
    events = frame(event(0), event(DAY))
    assert watch([events], until=START + 10 * DAY - 1)[TRANSFER].tolist() == [0, 0, 0, 0]
    assert watch([events], until=START + 10 * DAY + HOUR)[TRANSFER].tolist() == [1, 1, 0.25, 1]


def test_a_late_event_is_not_sampled():
    sums, entries = Repeats(SPEC, Memory()).observe(applied(frame(event(0)), late=True), START + 20 * DAY)
    assert not sums.any()
    assert entries == []


def test_a_sample_of_fixed_size_gives_the_true_rate_in_any_batches_and_through_restarts():
    rng, count, store = np.random.default_rng(0), 200_000, Memory()
    is_burst = rng.random(count) < 0.5  # one-off pairs that crowd into a few slots, which equal weights would miss
    ts = np.where(is_burst, rng.integers(0, 300, count) * (DAY // 10), rng.integers(0, 30 * DAY, count))
    src = np.where(is_burst, np.arange(count) + count, rng.integers(0, 20_000, count))
    events = pl.DataFrame({"ts": START + ts, "src": src.astype(str)}).sort("ts")
    events = events.with_columns(relation=pl.lit("transfer"), dst=pl.lit("shop"), amount=1.0)
    truth = events.select((pl.col("ts").shift(-1).over("src") - pl.col("ts") <= 10 * DAY).sum()).item()

    sums = watch([events])[TRANSFER]

    assert sums[EVENTS] == count
    assert sums[SAMPLES] <= 3 * SLOTS + 1
    assert sums[REALISED] / count == pytest.approx(truth / count, abs=0.015)
    assert watch(events.iter_slices(7001), store)[TRANSFER] == pytest.approx(sums)
    assert sum(map(len, store.values())) < 140_000


def test_trainings_own_events_fall_into_the_bands_in_the_stored_shares():
    events, model = in_order(simulated(8000, 200, 60)), random_model()
    stored = reference(model, events)
    bands = Bands(Model(model.spec, model.weights, {"reference": stored}))
    records = pl.concat(Replay(model, events).records())
    recent = (events["ts"] >= events["ts"][len(events) * 3 // 4]).to_numpy()
    relation = (events["relation"] == "transfer").to_numpy().astype(np.int64)[recent]
    probability = records["probability"].to_numpy()[recent]

    bands.add(relation, events["amount"].to_numpy()[recent], probability)

    for code, name in enumerate(RELATIONS):
        for counts, feature in zip(bands.counts[code], stored[name].values(), strict=True):
            assert counts[: len(feature["shares"])] / counts.sum() == pytest.approx(feature["shares"], abs=0.002)
        own = probability[relation == code]
        assert bands.scores[code].cumsum().tolist() == [(own <= bucket / 20).sum() for bucket in range(1, 21)]
        assert bands.score_sums[code] == pytest.approx(own.sum())
    assert stored["card"]["amount"]["shares"] == pytest.approx([0.1] * 10, abs=0.03)
