"""Choosing the unknown threshold for a stated rate of false alarms."""

import numpy as np

from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.labels import UNKNOWN, membership
from edapseg_core.runtime import Segmenter


def calibrate_threshold(segmenter: Segmenter, dataset: Dataset, false_alarms: float) -> int:
    """The lowest threshold at which at most `false_alarms` of frames mark their labelled road.

    Sidewalks' labels take in real clutter. Without a road all ground counts, and without that
    every known class.
    """
    names, ground = dataset.class_names, segmenter.model.info.ground
    clean = membership(names, ["road"] if "road" in ground else ground or set(names) - {UNKNOWN})
    peaks = []
    for rgb, label in map(dataset.load, range(len(dataset))):
        result = segmenter(rgb)
        # By cells, as the threshold sees them; `unknown_score` has its peaks smoothed off.
        score = result.view.expand(result.cell_scores[..., 0], 0)
        peaks.append(score[clean.take(label)].max(initial=0))
    return int(np.sort(peaks)[::-1][int(false_alarms * len(peaks))])
