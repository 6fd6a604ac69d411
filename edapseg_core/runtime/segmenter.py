"""Frames in, masks out. The node, the command line and evaluation all come through here."""

import logging
from collections.abc import Sequence
from functools import lru_cache
from pathlib import Path

import numpy as np

from edapseg_core.errors import InputError
from edapseg_core.geometry.camera import Camera, load_camera
from edapseg_core.geometry.view_choice import make_view, refuse_unstitched
from edapseg_core.geometry.views import CELL, FlatView, Size, View
from edapseg_core.labels import UNKNOWN, UNOBSERVED
from edapseg_core.runtime.backends import open_backend
from edapseg_core.runtime.model_file import ModelFile
from edapseg_core.runtime.result import Result

log = logging.getLogger(__name__)

MIN_SIDE, MAX_SIDE, MAX_PIXELS = 16, 16384, 16384 * 8192


class Segmenter:
    """Semantic and unknown-obstacle masks for the frames of one camera.

    Args:
        model: `fast`, `accurate` or the path of an `.edapseg` file.
        camera: `auto`, `equirect`, `pinhole`, a preset's name, a YAML file or a `Camera`.
        backend: `auto`, `tensorrt`, `openvino` or `onnxruntime`.
        unknown_threshold: A pixel whose `unknown_score` (0 to 255) is above this is unknown.
            The default is the model's own rule.
        threads: For the CPU backends. The default is one a core.
        streams: How many frames a CPU backend works on at once, when several threads call. More
            frames are done in a second, and each takes longer.
        whole_frame: For benchmarks with a protocol of their own: resize the whole frame to this
            width and height, with no band and no ring.
    """

    def __init__(
        self,
        model: str | Path = "fast",
        camera: str | Path | Camera = "auto",
        backend: str = "auto",
        *,
        unknown_threshold: int | None = None,
        threads: int | None = None,
        streams: int = 1,
        whole_frame: Size | None = None,
    ) -> None:
        self.model = ModelFile(model)
        self.class_names = list(self.model.info.classes)
        self.camera = camera if isinstance(camera, Camera) else load_camera(camera)
        self.unknown_threshold = self.model.info.unknown_threshold
        if unknown_threshold is not None:
            if UNKNOWN not in self.class_names:
                raise InputError("This model has no unknown class; leave out unknown_threshold.")
            if unknown_threshold not in range(256):
                raise InputError("unknown_threshold is a whole number from 0 to 255.")
            self.unknown_threshold = unknown_threshold
        self.backend = open_backend(backend, self.model, threads, max(1, streams))
        self._whole_frame = whole_frame
        self._view = lru_cache(maxsize=8)(self._make_view)
        self._guesses: set[str] = set()

    def __call__(self, rgb: np.ndarray | Sequence[np.ndarray]) -> Result:
        """Segment one H x W x 3 uint8 RGB frame or, for a rig, a list with one for each lens."""
        frames = [_checked(frame) for frame in (rgb if isinstance(rgb, list | tuple) else [rgb])]
        view = self._view(self.camera, tuple(frame.shape[1::-1] for frame in frames))
        if self.camera.type == "auto" and not self._whole_frame:
            self._check_guess(view, frames[0])
        pixels = view.network_input(frames)
        classes, scores = (view.trim(cells).copy() for cells in self.backend.run(pixels))
        if self.unknown_threshold is not None:
            classes[scores[..., 0] > self.unknown_threshold] = self.class_names.index(UNKNOWN)
        if not view.observed.all():
            classes[~view.observed], scores[~view.observed] = UNOBSERVED, 0
        thumbnail = view.trim(pixels[::CELL, ::CELL])[::4, ::4].copy()
        return Result(view, self.model.info, classes, scores, thumbnail, view.keep(frames))

    def prepare(self, *sizes: Size) -> None:
        """Build the engine for frames of this (width, height) now, and not at the first of them."""
        self.backend.engine(self._view(self.camera, sizes).input_shape)

    def _make_view(self, camera: Camera, sizes: tuple[Size, ...]) -> View:
        if self._whole_frame:
            pinhole = Camera(type="pinhole")
            return FlatView(pinhole, self.model.info.band, sizes[0], self._whole_frame)
        return make_view(camera, self.model.info.band, sizes)

    def _check_guess(self, view: View, frame: np.ndarray) -> None:
        refuse_unstitched(self.camera, frame)
        guess = "360° panoramas" if view.wraps else "pinhole frames"
        if guess not in self._guesses:
            self._guesses.add(guess)
            log.info("camera=auto takes %dx%d frames as %s.", *view.output_size, guess)


def check_frame_size(width: int, height: int) -> None:
    """Cheap enough to call on a file's or message's header, before anything is decoded."""
    if (
        min(width, height) < MIN_SIDE
        or max(width, height) > MAX_SIDE
        or width * height > MAX_PIXELS
    ):
        raise InputError(
            f"A frame of {width}x{height} is outside the limits of {MIN_SIDE}x{MIN_SIDE} to "
            f"{MAX_SIDE}x{MAX_PIXELS // MAX_SIDE}; resize it."
        )


def _checked(frame: object) -> np.ndarray:
    if not isinstance(frame, np.ndarray):
        raise InputError(f"A frame is an H x W x 3 uint8 RGB array, not {type(frame).__name__}.")
    if frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3:
        raise InputError(
            f"A frame is an H x W x 3 uint8 RGB array, not {frame.dtype} of shape {frame.shape}."
        )
    check_frame_size(*frame.shape[1::-1])
    return frame
