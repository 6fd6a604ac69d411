"""From a result to what a planner needs: a scan, and points for a semantic costmap."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np

from edapseg_core.errors import InputError, suggest
from edapseg_core.geometry.camera import Camera
from edapseg_core.geometry.ground import GroundGrid, Scan
from edapseg_core.geometry.views import View
from edapseg_core.labels import UNKNOWN, UNOBSERVED, membership
from edapseg_core.runtime.result import Result
from edapseg_core.runtime.segmenter import Segmenter


@dataclass(frozen=True)
class Costmap:
    """A level panorama, at most 512 wide."""

    classes: np.ndarray  # R x N uint8
    confidence: np.ndarray  # R x N uint8
    points: np.ndarray  # R x N x 3 float32 metres; NaN but on the ground or an obstacle's foot


class Navigator:
    """The camera, its height and the drivable classes are never guessed."""

    def __init__(
        self, segmenter: Segmenter, drivable: Sequence[str], range_max: float | None = None
    ) -> None:
        self._segmenter, self._range_max = segmenter, range_max
        self._grid = lru_cache(maxsize=2)(self._make_grid)
        self.drivable = drivable

    @property
    def drivable(self) -> Sequence[str]:
        """The classes that the robot may drive on. It can change between frames."""
        return self._drivable

    @drivable.setter
    def drivable(self, names: Sequence[str]) -> None:
        known = [name for name in self._segmenter.class_names if name != UNKNOWN]
        for name in names:
            if name not in known:
                raise InputError(
                    f"'{name}' cannot be drivable with this model. {suggest(name, known)}"
                )
        self._drivable = tuple(names)

    def missing(self, camera: Camera | None = None) -> list[str]:
        """What has to be set before there can be a scan."""
        camera = camera or self._segmenter.camera
        needs = {
            "camera (equirect, pinhole, a preset or a file)": camera.type == "auto",
            "the lens (a CameraInfo topic, or fov in the camera file)": (
                camera.type != "auto" and not camera.described
            ),
            "camera_height (metres above the ground)": camera.height is None,
            "drivable (such as sidewalk, or road)": not self._drivable,
        }
        return [setting for setting, needed in needs.items() if needed]

    def scan(self, result: Result) -> Scan:
        grid, classes = self._on_ground(result)
        return grid.scan(classes, membership(result.info.classes, self._drivable))

    def costmap(self, result: Result) -> Costmap:
        grid, classes = self._on_ground(result)
        ground = membership(result.info.classes, (*result.info.ground, *self._drivable))
        return Costmap(
            classes, grid.sample(result.cell_scores[..., 1]), grid.points(classes, ground)
        )

    def _on_ground(self, result: Result) -> tuple[GroundGrid, np.ndarray]:
        if missing := self.missing(result.view.camera):
            raise InputError(f"For ranges, set {'; '.join(missing)}.")
        grid = self._grid(result.view)
        return grid, grid.sample(result.cell_classes, UNOBSERVED)

    def _make_grid(self, view: View) -> GroundGrid:
        assert view.camera.height
        return GroundGrid(view, view.camera.height, self._range_max)
