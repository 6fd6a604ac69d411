"""Scoring a `Segmenter` on a dataset."""

from collections.abc import Iterable
from dataclasses import dataclass

from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.evaluation.domains import DomainScores, DomainTallies
from edapseg_core.evaluation.metrics import Tally
from edapseg_core.media.pipeline import prefetch
from edapseg_core.runtime import Segmenter


@dataclass(frozen=True)
class Evaluation:
    scores: DomainScores
    error_rates: list[float]  # by sample: the share of its labelled pixels that are wrong


def evaluate(
    segmenter: Segmenter, dataset: Dataset, indices: Iterable[int] | None = None
) -> Evaluation:
    """`indices` is `range(len(dataset))`, perhaps wrapped in a progress bar."""
    tallies, error_rates = DomainTallies(dataset), []
    for index, loading in prefetch(
        dataset.load, range(len(dataset)) if indices is None else indices
    ):
        rgb, label = loading.result()
        result, frame = segmenter(rgb), Tally(dataset.class_names)
        frame.add(label, result.semantic, result.unknown_score)
        tallies.add(index, frame)
        error_rates.append(frame.error_rate())
    return Evaluation(tallies.scores(), error_rates)
