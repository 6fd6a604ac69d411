"""Frames that a robot must not drive on. The network names classes even in a black one."""

import cv2
import numpy as np

from edapseg_core.geometry.views import Frames
from edapseg_core.runtime.result import Result

_BLACK, _WHITE = 16, 240
_BLIND_SHARE = 0.2  # of the observed bearings; one lens of a four-camera rig is more than this
_MIN_CONTRAST = 3  # the standard deviation of a covered or fogged lens is below this


class FrameCheck:
    """For the frames of one camera, in order."""

    def __init__(self) -> None:
        self._previous: Frames = ()

    def fault(self, frames: Frames, result: Result, check_frozen: bool = True) -> str | None:
        """`black`, `blinded`, `frozen`, or None for a good frame."""
        previous, self._previous = self._previous, [frame[::16, ::16].copy() for frame in frames]
        if blindness := _blindness(result):
            return blindness
        # A live sensor's noise never repeats. One stuck lens is enough.
        repeated = check_frozen and any(map(np.array_equal, previous, self._previous))
        return "frozen" if repeated else None


def _blindness(result: Result) -> str | None:
    observed = result.view.observed[::4, ::4]
    grey = cv2.cvtColor(result.thumbnail, cv2.COLOR_RGB2GRAY)
    limit = _BLIND_SHARE * np.count_nonzero(bearings := observed.any(axis=0))
    for fault, usable in (("black", grey > _BLACK), ("blinded", grey < _WHITE)):
        if np.count_nonzero(bearings & ~(usable & observed).any(axis=0)) >= limit:
            return fault
    return "blinded" if grey[observed].std() < _MIN_CONTRAST else None
