"""Drawing training crops from one dataset."""

from dataclasses import dataclass
from functools import cache

import numpy as np
from pydantic import Field, PositiveFloat

from edapseg_core.data.census import take_census
from edapseg_core.data.viewpoints import other_viewpoint, warp_pair
from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.geometry.views import enlarge, resample
from edapseg_core.labels import UNOBSERVED
from edapseg_core.settings import Settings

_TRIES = 10


class RareClassSettings(Settings):
    temperature: PositiveFloat = 0.01
    image_pixels: int = Field(default=3000, ge=0)  # of the class, for an image to be drawn for it
    crop_pixels: int = Field(default=1500, ge=0)


class CropSettings(Settings):
    size: int = Field(default=512, ge=64, multiple_of=32)
    zoom: tuple[PositiveFloat, PositiveFloat] = (1.0, 1.0)  # drawn log-uniformly
    max_class_share: float = Field(default=1.0, gt=0, le=1)  # above it, a crop is drawn again
    rare_classes: RareClassSettings | None = None
    tilt: float = Field(default=0, ge=0, le=30)  # degrees; warps half of the labelled crops
    keep_decoded: bool = False  # in each process's memory, which suits small datasets


@dataclass(frozen=True)
class Window:
    """Where a crop lies in sample `index`, once that is scaled to `size` (width, height)."""

    index: int
    size: tuple[int, int]
    left: int
    top: int
    side: int
    flipped: bool

    def cut(self, scaled: np.ndarray) -> np.ndarray:
        crop = scaled[self.top : self.top + self.side, self.left : self.left + self.side]
        return np.ascontiguousarray(crop[:, ::-1] if self.flipped else crop)

    def to_image(self, shape: tuple[int, ...]) -> np.ndarray:
        """3 x 3, from the crop's pixels to those of the whole image at `shape`."""
        across, down = np.divide(shape[1::-1], self.size)
        left = self.left + (self.side - 1) * self.flipped
        return np.array(
            [
                [-across if self.flipped else across, 0, (left + 0.5) * across - 0.5],
                [0, down, (self.top + 0.5) * down - 0.5],
                [0, 0, 1],
            ]
        )


def fit(
    shape: tuple[int, ...], box: tuple[int, int] | None, zoom: float = 1, least: int = 1
) -> tuple[int, int]:
    """Width and height of `shape` fitted to `box` and zoomed, with no side under `least`."""
    height, width = shape[:2]
    scale = zoom * (min(box[0] / width, box[1] / height) if box else 1)
    scale = max(scale, least / min(width, height))
    return round(width * scale), round(height * scale)


def rare_class_probabilities(counts: np.ndarray, settings: RareClassSettings) -> np.ndarray:
    """K float64 from N x K pixel counts: softmax((1 - frequency) / temperature), as in DAFormer."""
    logits = (1 - counts.sum(axis=0) / counts.sum()) / settings.temperature
    available = (counts > settings.image_pixels).any(axis=0)
    if not available.any():
        return np.zeros(len(logits))
    odds = np.exp(np.where(available, logits - logits[available].max(), -np.inf))
    return odds / odds.sum()


class CropSampler:
    def __init__(self, dataset: Dataset, settings: CropSettings) -> None:
        self.dataset, self.settings = dataset, settings
        self.counts = take_census(dataset)
        self._load = cache(dataset.load) if settings.keep_decoded else dataset.load
        self._labelled = dataset.role == "source"
        self._rare = settings.rare_classes if self._labelled else None
        self._class_odds = (
            rare_class_probabilities(self.counts, self._rare) if self._rare else np.zeros(1)
        )

    def draw(
        self, random: np.random.Generator, among: np.ndarray | None = None
    ) -> tuple[np.ndarray, np.ndarray, Window]:
        """A crop (S x S x 3 uint8), its ids (S x S uint8), and where it came from.

        `among` holds the indices of the images to choose from.
        """
        wanted, index = None, int(random.choice(len(self.dataset) if among is None else among))
        if self._rare and self._class_odds.any():
            wanted = random.choice(len(self._class_odds), p=self._class_odds)
            index = int(
                random.choice(np.flatnonzero(self.counts[:, wanted] > self._rare.image_pixels))
            )
        rgb, ids = self._load(index)
        zoom = np.exp(random.uniform(*np.log(self.settings.zoom)))
        size = fit(ids.shape, self.dataset.settings.size, zoom, self.settings.size)
        original, ids = ids, enlarge(ids, size)
        for _ in range(_TRIES + 1):
            window = self._varied_window(random, index, ids)
            if not self._rare or wanted is None:
                break
            if np.count_nonzero(window.cut(ids) == wanted) > self._rare.crop_pixels:
                break
        if not (self._labelled and self.settings.tilt):
            return window.cut(resample(rgb, size)), window.cut(ids), window
        if size[0] < 0.7 * rgb.shape[1]:  # a warp alone would alias
            rgb, original = resample(rgb, size), ids
        viewpoint = other_viewpoint(window.side, self.settings.tilt * random.integers(2), random)
        homography = window.to_image(rgb.shape) @ viewpoint
        return *warp_pair(rgb, original, homography, window.side), window

    def _varied_window(self, random: np.random.Generator, index: int, ids: np.ndarray) -> Window:
        (height, width), side = ids.shape, self.settings.size
        for _ in range(_TRIES + 1):
            left, top = random.integers((width - side + 1, height - side + 1)).tolist()
            window = Window(index, (width, height), left, top, side, random.random() < 0.5)
            if not self._labelled or self.settings.max_class_share == 1:
                break
            sparse = ids[top : top + side : 4, left : left + side : 4]
            counts = np.bincount(sparse.ravel(), minlength=256)[:UNOBSERVED]
            if counts.max() < self.settings.max_class_share * counts.sum():
                break
        return window
