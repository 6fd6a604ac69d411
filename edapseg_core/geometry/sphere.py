"""Directions around the robot. Axes are ROS's: x forward, y left, z up. Angles are degrees."""

from dataclasses import dataclass

import numpy as np


def rotation(yaw: float, pitch: float, roll: float) -> np.ndarray:
    """3 x 3 float32 whose columns are the turned frame's axes; `rays @ rotation` enters that frame.

    As in a URDF, positive yaw looks left, positive pitch down, and positive roll lowers the right.
    """
    (cy, cp, cr), (sy, sp, sr) = (f(np.radians([yaw, pitch, roll])) for f in (np.cos, np.sin))
    about_z = np.array([[cy, -sy, 0], [sy, cy, 0], [0, 0, 1]])
    about_y = np.array([[cp, 0, sp], [0, 1, 0], [-sp, 0, cp]])
    about_x = np.array([[1, 0, 0], [0, cr, -sr], [0, sr, cr]])
    return (about_z @ about_y @ about_x).astype(np.float32)


@dataclass(frozen=True)
class Equirect:
    """An equirectangular image: its size, and the angles at its outer edges.

    Its middle looks forward, and its left half shows what is to the left.
    """

    width: int
    height: int
    top: float = 90.0
    bottom: float = -90.0
    span: float = 360.0

    def bearings(self) -> np.ndarray:
        """W float32: the bearing of each column's centre, in radians, decreasing."""
        fractions = (np.arange(self.width, dtype=np.float32) + 0.5) / self.width
        return np.radians(self.span * (0.5 - fractions))

    def elevation(self, row: float | np.ndarray) -> float | np.ndarray:
        """Degrees above the horizon at `row`, counted from the top edge."""
        return self.top + (self.bottom - self.top) * row / self.height

    def row(self, elevation: float | np.ndarray) -> float | np.ndarray:
        """The inverse of `elevation`."""
        return (elevation - self.top) / (self.bottom - self.top) * self.height

    def elevations(self) -> np.ndarray:
        """H float32: the elevation of each row's centre, in radians, decreasing."""
        return np.radians(self.elevation(np.arange(self.height, dtype=np.float32) + 0.5))

    def rays(self) -> np.ndarray:
        """H x W x 3 float32: the unit vector through each pixel's centre."""
        bearing, elevation = self.bearings(), self.elevations()[:, None]
        x, y = np.cos(elevation) * np.cos(bearing), np.cos(elevation) * np.sin(bearing)
        return np.stack([x, y, np.broadcast_to(np.sin(elevation), x.shape)], axis=-1)

    def project(self, rays: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """For unit `rays` (... x 3): pixels (... x 2 float32, x then y), and ... bool seen."""
        bearing = np.degrees(np.arctan2(rays[..., 1], rays[..., 0]))
        elevation = np.degrees(np.arcsin(np.clip(rays[..., 2], -1, 1)))
        x = np.clip((0.5 - bearing / self.span) * self.width - 0.5, 0, self.width - 1)
        y = np.clip(self.row(elevation) - 0.5, 0, self.height - 1)
        seen = (
            (elevation <= self.top) & (elevation >= self.bottom) & (abs(bearing) <= self.span / 2)
        )
        return np.stack([x, y], axis=-1).astype(np.float32), seen
