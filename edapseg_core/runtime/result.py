"""What `Segmenter` returns: small maps at once, and full-size ones when they are first read."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from edapseg_core.geometry.views import Frames, View
from edapseg_core.labels import UNKNOWN, UNOBSERVED, membership
from edapseg_core.runtime.model_file import ModelInfo
from edapseg_core.runtime.obstacles import unknown_obstacles


@dataclass(eq=False, repr=False)
class Result:
    """Outputs are H x W uint8, the size of `panorama`. `cell_*` are over the view's cells."""

    view: View
    info: ModelInfo
    cell_classes: np.ndarray
    cell_scores: np.ndarray  # h x w x 2: unknown score, confidence
    thumbnail: np.ndarray  # RGB: a pixel of what the network saw, for every 4 x 4 cells
    _frames: Frames

    @cached_property
    def semantic(self) -> np.ndarray:
        """Indices into `Segmenter.class_names`; 255 where nothing was observed."""
        return self.view.expand(self.cell_classes, UNOBSERVED)

    @cached_property
    def unknown(self) -> np.ndarray:
        """255 on unknown obstacles, else 0."""
        return self.view.expand(self.cell_obstacles, 0)

    @cached_property
    def unknown_score(self) -> np.ndarray:
        """Higher is less like any known class; 0 where nothing was observed."""
        return self.view.expand(self.cell_scores[..., 0], 0, smooth=True)

    @cached_property
    def confidence(self) -> np.ndarray:
        """The likeliest class's probability times 255; 0 where nothing was observed."""
        return self.view.expand(self.cell_scores[..., 1], 0, smooth=True)

    @cached_property
    def panorama(self) -> np.ndarray:
        """H x W x 3 uint8 RGB: the stitched image for fisheyes and rigs, else the frame itself."""
        return self.view.panorama(self._frames)

    @cached_property
    def cell_obstacles(self) -> np.ndarray:
        classes = self.info.classes
        if UNKNOWN not in classes:
            return np.zeros_like(self.cell_classes)
        ground = membership(classes, self.info.ground)
        return unknown_obstacles(self.cell_classes, classes.index(UNKNOWN), ground, self.view.wraps)
