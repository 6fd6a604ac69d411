"""What all backends share: one engine for each input size, checked before its first use."""

import os
import platform
import sys
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from functools import lru_cache

import cv2
import numpy as np

from edapseg_core.errors import BackendError
from edapseg_core.runtime.model_file import BACKBONE, ModelFile

Shape = tuple[int, int]  # height, width
# The graph's input to its outputs (see `ModelFile`), which may be overwritten by the next call.
# As many threads call it at once as the backend has streams.
Engine = Callable[[np.ndarray], Sequence[np.ndarray]]

CORES = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
ON_X86 = platform.machine().lower() in ("x86_64", "amd64")
OUTPUTS = ("classes", "scores")
_ENGINES_KEPT = 4
_SMALL_NETWORK = 10**10  # multiply-accumulates


class Backend(ABC):
    name: str
    precision: str

    def __init__(self, model: ModelFile, threads: int | None, streams: int) -> None:
        """`threads` are shared by up to `streams` frames at a time."""
        self.model, self.threads = model, threads
        # A large network keeps every core busy with one frame, and more would only cost memory.
        self.streams = streams if model.info.macs < _SMALL_NETWORK else 1
        if model.info.backbone:  # so that a download happens, or fails, now and not at a frame
            model.read(BACKBONE)
        self.building = False
        self.engines_built = 0
        self._engine = lru_cache(_ENGINES_KEPT)(self._checked_engine)
        self._choosing, self._turns = threading.Lock(), threading.Semaphore(self.streams)

    def __str__(self) -> str:
        return f"{self.name} ({self.precision})"

    @abstractmethod
    def compile(self, shape: Shape) -> Engine: ...

    def run(self, pixels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """H x W x 3 uint8 to classes (H/4 x W/4 uint8) and scores (H/4 x W/4 x 2 uint8)."""
        with self._turns:
            return as_cells(*self.engine(pixels.shape[:2])(pixels[None]))

    def engine(self, shape: Shape) -> Engine:
        """Built when it is first asked for."""
        with self._choosing:
            return self._engine(shape)

    def _checked_engine(self, shape: Shape) -> Engine:
        self.building = True
        try:
            engine = self.compile(shape)
        finally:
            self.building = False
        self.engines_built += 1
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
    """A copy of the graph's outputs, with no batch axis and the scores at the classes' size."""
    # One channel at a time is several times faster.
    return classes[0].copy(), cv2.merge(
        [cv2.resize(one, classes.shape[:0:-1]) for one in cv2.split(scores[0])]
    )
