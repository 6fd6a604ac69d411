"""What other cameras and other light do to a picture. Images are H x W x 3 uint8 RGB."""

import cv2
import numpy as np


def shift_colours(rgb: np.ndarray, random: np.random.Generator, strength: float = 1) -> np.ndarray:
    """Exposure, white balance, gamma, haze and saturation."""
    spread = strength * np.array([0.25, 0.2, 0.3, 0.03, 0.05, 0.05, 0.05])
    exposure, gamma, saturation, haze, *balance = np.exp(random.normal(0, spread))
    levels = np.linspace(0, 1, 256)[:, None] ** gamma * exposure * balance
    table = np.clip(255 * (levels + (haze - 1) * (1 - levels)), 0, 255).astype(np.uint8)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3
    return cv2.transform(cv2.LUT(np.ascontiguousarray(rgb), table[None]), mixing)


def distort(rgb: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """A colour shift, and now and then night, fog, blur, sharpening, noise or JPEG artefacts."""
    rgb = shift_colours(rgb, random)
    if dark := random.random() < 0.1:
        rgb = _by_lamplight(rgb, random)
    elif random.random() < 0.06:
        rgb = _in_haze(rgb, random)
    elif random.random() < 0.3:
        rgb = _brightened(rgb, random)
    if random.random() < 0.1:
        rgb = _shaken(rgb, random)
    if random.random() < 0.4:
        blurred = cv2.GaussianBlur(rgb, (0, 0), random.uniform(0.5, 1.3))
        amount = random.uniform(-1.5, 1)
        rgb = cv2.addWeighted(rgb, 1 - amount, blurred, amount, 0)
    if random.random() < (0.7 if dark else 0.15):
        noise = random.standard_normal(rgb.shape, np.float32) * random.uniform(1, 4 if dark else 9)
        rgb = np.clip(rgb + noise, 0, 255).astype(np.uint8)
    if random.random() < 0.2:
        quality = int(random.integers(15, 80))
        _, jpeg = cv2.imencode(".jpg", rgb, (cv2.IMWRITE_JPEG_QUALITY, quality))
        rgb = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return rgb


def _by_lamplight(rgb: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Pools of tinted light, fading upwards."""
    pools = (
        np.exp(random.normal(0, 0.45, (4, 4, 1)))
        * np.geomspace(random.uniform(0.2, 1), 1, 4)[:, None, None]
    )
    tint = np.array([1, 0.72, 0.4]) ** random.uniform(-0.5, 1.3)
    light = (pools * tint * random.uniform(0.2, 0.7)).astype(np.float32)
    return cv2.multiply(rgb, cv2.resize(light, rgb.shape[1::-1]), dtype=cv2.CV_8U)


def _in_haze(rgb: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Uneven, and thicker upwards, where things are further away."""
    depth = random.uniform(0.7, 1.3, (4, 4)) * np.linspace(1, random.uniform(0.2, 1), 4)[:, None]
    clear = cv2.resize(np.exp(-random.uniform(0.3, 1.3) * depth, dtype="f4"), rgb.shape[1::-1])
    return cv2.blendLinear(rgb, np.full_like(rgb, random.integers(150, 240)), clear, 1 - clear)


def _brightened(rgb: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """As when a camera exposes for the ground, where a pale object then has little contrast."""
    table = 255 * np.linspace(0, 1, 256) ** random.uniform(0.45, 0.8)
    return cv2.LUT(rgb, table.astype(np.uint8))


def _shaken(rgb: np.ndarray, random: np.random.Generator) -> np.ndarray:
    reach = np.rint(random.uniform(-5, 5, 2)).astype(int)
    streak = cv2.line(
        np.zeros((11, 11), np.float32), (5 - reach).tolist(), (5 + reach).tolist(), (1,)
    )
    return cv2.filter2D(rgb, -1, streak / streak.sum())
