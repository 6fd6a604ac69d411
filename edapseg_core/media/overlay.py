"""Pictures for people."""

from collections.abc import Sequence

import cv2
import numpy as np

from edapseg_core.labels import UNKNOWN, colour, palette
from edapseg_core.runtime import Result


def tint(rgb: np.ndarray, classes: np.ndarray, class_names: Sequence[str]) -> np.ndarray:
    """`rgb` (H x W x 3 uint8) blended with the colours of `classes` (H x W uint8); 255 darkens."""
    colours = cv2.applyColorMap(classes, palette(class_names)[:, None])
    return cv2.addWeighted(rgb, 0.55, colours, 0.45, 0, colours)


def overlay(result: Result) -> np.ndarray:
    """H x W x 3 uint8 RGB: the classes over the panorama, with unknown obstacles outlined."""
    picture = tint(result.panorama, result.semantic, result.info.classes)
    outlines, _ = cv2.findContours(result.unknown, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    cv2.drawContours(picture, outlines, -1, colour(UNKNOWN), max(2, picture.shape[1] // 700))
    return picture
