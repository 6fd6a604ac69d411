"""From class ids to metres, on the assumption that the ground is flat."""

from dataclasses import dataclass

import numpy as np

from edapseg_core.errors import InputError
from edapseg_core.geometry.views import View
from edapseg_core.geometry.warped_views import Warp
from edapseg_core.labels import UNOBSERVED

# Up to this many camera heights away, half a cell is less than 5% of the range.
RANGE_PER_HEIGHT = 7.0
_LATE_START = 2


@dataclass(frozen=True)
class Scan:
    """Ranges in metres, counter-clockwise from `angle_min` (radians) around the camera.

    `ranges` is N float32: finite at the first ground that is not drivable, +inf where all is
    drivable and observed up to `range_max`, and NaN where the view ends before either.
    """

    ranges: np.ndarray
    angle_min: float
    angle_increment: float
    range_max: float


class GroundGrid:
    """A view's cells by direction: a column is a bearing, and rows come nearer going down."""

    def __init__(self, view: View, height: float, range_max: float | None = None) -> None:
        self.range_max = range_max or RANGE_PER_HEIGHT * height
        cells, seen = view.locate(view.grid.rays())
        rows = np.flatnonzero(seen.any(axis=1))
        self.sample = Warp(cells[rows], seen[rows], smooth=False)
        self._bearings = view.grid.bearings()

        # A cell counts from its near edge, so that nothing is reported further away than it is.
        depression = -np.radians(view.grid.elevation(rows + 1.0))
        ranges = np.where(depression > 0, height / np.tan(np.maximum(depression, 1e-6)), np.inf)
        self._reach = int(np.count_nonzero(ranges < self.range_max))
        if not self._reach:
            raise InputError(
                f"The camera sees no ground within {self.range_max:.1f} m; "
                "check its height and pitch, or raise range_max."
            )
        self._ranges = ranges[::-1][: self._reach].astype(np.float32)  # from near to far
        self._far_edge_seen = self._reach < len(rows)
        heading = np.stack([np.cos(self._bearings), np.sin(self._bearings), 0 * self._bearings], -1)
        self._points = self._ranges[:, None, None] * heading

    def scan(self, classes: np.ndarray, drivable: np.ndarray) -> Scan:
        """`classes` is R x N uint8, from `sample`; `drivable` is 256 bool by class id."""
        outward, stop, stopped = self._walk(classes, drivable)
        observed = outward[stop, np.arange(len(stop))] != UNOBSERVED
        # A costmap clears from the robot outward, so a ray that starts late must not say "clear".
        seen = outward != UNOBSERVED
        starts = self._ranges[seen.argmax(axis=0)]
        usual_start = np.median(starts[seen[-1]]) if seen[-1].any() else 0
        clear = seen[-1] & (starts <= _LATE_START * usual_start) & self._far_edge_seen
        ranges = np.where(
            stopped, np.where(observed, self._ranges[stop], np.nan), np.where(clear, np.inf, np.nan)
        )
        step = 2 * np.pi / len(ranges)
        return Scan(
            ranges[::-1].astype(np.float32), float(self._bearings[-1]), step, self.range_max
        )

    def points(self, classes: np.ndarray, ground: np.ndarray) -> np.ndarray:
        """R x N x 3 float32: where each cell lies, up to an obstacle's foot, and NaN from there.

        `classes` is R x N uint8, from `sample`; `ground` is 256 bool by class id.
        """
        outward, stop, stopped = self._walk(classes, ground)
        located = (np.arange(self._reach)[:, None] <= stop) | ~stopped
        located &= outward != UNOBSERVED
        points = np.full((*classes.shape, 3), np.nan, np.float32)
        points[::-1][: self._reach][located] = self._points[located]
        return points

    def _walk(self, classes: np.ndarray, passable: np.ndarray) -> tuple[np.ndarray, ...]:
        """Go outward from each bearing's nearest observed cell until one is not `passable`.

        Returns the cells in reach from near to far, the row of each stop, and whether there is one.
        """
        outward = classes[::-1][: self._reach]
        begun = np.logical_or.accumulate(outward != UNOBSERVED, axis=0)
        blocked = begun & ~passable.take(outward)
        return outward, blocked.argmax(axis=0), blocked.any(axis=0)
