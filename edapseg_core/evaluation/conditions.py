"""Synthetic views of CamVid's frames for the small experiments, each fixed by the frame's name.

Images are H x W x 3 uint8 RGB, and ids H x W uint8.
"""

import zlib

import cv2
import numpy as np

from edapseg_core.geometry.lens import Lens
from edapseg_core.geometry.sphere import Equirect
from edapseg_core.geometry.warped_views import Warp
from edapseg_core.labels import UNOBSERVED


def to_equirect(
    name: str, domain: str, rgb: np.ndarray, ids: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The frame as a panorama would show a 90° lens that is pitched by up to 35°."""
    pitch = 35 * (2 * zlib.crc32(name.encode()) / 2**32 - 1)
    window = Equirect(480, 352, top=38.5 - pitch, bottom=-38.5 - pitch, span=105)
    pixels, alignment = Lens(fov=90, pitch=pitch).project(window.rays(), ids.shape[::-1])
    seen = np.isfinite(alignment)
    return Warp(pixels, seen)(rgb), Warp(pixels, seen, smooth=False)(ids, UNOBSERVED)


def in_weather(
    name: str, domain: str, rgb: np.ndarray, ids: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The labels are not consulted, so the weather gives none of them away."""
    if domain not in WEATHER:
        return rgb, ids
    random = np.random.default_rng(zlib.crc32(f"{name} {domain}".encode()))
    return np.clip(WEATHER[domain](rgb.astype(np.float32), random), 0, 255).astype(np.uint8), ids


def _fog(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    distance = np.interp(np.linspace(0, 1, len(image)), [0, 0.5, 1], [0.9, 1, 0.45])[:, None]
    patches = cv2.resize(random.uniform(0.85, 1.15, (4, 5)), image.shape[1::-1])
    clearness = np.exp(-random.uniform(1.1, 1.6) * distance * patches)[..., None].astype(np.float32)
    return cv2.GaussianBlur(image, (0, 0), 0.7) * clearness + random.uniform(190, 220) * (
        1 - clearness
    )


def _night(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    lamps = np.linspace(0.35, 1, len(image), dtype=np.float32)[:, None, None]
    sodium = np.array([1, 0.72, 0.4], np.float32) * random.uniform(0.25, 0.36)
    return image * lamps * sodium + 2.5 * random.standard_normal(image.shape, np.float32)


def _rain(image: np.ndarray, random: np.random.Generator) -> np.ndarray:
    drops = (random.random(image.shape[:2]) < 0.006).astype(np.float32)
    streak = cv2.line(
        np.zeros((17, 17), np.float32), (int(random.integers(4, 13)), 0), (8, 16), (1,)
    )
    overcast = 0.55 * cv2.GaussianBlur(image, (0, 0), 0.9) + np.array([22, 26, 32], np.float32)
    return overcast + 45 * cv2.filter2D(drops, -1, streak)[..., None]


WEATHER = {"fog": _fog, "night": _night, "rain": _rain}
