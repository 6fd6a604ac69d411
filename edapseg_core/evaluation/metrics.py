"""Scores from counts, so that memory does not grow with the dataset."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from edapseg_core.labels import UNKNOWN

_EXACT = 2**24  # OpenCV gives its counts as float32


@dataclass(frozen=True)
class Scores:
    """In percent; None where the labels give no ground for a score."""

    iou: dict[str, float | None]
    miou: float | None  # over the labelled classes, unknown included if it is labelled
    common: float | None  # over the labelled known classes
    private: float | None  # of unknown
    h_score: float | None
    ap: float | None  # of the unknown score
    fpr95: float | None

    def summary(self) -> dict[str, float | None]:
        return {
            "mIoU": self.miou,
            "Common": self.common,
            "Private": self.private,
            "H-score": self.h_score,
            "AP": self.ap,
            "FPR95": self.fpr95,
        }


class Tally:
    """`confusion` is K x 256 (label, prediction); `histogram` is 2 x 256 (is unknown, score)."""

    def __init__(self, class_names: Sequence[str]) -> None:
        self.class_names = tuple(class_names)
        self._unknown = self.class_names.index(UNKNOWN) if UNKNOWN in class_names else -1
        self.confusion = np.zeros((len(class_names), 256), np.int64)
        self.histogram = np.zeros((2, 256), np.int64)

    def add(
        self, label: np.ndarray, prediction: np.ndarray, score: np.ndarray | None = None
    ) -> None:
        """All are H x W uint8. Label 255 is skipped; prediction 255 counts as wrong."""
        classes = len(self.class_names)
        self.confusion += _count(label, prediction)[:classes]
        if score is not None:
            by_class, unknown = _count(label, score)[:classes], np.arange(classes) == self._unknown
            self.histogram += [by_class[~unknown].sum(axis=0), by_class[unknown].sum(axis=0)]

    def merge(self, other: "Tally") -> None:
        self.confusion += other.confusion
        self.histogram += other.histogram

    def error_rate(self) -> float:
        total = self.confusion.sum()
        return float(1 - self.confusion.trace() / total) if total else 0.0

    def scores(self) -> Scores:
        hits, labelled = self.confusion.diagonal(), self.confusion.sum(axis=1)
        unions = labelled + self.confusion.sum(axis=0)[: len(hits)] - hits
        iou = {
            name: float(100 * hits[i] / unions[i]) if labelled[i] else None
            for i, name in enumerate(self.class_names)
        }
        common = _mean([value for name, value in iou.items() if name != UNKNOWN])
        private = iou.get(UNKNOWN)
        h_score = None
        if common is not None and private is not None:
            h_score = 2 * common * private / (common + private) if common + private else 0.0
        return Scores(iou, _mean(list(iou.values())), common, private, h_score, *self._detection())

    def _detection(self) -> tuple[float | None, float | None]:
        """Average precision, and the false-positive rate where 95% of unknown pixels are found."""
        false, true = self.histogram[:, ::-1].cumsum(axis=1)
        if not false[-1] or not true[-1]:
            return None, None
        precision = true / np.maximum(true + false, 1)
        ap = np.sum(np.diff(true, prepend=0) * precision) / true[-1]
        return float(100 * ap), float(100 * false[np.argmax(true >= 0.95 * true[-1])] / false[-1])


def _count(rows: np.ndarray, columns: np.ndarray) -> np.ndarray:
    """256 x 256 int64: how often each pair occurs in two uint8 maps."""
    counts, maps = np.zeros((256, 256), np.int64), (rows.reshape(1, -1), columns.reshape(1, -1))
    for start in range(0, rows.size, _EXACT):
        parts = [values[:, start : start + _EXACT] for values in maps]
        counts += cv2.calcHist(parts, [0, 1], None, [256, 256], [0, 256] * 2).astype(np.int64)
    return counts


def _mean(values: list[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return sum(present) / len(present) if present else None
