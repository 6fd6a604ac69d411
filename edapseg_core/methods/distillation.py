"""Labels that nobody had to draw, written as `folder` datasets: a teacher's, and the renderer's."""

from pathlib import Path

import numpy as np

from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.geometry.views import Band, resample
from edapseg_core.labels import UNKNOWN, UNOBSERVED
from edapseg_core.media import street
from edapseg_core.media.images import write_image
from edapseg_core.media.pipeline import progress
from edapseg_core.runtime import Result, Segmenter
from edapseg_core.runtime.obstacles import connected

MIN_CONFIDENCE = 0.6
_SURE_OBJECT = 16  # cells; a smaller unknown region may be a stain
_SUSPICION = 0.5  # of the threshold; a score above this makes a known class doubtful


def trusted_labels(result: Result, min_confidence: float = MIN_CONFIDENCE) -> np.ndarray:
    """H x W uint8: a teacher's classes, and 255 where a student should not learn from them."""
    classes, (score, confidence) = result.cell_classes, np.moveaxis(result.cell_scores, 2, 0)
    trusted = confidence >= 255 * min_confidence
    if UNKNOWN in result.info.classes:
        unknown = classes == result.info.classes.index(UNKNOWN)
        _, regions = connected(unknown)
        large = np.bincount(regions.ravel())[regions] >= _SURE_OBJECT
        suspect = score > _SUSPICION * (result.info.unknown_threshold or 255)
        trusted = np.where(unknown, large, trusted & ~suspect)
    return result.view.expand(np.where(trusted, classes, np.uint8(UNOBSERVED)), UNOBSERVED)


def label_with_teacher(
    teacher: Segmenter, images: Dataset, out: Path, min_confidence: float
) -> None:
    """A panorama is stored as its band."""
    for index in progress(range(len(images)), "Labelling"):
        rgb, _ = images.load(index)
        height, width = rgb.shape[:2]
        if width >= 2 * height:
            around = teacher.model.info.band.width
            rgb = resample(rgb, (around, around * height // width))
        result = teacher(rgb)
        rows = (result.semantic != UNOBSERVED).any(axis=1)
        _write_pair(out, index, rgb[rows], trusted_labels(result, min_confidence)[rows])
    (out / "classes.txt").write_text("\n".join(teacher.class_names), "utf-8")


def render_streets(count: int, out: Path) -> None:
    band = Band()
    rows = slice(*(round((90 - angle) / 360 * band.width) for angle in (band.top, band.bottom)))
    for seed in progress(range(1, count + 1), "Rendering streets"):
        scene, random = street.Street(seed, obstacles=7), np.random.default_rng(seed)
        x, y, height = random.uniform((-5, -0.5, 0.5), (5, 0.5, 1.8))
        if seed % 3 == 0:  # from the sidewalk, and close to an obstacle
            y = scene.half_width + 1.6
        distance, bearing = random.uniform(0.9, 2), random.uniform(0, 2 * np.pi)
        size, colour = tuple(random.uniform(0.3, 0.9, 3)), random.uniform(20, 230, 3)
        scene.add(
            UNKNOWN, x + distance * np.cos(bearing), y + distance * np.sin(bearing), size, colour
        )
        view = scene.render(band.width, x, y, height)
        _write_pair(out, seed, view.rgb[rows], view.labels[rows])
    (out / "classes.txt").write_text("\n".join(street.CLASSES), "utf-8")


def _write_pair(out: Path, number: int, rgb: np.ndarray, ids: np.ndarray) -> None:
    write_image(out / "images" / f"{number:06}.jpg", rgb)
    write_image(out / "masks" / f"{number:06}.png", ids)
