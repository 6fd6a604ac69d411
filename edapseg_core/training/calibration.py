"""Choosing the unknown threshold for a stated rate of false alarms."""

import cv2
import numpy as np

from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.labels import UNOBSERVED, membership
from edapseg_core.runtime import Segmenter

_CLEARANCE = 3  # pixels; labels are loose at the edge of the ground


def calibrate_threshold(segmenter: Segmenter, dataset: Dataset, false_alarms: float) -> int:
    """The lowest threshold at which at most `false_alarms` of frames mark their labelled road.

    Without a class of that name, all ground counts. Sidewalks' labels take in real clutter.
    """
    names = segmenter.model.info.ground
    ground = membership(dataset.class_names, ["road"] if "road" in names else names).view(np.uint8)
    peaks = []
    for index in range(len(dataset)):
        rgb, label = dataset.load(index)
        clear = cv2.erode(ground.take(label), np.ones((_CLEARANCE,) * 2, np.uint8)).view(bool)
        if not ground.any():  # a class list without ground: any known class is clean
            clear = label < len(dataset.class_names) - 1
        result = segmenter(rgb)
        peaks.append(result.unknown_score[clear & (result.semantic != UNOBSERVED)].max(initial=0))
    return int(np.sort(peaks)[::-1][int(false_alarms * len(peaks))])
