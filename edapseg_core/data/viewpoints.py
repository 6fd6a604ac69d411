"""What another mounting does to a picture: roll, pitch, height, and a panorama's stretch."""

import cv2
import numpy as np

from edapseg_core.labels import UNOBSERVED


def other_viewpoint(side: int, tilt: float, random: np.random.Generator) -> np.ndarray:
    """3 x 3 homography from the pixels of a warped square crop to those of the straight one.

    `tilt` is the standard deviation of the roll in degrees, and scales the rest.
    """
    roll, stretch, shear, pitch, yaw = random.normal(0, np.radians(tilt), 5) * (1, 0.8, 0.5, 1, 0.6)
    turn = np.array([[np.cos(roll), -np.sin(roll)], [np.sin(roll), np.cos(roll)]])
    warp = np.eye(3)
    warp[:2, :2] = turn @ np.array([[np.exp(stretch), shear], [0, np.exp(-stretch)]])
    warp[2, :2] = np.clip((yaw, pitch), -0.3, 0.3)
    half = (side - 1) / 2
    from_unit = np.array([[half, 0, half], [0, half, half], [0, 0, 1]])
    return from_unit @ warp @ np.linalg.inv(from_unit)


def warp_pair(
    rgb: np.ndarray, ids: np.ndarray, homography: np.ndarray, side: int
) -> tuple[np.ndarray, np.ndarray]:
    """`side` x `side` of `rgb` (H x W x 3 uint8) and `ids` (H x W uint8), ignored outside them.

    `homography` leads from the crop's pixels to theirs.
    """
    size, inverse = (side, side), cv2.WARP_INVERSE_MAP
    return (
        cv2.warpPerspective(
            rgb, homography, size, None, cv2.INTER_LINEAR | inverse, cv2.BORDER_REFLECT
        ),
        cv2.warpPerspective(
            ids, homography, size, None, cv2.INTER_NEAREST | inverse, borderValue=(UNOBSERVED,)
        ),
    )
