"""How the model fares on live traffic. Batches only add to arrays, which become metrics when scraped."""

from collections.abc import Iterator

import numpy as np
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric

from linkstream.encoders.model import Model
from linkstream.engine.drift import FEATURES, SCORE_BUCKETS, Bands
from linkstream.engine.repeats import Observed, Repeats
from linkstream.engine.shard import Step
from linkstream.state.store import Store

BOUNDS = [*(f"{bucket / SCORE_BUCKETS:g}" for bucket in range(1, SCORE_BUCKETS)), "+Inf"]
MATURED = {  # in the order of the sums in `repeats`
    "matured_samples": "Sampled events whose horizon has passed.",
    "matured_events": "The events that those samples stand for.",
    "predicted_repeats": "Of those events, how many the model expected to repeat.",
    "realised_repeats": "Of those events, an estimate of how many did repeat.",
}


class ModelMetrics:
    """The totals of all the shards that one worker has held."""

    def __init__(self, model: Model) -> None:
        self.spec, self.bands = model.spec, Bands(model)
        self.matured = np.zeros((len(model.spec.relations), len(MATURED)))

    def collect(self) -> Iterator[Metric]:
        scores = HistogramMetricFamily("linkstream_probability", "Edge records' probability.", labels=["relation"])
        for code, relation in enumerate(self.spec.relations):
            buckets = list(zip(BOUNDS, self.bands.scores[code].cumsum().tolist(), strict=True))
            scores.add_metric([relation], buckets, self.bands.score_sums[code])
        yield scores
        for (name, text), totals in zip(MATURED.items(), self.matured.T, strict=True):
            family = CounterMetricFamily(f"linkstream_{name}", text, labels=["relation"])
            for relation, total in zip(self.spec.relations, totals, strict=True):
                family.add_metric([relation], total)
            yield family
        yield from self._drift()

    def _drift(self) -> Iterator[Metric]:
        labels = ["relation", "feature", "band"]
        live = CounterMetricFamily("linkstream_band_events", "Events in each band of a feature.", labels=labels)
        trained = GaugeMetricFamily("linkstream_band_training_ratio", "A band's share in training.", labels=labels)
        for relation, features in self.bands.reference.items():
            for feature, counts in zip(
                FEATURES, self.bands.counts[[*self.spec.relations].index(relation)], strict=True
            ):
                for band, share in enumerate(features[feature]["shares"]):
                    live.add_metric([relation, feature, str(band)], counts[band])
                    trained.add_metric([relation, feature, str(band)], share)
        yield from (live, trained)


class ShardWatch:
    """One shard's part. Like its task, it is made afresh after a failed commit."""

    def __init__(self, totals: ModelMetrics, store: Store) -> None:
        self._totals, self._repeats = totals, Repeats(totals.spec, store)

    def before_commit(self, step: Step, until: int) -> None:
        self._seen = Observed.of(self._totals.spec, step.applied)
        self._matured, entries = self._repeats.observe(self._seen, until)
        step.add(entries)

    def after_commit(self) -> None:
        seen, sent = self._seen, np.flatnonzero(self._seen.sent)
        self._totals.bands.add(seen.relation[sent], seen.amount[sent], seen.probability)
        self._totals.matured += self._matured
