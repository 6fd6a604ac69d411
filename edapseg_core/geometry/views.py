"""Views: how frames of one size reach the network, and how its outputs get back to them.

The network answers on a grid of *cells*, one for every 4 x 4 of its input pixels. A view computes
its lookup tables once, and is then applied to every frame.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import lru_cache

import cv2
import numpy as np
from PIL import Image

from edapseg_core.errors import InputError
from edapseg_core.geometry.camera import Camera
from edapseg_core.geometry.sphere import Equirect

CELL = 4
MIN_INPUT = (192, 256)  # height and width; a smaller input is padded, so that the probe fits

Size = tuple[int, int]  # width, height
Frames = Sequence[np.ndarray]  # H x W x 3 uint8 each; one frame unless the camera is a rig


@dataclass(frozen=True)
class Band:
    """The part of the sphere that a model looks at, and the input that it makes of it."""

    width: int = 2048  # pixels around
    top: float = 28.75  # degrees; with `bottom`, 448 rows
    bottom: float = -50.0
    margin: int = 96  # wrapped pixels on each side
    multiple: int = 32  # of the input's height and width
    zoom: float = 1.0  # how far a small pinhole frame is enlarged

    @property
    def pixels(self) -> float:
        return self.width**2 * (self.top - self.bottom) / 360


class View(ABC):
    """`size` is that of the upright image that the network sees, without margin or padding."""

    wraps = False
    grid = Equirect(512, 512)  # the directions in which the ground is sampled

    def __init__(self, camera: Camera, band: Band, size: Size, output_size: Size) -> None:
        self.camera, self.size, self.output_size = camera, size, output_size
        self.cells = (size[0] // CELL, size[1] // CELL)
        self._margin = band.margin if self.wraps else 0
        needed = np.maximum((size[1], size[0] + 2 * self._margin), MIN_INPUT)
        height, width = (-(-needed // band.multiple) * band.multiple).tolist()
        self.input_shape = (height, width)
        self.observed = np.ones(self.cells[::-1], bool)

    @abstractmethod
    def draw(self, frames: Frames, out: np.ndarray) -> None:
        """Fill `out` (`size` x 3 uint8) with what the network is to see of `frames`."""

    @abstractmethod
    def expand(self, cells: np.ndarray, fill: int, smooth: bool = False) -> np.ndarray:
        """Bring uint8 `cells` to `output_size`, with `fill` where there are none."""

    @abstractmethod
    def locate(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For level `rays` (... x 3): cells (... x 2 float32, x then y), and ... bool seen."""

    def onto_frames(self, cells: np.ndarray, frame_sizes: Sequence[Size]) -> list[np.ndarray]:
        """A uint8 mask of 0 and 255 over the cells, as one over each of the camera's frames."""
        return [self.expand(cells, 0)]

    def keep(self, frames: Frames) -> Frames:
        """What `panorama` will need of `frames`."""
        return frames

    def panorama(self, kept: Frames) -> np.ndarray:
        """The RGB image, of `output_size`, that the outputs line up with."""
        return kept[0]

    def network_input(self, frames: Frames) -> np.ndarray:
        """`input_shape` x 3 uint8: the upright image, its wrapped margin, and padding."""
        (width, height), margin = self.size, self._margin
        pixels = np.empty((*self.input_shape, 3), np.uint8)
        self.draw(frames, pixels[:height, margin : margin + width])
        rows, end = pixels[:height], margin + width
        if self.wraps:
            rows[:, :margin] = rows[:, width:end]
            rows[:, end:] = rows[:, margin : rows.shape[1] - width]
        else:
            rows[:, end:] = rows[:, _mirrored(end, rows.shape[1])]
        pixels[height:] = rows[_mirrored(height, len(pixels))]
        return pixels

    def trim(self, cells: np.ndarray) -> np.ndarray:
        """An array over all the input's cells, without those of the margin and the padding."""
        left = self._margin // CELL
        return cells[: self.cells[1], left : left + self.cells[0]]

    def hide_body(self, frame_sizes: Sequence[Size]) -> None:
        """Take the cells that the camera's body masks touch out of `observed`."""
        if not any(self.camera.body_masks):
            return
        masks = [np.zeros((height, width, 3), np.uint8) for width, height in frame_sizes]
        for mask, path, size in zip(masks, self.camera.body_masks, frame_sizes, strict=True):
            if path is not None:
                mask[_read_body_mask(Image.open(path), size)] = 255
        body = np.empty((self.size[1], self.size[0], 3), np.uint8)
        self.draw(masks, body)
        self.observed &= cv2.resize(body[..., 0], self.cells, interpolation=cv2.INTER_AREA) == 0


