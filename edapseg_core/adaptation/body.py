"""Finding the robot in its own camera: what stays put while the world moves.

Lane lines and the horizon stay put too, so the teacher's classes have a say. Maps are h x w.
"""

from collections.abc import Sequence

import cv2
import numpy as np

from edapseg_core.labels import UNKNOWN, membership
from edapseg_core.runtime.obstacles import connected

_STEADY = 0.6  # how well an edge keeps its direction through the recording
_STILL = 0.2  # a pixel's change, as a share of the scene's
_LEAST_MOTION = 3.0  # grey levels; below this the robot stood
_LARGEST = 0.5  # of the view
_MARGIN = 2  # cells, for vibration


def find_body(
    pictures: np.ndarray,
    classes: np.ndarray,
    class_names: Sequence[str],
    ground: Sequence[str],
    observed: np.ndarray,
) -> np.ndarray:
    """Bool, from N x h x w x 3 uint8 `pictures` and the teacher's M x h x w uint8 `classes`."""
    change = _change(pictures, observed)
    scene_change = np.percentile(change[observed], 70)
    if scene_change < _LEAST_MOTION:
        return np.zeros_like(observed)

    def share(*names: str) -> np.ndarray:
        return membership(class_names, names)[classes].mean(axis=0)

    steady, still = _steadiness(pictures) > _STEADY, change < _STILL * scene_change
    # Clipped pixels are still in any sky, and smooth tarmac nearly so.
    on_ground, in_sky = share(*ground) > 0.5, share("sky") > 0.5
    ground_change = np.median(change[on_ground]) if on_ground.any() else scene_change
    stiller = change < min(_STILL * scene_change, ground_change / 2)
    fixed = ((steady | still) & ~on_ground | _outlined(stiller, steady)) & ~in_sky
    candidates = observed & (_closed(fixed) | (share("car", UNKNOWN) > 0.7))

    # A body grows from the lower edge of what the camera sees.
    edge = np.vstack([~observed[1:], np.ones_like(observed[:1])])
    _, regions = connected(_closed(candidates))
    body, near_steady = np.zeros_like(observed), _grown(steady, 2)
    for region in (regions == number for number in np.unique(regions[edge]) if number):
        rim = region & _grown(~region, 1)
        evidence = max(fixed[region].mean(), near_steady[rim].mean() if rim.any() else 0)
        if evidence > 0.25 and region.any(axis=1).sum() > _MARGIN:
            body |= region
    body = _grown(_filled(body), _MARGIN) & observed
    return body if body.sum() < _LARGEST * observed.sum() else np.zeros_like(body)


def _change(pictures: np.ndarray, observed: np.ndarray) -> np.ndarray:
    """Float32: each pixel's usual distance from its median, with each frame's exposure undone."""
    median = np.median(pictures, axis=0).astype(np.float32)
    lit = observed & (median.min(axis=2) > 10) & (median.max(axis=2) < 245)
    as_taken, levelled = [], []
    for picture in pictures:
        gain = np.median(picture[lit] / median[lit]) if lit.any() else 1
        as_taken.append(abs(picture - median).mean(axis=2))
        levelled.append(abs(picture - gain * median).mean(axis=2))
    return np.minimum(*(np.percentile(changes, 75, axis=0) for changes in (as_taken, levelled)))


def _steadiness(pictures: np.ndarray) -> np.ndarray:
    """0 to 1. Angles are doubled, as the world behind an outline may be darker or lighter."""
    total = np.zeros(pictures.shape[1:3], np.complex64)
    for picture in pictures:
        grey = cv2.cvtColor(picture, cv2.COLOR_RGB2GRAY)
        slope = cv2.Sobel(grey, cv2.CV_32F, 1, 0) + 1j * cv2.Sobel(grey, cv2.CV_32F, 0, 1)
        total += slope**2 / (abs(slope) ** 2 + 20**2)
    return abs(total) / len(pictures)


def _outlined(still: np.ndarray, steady: np.ndarray) -> np.ndarray:
    """The still regions that a steady edge surrounds, whatever the teacher takes them for."""
    count, regions = connected(still)
    rim, near_edge = still & _grown(~still, 1), _grown(steady, 2)
    lengths, outlined = (
        np.bincount(regions[part], minlength=count) for part in (rim, rim & near_edge)
    )
    return (outlined > 0.8 * lengths)[regions] & still


def _filled(mask: np.ndarray) -> np.ndarray:
    """With the holes that do not reach the top or the sides."""
    _, regions = connected(np.pad(~mask, ((1, 0), (1, 1)), constant_values=True))
    outside = regions == regions[0, 0]
    sizes = np.bincount(regions.ravel())
    return mask | (~outside & (sizes[regions] < mask.sum() / 4))[1:, 1:-1]


def _grown(mask: np.ndarray, cells: int) -> np.ndarray:
    return cv2.dilate(mask.view(np.uint8), np.ones((2 * cells + 1,) * 2, np.uint8)).view(bool)


def _closed(mask: np.ndarray) -> np.ndarray:
    return ~_grown(~_grown(mask, 2), 2)
