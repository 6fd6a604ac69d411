"""Scoring a `Segmenter` on a dataset."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.evaluation.metrics import Scores, Tally
from edapseg_core.media.pipeline import prefetch
from edapseg_core.runtime import Segmenter

ALL = "all"


@dataclass(frozen=True)
class Evaluation:
    scores: dict[str, Scores]  # for "all", and for each domain if there are several
    error_rates: list[float]  # by sample: the share of its labelled pixels that are wrong


def evaluate(
    segmenter: Segmenter, dataset: Dataset, indices: Iterable[int] | None = None
) -> Evaluation:
    """`indices` is `range(len(dataset))`, perhaps wrapped in a progress bar."""
    total = Tally(dataset.class_names)
    domains: dict[str, Tally] = defaultdict(lambda: Tally(dataset.class_names))
    error_rates = []
    for index, loading in prefetch(
        dataset.load, range(len(dataset)) if indices is None else indices
    ):
        rgb, label = loading.result()
        result, frame = segmenter(rgb), Tally(dataset.class_names)
        frame.add(label, result.semantic, result.unknown_score)
        total.merge(frame)
        domains[dataset.samples[index].domain or "(top)"].merge(frame)
        error_rates.append(frame.error_rate())
    by_domain = {name: tally.scores() for name, tally in sorted(domains.items())}
    if ALL in by_domain:
        by_domain[f"{ALL}/"] = by_domain.pop(ALL)
    return Evaluation({ALL: total.scores(), **(by_domain if len(domains) > 1 else {})}, error_rates)
