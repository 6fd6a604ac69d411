"""What all backends share: one engine for each input size, checked before its first use."""

import platform
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence

import cv2
import numpy as np

from edapseg_core.errors import BackendError
from edapseg_core.runtime.model_file import BACKBONE, ModelFile

Shape = tuple[int, int]  # height, width
# The graph's input to its outputs (see `ModelFile`), which are valid until the next call.
Engine = Callable[[np.ndarray], Sequence[np.ndarray]]

ON_X86 = platform.machine().lower() in ("x86_64", "amd64")
OUTPUTS = ("classes", "scores")
_ENGINES_KEPT = 4


class Backend(ABC):
    name: str
    precision: str

    def __init__(self, model: ModelFile, threads: int | None) -> None:
        self.model, self.threads = model, threads
        if model.info.backbone:  # so that a download happens, or fails, now and not at a frame
            model.read(BACKBONE)
        self.building = False
        self._engines: dict[Shape, Engine] = {}

    def __str__(self) -> str:
        return f"{self.name} ({self.precision})"

    @abstractmethod
    def compile(self, shape: Shape) -> Engine: ...

    def run(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """H x W x 3 uint8 to classes (H/4 x W/4 uint8) and scores (H/4 x W/4 x 2 uint8)."""
        shape = (pixels.shape[0], pixels.shape[1])
        engine = self._engines.pop(shape) if shape in self._engines else self._checked_engine(shape)
        self._engines[shape] = engine  # last, which keeps the dict in order of use
        if len(self._engines) > _ENGINES_KEPT:
            del self._engines[next(iter(self._engines))]
        return as_cells(*engine(pixels[None]))

    def _checked_engine(self, shape: Shape) -> Engine:
        self.building = True
        try:
            engine = self.compile(shape)
        finally:
            self.building = False
        probe = self.model.probe
        if fault := probe.disagreement(*as_cells(*engine(probe.picture(shape)[None]))):
            raise BackendError(
                f"{self} fails the probe of {self.model.path.name}: {fault}. "
                "Choose another backend."
            )
        return engine


def block_telemetry() -> None:
    """Importing OpenVINO or NNCF reports to Intel, unless this package cannot be imported."""
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]


def as_cells(classes: np.ndarray, scores: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The graph's outputs without their batch axis, and with the scores at the classes' size."""
    # One channel at a time is several times faster.
    return classes[0], cv2.merge(
        [cv2.resize(one, classes.shape[:0:-1]) for one in cv2.split(scores[0])]
    )
