"""Unknown obstacles: the unknown regions that stand on, or at the edge of, the ground."""

import cv2
import numpy as np

from edapseg_core.labels import UNOBSERVED

_REACH = 2  # cells; the outline of an object often gets some third class
_SQUARE = np.ones((2 * _REACH + 1,) * 2, np.uint8)


def unknown_obstacles(
    classes: np.ndarray, unknown_id: int, ground: np.ndarray, wraps: bool
) -> np.ndarray:
    """h x w uint8, 255 on obstacles, for h x w uint8 `classes` and 256 bool `ground`."""
    obstacles = np.zeros_like(classes)
    unknown = classes == unknown_id
    rows = np.flatnonzero(unknown.any(axis=1))
    if not rows.size:
        return obstacles

    # An object so near that its foot is below the view, or behind the robot's body, stands too.
    strip = np.s_[max(rows[0] - _REACH, 0) : rows[-1] + _REACH + 1]
    support: np.ndarray = cv2.LUT(classes, ground.view(np.uint8))
    support[:-1] |= classes[1:] == UNOBSERVED
    support[-1] = 1
    border = cv2.BORDER_WRAP if wraps else cv2.BORDER_REPLICATE
    support = cv2.copyMakeBorder(support[strip], 0, 0, _REACH, _REACH, border)
    near = cv2.dilate(support, _SQUARE)[:, _REACH:-_REACH]

    count, regions = connected(unknown[strip])
    standing = np.zeros(count, bool)
    standing[regions[unknown[strip] & near.view(bool)]] = True
    if wraps and unknown[:, 0].any():
        _spread_across_seam(standing, regions[:, 0], regions[:, -1])
    obstacles[strip] = (standing * np.uint8(255)).take(regions)
    return obstacles


def connected(mask: np.ndarray) -> tuple[int, np.ndarray]:
    """How many regions an h x w bool `mask` has, with the rest as region 0; and h x w int32."""
    return cv2.connectedComponents(mask.view(np.uint8))


def _spread_across_seam(standing: np.ndarray, left: np.ndarray, right: np.ndarray) -> None:
    """Regions that touch across the seam, diagonally too, are one object."""
    pairs = np.hstack([[left, right], [left[1:], right[:-1]], [left[:-1], right[1:]]])
    pairs = pairs[:, pairs.all(axis=0)]
    while (split := standing[pairs[0]] != standing[pairs[1]]).any():
        standing[pairs[:, split]] = True
