"""One pinhole or fisheye lens: where it points, and where a ray lands in its image."""

from pathlib import Path
from typing import Literal

import cv2
import numpy as np
from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from edapseg_core.geometry.sphere import rotation
from edapseg_core.settings import Settings

_DISTORTION_LENGTHS = {"pinhole": (0, 4, 5, 8), "fisheye": (0, 4)}


class Posed(Settings):
    """Angles in degrees, with the signs of `sphere.rotation`."""

    yaw: float = Field(default=0, ge=-360, le=360)
    pitch: float = Field(default=0, ge=-180, le=180)
    roll: float = Field(default=0, ge=-360, le=360)

    def rotation(self) -> np.ndarray:
        return rotation(self.yaw, self.pitch, self.roll)


class Lens(Posed):
    """Described by `fov` alone, or calibrated by OpenCV's parameters at the image size `size`."""

    model: Literal["pinhole", "fisheye"] = "pinhole"
    fov: float | None = Field(default=None, gt=0, lt=360)
    size: tuple[PositiveInt, PositiveInt] | None = None
    fx: PositiveFloat | None = None
    fy: PositiveFloat | None = None
    cx: float | None = None
    cy: float | None = None
    distortion: tuple[float, ...] = ()
    topic: str | None = None
    body_mask: Path | None = None

    @model_validator(mode="after")
    def _check(self) -> "Lens":
        if self.size is None and any((self.fx, self.fy, self.cx, self.cy)):
            raise ValueError("fx, fy, cx and cy need 'size', the calibrated [width, height].")
        if len(self.distortion) not in (lengths := _DISTORTION_LENGTHS[self.model]):
            raise ValueError(f"a {self.model} lens takes {lengths} distortion coefficients.")
        if self.model == "pinhole" and (self.fov or 0) >= 180:
            raise ValueError("a pinhole lens sees less than 180°; set 'model: fisheye'.")
        return self

    @property
    def described(self) -> bool:
        """Whether there is enough to project a ray."""
        return bool(self.fx or self.fov)

    def project(self, rays: np.ndarray, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Where unit `rays` (... x 3, in the camera's frame) land in an image of `size`.

        Returns pixels (... x 2 float32, x then y) and each ray's alignment with the lens
        (... float32): the cosine of its angle to the axis, or -inf where the lens does not see it.
        """
        forward, left, up = np.moveaxis(rays @ self.rotation(), -1, 0)
        focal, centre = self._intrinsics(size)
        if self.model == "fisheye":
            x, y, in_field = self._fisheye(-left, -up, forward)
        else:
            widest = self._widest_radius(focal, centre, size)
            x, y, in_field = self._pinhole(-left, -up, forward, widest)
        pixels = np.stack([x, y], axis=-1) * focal + centre
        last = np.array(size, np.float32) - 1
        seen = in_field & ((pixels >= -0.5) & (pixels <= last + 0.5)).all(axis=-1)
        return np.clip(pixels, 0, last).astype(np.float32), np.where(seen, forward, -np.inf)

    def pixels_per_radian(self, size: tuple[int, int]) -> float:
        """At the centre of an image of `size`."""
        return float(self._intrinsics(size)[0].min())

    def _intrinsics(self, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """Focal lengths and principal point, 2 float32 each, scaled to an image of `size`."""
        width, height = self.size or size
        fx = self.fx
        if fx is None:
            assert self.fov, "project() needs a described lens"
            half = np.radians(self.fov / 2)
            fx = (
                min(width, height) / 2 / half
                if self.model == "fisheye"
                else width / 2 / np.tan(half)
            )
        cx = (width - 1) / 2 if self.cx is None else self.cx
        cy = (height - 1) / 2 if self.cy is None else self.cy
        scale = np.array(size) / (width, height)
        focal, centre = scale * (fx, self.fy or fx), scale * (cx + 0.5, cy + 0.5) - 0.5
        return focal.astype(np.float32), centre.astype(np.float32)

    def _fisheye(self, x: np.ndarray, y: np.ndarray, z: np.ndarray) -> tuple[np.ndarray, ...]:
        # cv2.fisheye has the same model, but folds rays that are more than 90° off the axis.
        off_axis = np.maximum(np.hypot(x, y), 1e-9)
        angle = np.arctan2(off_axis, z)
        radius = angle * (1 + sum(k * angle ** (2 * i + 2) for i, k in enumerate(self.distortion)))
        return (
            x * radius / off_axis,
            y * radius / off_axis,
            angle <= np.radians(self.fov or 180) / 2,
        )

    def _pinhole(
        self, x: np.ndarray, y: np.ndarray, z: np.ndarray, widest: float
    ) -> tuple[np.ndarray, ...]:
        in_field = np.hypot(x, y) <= widest * z
        x, y = (np.where(in_field, value / np.maximum(z, 1e-9), 0) for value in (x, y))
        k1, k2, p1, p2, k3, k4, k5, k6 = (*self.distortion, *[0.0] * 8)[:8]
        r2 = x * x + y * y
        radial = (1 + r2 * (k1 + r2 * (k2 + r2 * k3))) / (1 + r2 * (k4 + r2 * (k5 + r2 * k6)))
        return (
            x * radial + 2 * p1 * x * y + p2 * (r2 + 2 * x * x),
            y * radial + 2 * p2 * x * y + p1 * (r2 + 2 * y * y),
            in_field,
        )

    def _widest_radius(self, focal: np.ndarray, centre: np.ndarray, size: tuple[int, int]) -> float:
        """Past the image's corners, the distortion polynomial folds rays back into the picture."""
        corners = (np.array([[[0, 0], [1, 0], [0, 1], [1, 1]]]) * size - 0.5 - centre) / focal
        straightened = cv2.undistortPoints(
            corners, np.eye(3), np.array(self.distortion or [0.0] * 4)
        )
        return float(np.linalg.norm(straightened, axis=-1).max())