class FlatView(View):
    """A pinhole frame, seen whole and turned upright by quarter turns."""

    def __init__(self, camera: Camera, band: Band, frame: Size, size: Size | None = None) -> None:
        self._pose = camera.rotation()
        lens_pose = self._pose @ camera.lenses[0].rotation()
        self._turns = -round(np.arctan2(lens_pose[2, 1], lens_pose[2, 2]) / (np.pi / 2)) % 4
        scale = min(band.zoom, np.sqrt(band.pixels / np.prod(frame)))
        width, height = (
            max(CELL, int(n) // CELL * CELL) for n in size or np.multiply(frame, scale)
        )
        self._unturned = (width, height)
        super().__init__(
            camera, band, (height, width) if self._turns % 2 else (width, height), frame
        )

    def draw(self, frames: Frames, out: np.ndarray) -> None:
        if self._turns:
            out[:] = np.rot90(resample(frames[0], self._unturned), self._turns)
        else:
            resample(frames[0], self.size, out)

    def expand(self, cells: np.ndarray, fill: int, smooth: bool = False) -> np.ndarray:
        return enlarge(np.rot90(cells, -self._turns), self.output_size, smooth)

    def locate(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        pixels, alignment = self.camera.lenses[0].project(rays @ self._pose, self.output_size)
        x, y = np.moveaxis((pixels + 0.5) / self.output_size, -1, 0)
        for _ in range(self._turns):
            x, y = y, 1 - x
        return (np.stack([x, y], -1) * self.cells - 0.5).astype(np.float32), np.isfinite(alignment)


class BandView(View):
    """A level equirectangular frame, cropped to the model's band and closed into a ring."""

    wraps = True

    def __init__(self, camera: Camera, band: Band, frame: Equirect, yaw: np.ndarray) -> None:
        first, last = 0, frame.height  # a frame that is no taller than the band is seen whole
        if frame.top - frame.bottom > band.top - band.bottom:
            first = max(first, round(float(frame.row(band.top))))
            last = min(last, round(float(frame.row(band.bottom))))
        if first >= last:
            raise InputError(f"The frame shows nothing between {band.top}° and {band.bottom}°.")
        top, bottom = float(frame.elevation(first)), float(frame.elevation(last))
        height = max(1, round((top - bottom) / 360 * band.width / CELL)) * CELL
        super().__init__(camera, band, (band.width, height), (frame.width, frame.height))
        self._rows, self._yaw = slice(first, last), yaw
        self.ring = Equirect(band.width, height, top, bottom)
        self.grid = replace(self.ring, width=self.cells[0], height=self.cells[1])

    def draw(self, frames: Frames, out: np.ndarray) -> None:
        resample(frames[0][self._rows], self.size, out)

    def expand(self, cells: np.ndarray, fill: int, smooth: bool = False) -> np.ndarray:
        output = np.empty(self.output_size[::-1], np.uint8)
        output[: self._rows.start] = output[self._rows.stop :] = fill
        enlarge(cells, output[self._rows].shape[::-1], smooth, output[self._rows])
        return output

    def locate(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self.grid.project(rays @ self._yaw)


def halve(image: np.ndarray, times: int) -> np.ndarray:
    for _ in range(times):
        size = (max(1, image.shape[1] // 2), max(1, image.shape[0] // 2))
        # At exactly one half, linear interpolation is the mean of four pixels.
        image = cv2.resize(image, size, interpolation=cv2.INTER_LINEAR)
    return image


def resample(image: np.ndarray, size: Size, out: np.ndarray | None = None) -> np.ndarray:
    """Resize a picture without aliasing; halving is several times faster than INTER_AREA."""
    excess = min(image.shape[1] / size[0], image.shape[0] / size[1])
    return cv2.resize(halve(image, int(np.log2(max(excess, 1)))), size, out)


def enlarge(
    cells: np.ndarray, size: Size, smooth: bool = False, out: np.ndarray | None = None
) -> np.ndarray:
    """Resize a uint8 map of scores (`smooth`) or of class ids."""
    if smooth:
        return cv2.resize(cells, size, out)
    # Copying whole rows is three times as fast as OpenCV's second axis.
    wide = cv2.resize(cells, (size[0], len(cells)), interpolation=cv2.INTER_NEAREST_EXACT)
    return wide.take((2 * np.arange(size[1]) + 1) * len(cells) // (2 * size[1]), 0, out, "clip")


@lru_cache
def _mirrored(length: int, padded: int) -> np.ndarray:
    """The indices that pad an axis. Repeating its edge makes streaks, which pass for a bonnet."""
    return np.pad(np.arange(length), (0, padded - length), "symmetric")[length:]


def _read_body_mask(image: Image.Image, size: Size) -> np.ndarray:
    """H x W bool at `size`: where the mask is opaque and brighter than half its brightest."""
    if abs(image.width * size[1] / (image.height * size[0]) - 1) > 0.02:
        raise InputError(
            f"The body mask is {image.width}x{image.height}, another shape than the "
            f"{size[0]}x{size[1]} frame; paint it on a frame from this camera."
        )
    grey, alpha = np.moveaxis(np.asarray(image.convert("RGBA").convert("LA")), -1, 0)
    body = (grey > grey.max() // 2) & (alpha > 127)
    return enlarge(body.view(np.uint8), size).view(bool)
