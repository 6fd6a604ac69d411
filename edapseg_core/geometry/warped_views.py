"""Views that resample frames into a level ring: tilted panoramas, fisheyes and rigs."""

from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property

import cv2
import numpy as np

from edapseg_core.errors import InputError
from edapseg_core.geometry.camera import Camera
from edapseg_core.geometry.lens import Lens
from edapseg_core.geometry.sphere import Equirect
from edapseg_core.geometry.views import Band, BandView, Frames, Size, enlarge, halve

_NOWHERE = -16  # a coordinate outside every image


class Warp:
    """A resampling table: `pixels` is H x W x 2 float32, and `seen` H x W bool."""

    def __init__(self, pixels: np.ndarray, seen: np.ndarray, smooth: bool = True) -> None:
        table = np.where(seen[..., None], pixels, _NOWHERE).astype(np.float32)
        self._table = table if smooth else np.rint(table).astype(np.int16)
        self._interpolation = cv2.INTER_LINEAR if smooth else cv2.INTER_NEAREST

    def __call__(
        self, image: np.ndarray, fill: int = 0, out: np.ndarray | None = None
    ) -> np.ndarray:
        table, border = self._table, (fill,) * 3
        return cv2.remap(image, table, None, self._interpolation, out, borderValue=border)  # type: ignore[call-overload]


class LevelledView(BandView):
    """The band of a level panorama, of the model's width, that the frames are resampled into."""

    def __init__(self, camera: Camera, band: Band) -> None:
        self.sphere = Equirect(band.width, band.width // 2)
        super().__init__(camera, band, self.sphere, np.eye(3, dtype=np.float32))

    def look_through(self, pixels: np.ndarray, seen: np.ndarray) -> None:
        """Set where each pixel of the ring comes from."""
        self.to_ring = Warp(pixels, seen)
        coverage = cv2.resize(seen.astype(np.float32), self.cells, interpolation=cv2.INTER_AREA)
        self.observed = coverage > 0.99


class TiltedView(LevelledView):
    """An equirectangular camera that is not level. Outputs are turned back to the frame."""

    def __init__(self, camera: Camera, band: Band, frame: Equirect) -> None:
        super().__init__(camera, band)
        self.output_size, pose = (frame.width, frame.height), camera.rotation()
        self._halvings = int(np.log2(max(frame.width / band.width, 1)))
        width, height = frame.width >> self._halvings, frame.height >> self._halvings
        self.look_through(
            *replace(frame, width=width, height=height).project(self.ring.rays() @ pose)
        )
        # Twice the cells' resolution holds all that they know, however large the frame is.
        coarse = replace(frame, width=2 * self.cells[0], height=self.cells[0])
        self._to_frame = Warp(*self.locate(coarse.rays() @ pose.T), smooth=False)

    def draw(self, frames: Frames, out: np.ndarray) -> None:
        self.to_ring(halve(frames[0], self._halvings), out=out)

    def expand(self, cells: np.ndarray, fill: int, smooth: bool = False) -> np.ndarray:
        return enlarge(self._to_frame(cells, fill), self.output_size, smooth)


class StitchedView(LevelledView):
    """Several lenses. Each direction comes from the lens that looks at it most directly."""

    def __init__(self, camera: Camera, band: Band, frame_sizes: Sequence[Size]) -> None:
        super().__init__(camera, band)
        if not camera.described:
            raise InputError("Each lens needs a CameraInfo topic, or 'fov' in the camera file.")
        if camera.type == "dual_fisheye":
            width, height = frame_sizes[0]
            frame_sizes = [(width // 2, height)] * 2
        coarsest = min(map(Lens.pixels_per_radian, camera.lenses, frame_sizes))
        self._halvings = int(np.log2(max(coarsest * 2 * np.pi / band.width, 1)))
        self._lens_sizes = [(w >> self._halvings, h >> self._halvings) for w, h in frame_sizes]
        self.look_through(*self._project(self.ring))

    def draw(self, frames: Frames, out: np.ndarray) -> None:
        self.to_ring(self._side_by_side(frames), out=out)

    def onto_frames(self, cells: np.ndarray, frame_sizes: Sequence[Size]) -> list[np.ndarray]:
        """A lens only projects, so each marked direction is stamped where it lands."""
        rays = self.ring.rays()[enlarge(cells, self.size) > 0] @ self.camera.rotation()
        masks = []
        for lens, (width, height) in zip(self.camera.lenses, self._lens_sizes, strict=True):
            pixels, alignment = lens.project(rays, (width, height))
            x, y = np.rint(pixels[np.isfinite(alignment)]).astype(int).T
            mask = np.zeros((height, width), np.uint8)
            mask[y, x] = 255
            masks.append(cv2.morphologyEx(mask, cv2.MORPH_CLOSE, np.ones((9, 9), np.uint8)))
        masks = masks if self.camera.type == "rig" else [np.hstack(masks)]
        return list(map(enlarge, masks, frame_sizes))

    def keep(self, frames: Frames) -> Frames:
        return [frame.copy() for frame in frames]  # the caller may reuse its buffers

    def panorama(self, kept: Frames) -> np.ndarray:
        return self._to_sphere(self._side_by_side(kept))

    @cached_property
    def _to_sphere(self) -> Warp:
        return Warp(*self._project(self.sphere))

    def _side_by_side(self, frames: Frames) -> np.ndarray:
        frames = [halve(frame, self._halvings) for frame in frames]
        if len(frames) == 1:
            return frames[0]
        height = max(len(frame) for frame in frames)
        return cv2.hconcat(
            [cv2.copyMakeBorder(f, 0, height - len(f), 0, 0, cv2.BORDER_CONSTANT) for f in frames]
        )

    def _project(self, panorama: Equirect) -> tuple[np.ndarray, np.ndarray]:
        rays = panorama.rays() @ self.camera.rotation()
        pixels = np.zeros((*rays.shape[:2], 2), np.float32)
        best, left = np.full(rays.shape[:2], -np.inf, np.float32), 0
        for lens, size in zip(self.camera.lenses, self._lens_sizes, strict=True):
            in_lens, alignment = lens.project(rays, size)
            in_lens[..., 0] += left
            np.copyto(pixels, in_lens, where=(alignment > best)[..., None])
            best, left = np.maximum(best, alignment), left + size[0]
        return pixels, np.isfinite(best)
