"""A procedural street of upright boxes on flat ground, rendered with exact labels and ranges.

It runs along x. The road is centred on y = 0, and distances are in metres.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from edapseg_core.geometry.sphere import Equirect
from edapseg_core.labels import CAMVID, UNKNOWN

CLASSES = (*CAMVID, UNKNOWN)
_LENGTH = 45.0  # in each direction


@dataclass(frozen=True)
class Box:
    name: str
    x: tuple[float, float]
    y: tuple[float, float]
    z: tuple[float, float]
    colour: tuple[float, ...]


@dataclass(frozen=True)
class Rendering:
    rgb: np.ndarray  # H x W x 3 uint8
    labels: np.ndarray  # H x W uint8, indices into CLASSES
    ranges: np.ndarray  # H x W float32: horizontal distance to what the pixel shows; inf for sky


class Street:
    """Seed 0 is the demo's street, and is never trained on."""

    def __init__(self, seed: int = 0, obstacles: int = 5) -> None:
        self._random = random = np.random.default_rng(seed)
        self.half_width = random.uniform(3.2, 4.5)
        self._asphalt = random.uniform(70, 120) + random.uniform(-4, 4, 3)
        self._paving = random.uniform(140, 185) + random.uniform(-10, 10, 3)
        self._sky = np.array([150, 185, 230]) + random.uniform(-25, 25)
        self._grain = cv2.GaussianBlur(
            random.normal(0, 2, (256, 256)).astype(np.float32), (0, 0), 0.8
        )
        self.boxes: list[Box] = []
        for side in (-1, 1):
            self._line_with_buildings(side)
            self._furnish(side)
        for _ in range(obstacles):
            x, y = random.uniform(-7, 12), random.choice([-1, 1]) * random.uniform(1.0, 2.2)
            length, width, height = random.uniform(0.35, 0.9, 3)
            self.add(UNKNOWN, x, y, (length, width, height), random.permutation([220, 130, 40]))

    def add(
        self,
        name: str,
        x: float,
        y: float,
        size: tuple[float, ...],
        colour: object,
        lift: float = 0,
    ) -> None:
        """Put a box of `size` (along x, y, z) centred on (x, y), `lift` above the ground."""
        dx, dy, rgb = size[0] / 2, size[1] / 2, tuple(np.broadcast_to(np.asarray(colour), 3))
        self.boxes.append(
            Box(name, (x - dx, x + dx), (y - dy, y + dy), (lift, lift + size[2]), rgb)
        )

    def render(
        self, width: int = 1920, x: float = 0.0, y: float = 0.0, height: float = 1.0
    ) -> Rendering:
        """The level equirectangular view from `height` above (x, y), looking along the street."""
        sphere = Equirect(width, width // 2)
        heading = np.stack([np.cos(sphere.bearings()), np.sin(sphere.bearings())])
        slope = np.tan(sphere.elevations())[:, None]
        eye = np.array([x, y, height], np.float32)
        view = self._ground_and_sky(eye, heading, slope)
        for box in self.boxes:
            self._draw(box, view, eye, heading, slope)
        return view

    def _line_with_buildings(self, side: int) -> None:
        random, x = self._random, -_LENGTH
        while x < _LENGTH:
            length, setback = random.uniform(6, 12), self.half_width + random.uniform(3, 4)
            colour = random.uniform(110, 200) + np.array([20, 0, -20]) * random.uniform(0, 1.5)
            size = (length, 8, random.uniform(5, 12))
            self.add("building", x + length / 2, side * (setback + 4), size, colour)
            x += length

    def _furnish(self, side: int) -> None:
        random, kerb = self._random, self.half_width
        for x in np.arange(-30, 30, 5.0) + random.uniform(0, 5):
            kind = random.choice(["car", "car", "tree", "sign", "person", "fence"])
            colour, y = random.uniform(30, 170, 3), side * (kerb + random.uniform(0.6, 2))
            if kind == "car":
                paint = 0.4 * colour + random.uniform(0, 130)
                self.add("car", x, side * (kerb - 0.5), (4.1, 1.7, 0.65), paint, lift=0.25)
                self.add("car", x, side * (kerb - 0.5), (2.3, 1.5, 0.55), (35, 45, 55), lift=0.9)
                for axle in (-1.3, 1.3):
                    self.add("car", x + axle, side * (kerb - 0.5), (0.6, 1.74, 0.55), 20)
            elif kind == "tree":
                self.add("vegetation", x, y, (0.3, 0.3, 2.4), (80, 60, 40))
                self.add("vegetation", x, y, (2.6, 2.6, 1.6), (65, 110, 45), lift=2.4)
                self.add("vegetation", x, y, (1.7, 1.7, 1.0), (65, 110, 45), lift=4.0)
            elif kind == "sign":
                self.add("pole", x, y, (0.12, 0.12, 2.3), 95)
                self.add("sign", x, y, (0.1, 0.7, 0.7), (35, 70, 190), lift=2.3)
            elif kind == "person":
                self.add("person", x, y, (0.25, 0.35, 0.85), 0.4 * colour)
                self.add("person", x, y, (0.3, 0.5, 0.62), colour, lift=0.85)
                self.add("person", x, y, (0.2, 0.2, 0.26), (205, 160, 130), lift=1.47)
            else:
                self.add("fence", x, side * (kerb + 2.7), (4.5, 0.06, 1.2), (120, 95, 70))

    def _texture(self, u: np.ndarray, v: np.ndarray, per_metre: float) -> np.ndarray:
        return self._grain[(u * per_metre).astype(int) & 255, (v * per_metre).astype(int) & 255]

    def _ground_and_sky(self, eye: np.ndarray, heading: np.ndarray, slope: np.ndarray) -> Rendering:
        shape, horizon = (len(slope), heading.shape[1]), int(np.count_nonzero(slope >= 0))
        rgb = np.empty((*shape, 3), np.uint8)
        labels = np.full(shape, CLASSES.index("sky"), np.uint8)
        ranges = np.full(shape, np.inf, np.float32)
        haze = np.exp(-3 * slope[:horizon, :, None])
        rgb[:horizon] = self._sky + (235 - self._sky) * haze

        ranges[horizon:] = -eye[2] / slope[horizon:]
        x, y = eye[:2, None, None] + ranges[horizon:] * heading[:, None]
        paved = abs(y) > self.half_width
        labels[horizon:] = np.where(paved, CLASSES.index("sidewalk"), CLASSES.index("road"))
        joint = paved & ((x % 0.8 < 0.04) | ((abs(y) - self.half_width) % 0.8 < 0.04))
        dash = (abs(y) < 0.06) & (x % 4 < 1.8)
        shade = 7 * self._texture(x, y, 60) + 4 * self._texture(x, y, 3) - 40 * joint + 110 * dash
        colours = np.where(paved[..., None], self._paving, self._asphalt)
        rgb[horizon:] = np.clip(colours + shade[..., None], 0, 255)
        return Rendering(rgb, labels, ranges)

    def _draw(
        self, box: Box, view: Rendering, eye: np.ndarray, heading: np.ndarray, slope: np.ndarray
    ) -> None:
        """A ray is inside the box where it is between all three pairs of its faces."""
        crossings = (np.array([box.x, box.y]) - eye[:2, None])[..., None] / heading[:, None]
        enters, leaves = crossings.min(axis=1), crossings.max(axis=1).min(axis=0)
        columns = np.flatnonzero((enters.max(axis=0) < leaves) & (leaves > 0))
        wall, leaves = enters.max(axis=0)[columns], leaves[columns]
        levels = (np.array(box.z) - eye[2]) / slope
        distance = np.maximum(wall, levels.min(axis=1, keepdims=True)).astype(np.float32)
        hit = (distance > 0) & (distance < np.minimum(leaves, levels.max(axis=1, keepdims=True)))
        rows, among = np.nonzero(hit & (distance < view.ranges[:, columns]))
        at, distance = (rows, columns[among]), distance[rows, among]

        along = eye[0] + eye[1] + distance * heading.sum(axis=0)[at[1]]
        z = eye[2] + distance * slope[rows, 0]
        light = np.where(
            distance > wall[among] + 1e-4, 1.1, 0.8 + 0.15 * enters.argmax(axis=0)[at[1]]
        )
        light += self._texture(along, z, 14) * (0.4 if box.name == "vegetation" else 0.03)
        if box.name == "building":
            light[(along % 2.2 < 1.1) & ((z - 1) % 2.8 < 1.4)] *= 0.4
        elif box.name == "fence":
            light[along % 0.2 < 0.06] *= 0.45
        view.rgb[at] = np.clip(light[:, None] * box.colour, 0, 255)
        view.labels[at], view.ranges[at] = CLASSES.index(box.name), distance
