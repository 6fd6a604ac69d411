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
    """A colour shift, and now and then blur, sharpening, sensor noise or JPEG artefacts."""
    rgb = shift_colours(rgb, random)
    if random.random() < 0.4:
        blurred, amount = (
            cv2.GaussianBlur(rgb, (0, 0), random.uniform(0.5, 1.3)),
            random.uniform(-1.5, 1),
        )
        rgb = cv2.addWeighted(rgb, 1 - amount, blurred, amount, 0)
    if random.random() < 0.2:
        noise = random.standard_normal(rgb.shape, np.float32) * random.uniform(2, 9)
        rgb = np.clip(rgb + noise, 0, 255).astype(np.uint8)
    if random.random() < 0.2:
        jpeg = cv2.imencode(".jpg", rgb, (cv2.IMWRITE_JPEG_QUALITY, int(random.integers(25, 80))))[
            1
        ]
        rgb = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return rgb
