"""Made-up objects pasted on the ground, which teach a network its unknown class."""

import cv2
import numpy as np

from edapseg_core.data.distortions import shift_colours

_RADIUS, _SPECK_RADIUS = (6, 120), (2.5, 7)  # pixels, drawn log-uniformly


def paste_outliers(
    rgb: np.ndarray,
    ids: np.ndarray,
    donor: np.ndarray,
    ground: np.ndarray,
    unknown_id: int,
    random: np.random.Generator,
) -> None:
    """Paint objects into `rgb` (S x S x 3 uint8) and `ids` (S x S uint8), in place.

    `donor` is another crop, which lends its texture; `ground` is 256 bool by class id.
    """
    on_ground = ground.take(ids)
    spots = np.flatnonzero(on_ground)
    radii = [_RADIUS] * random.integers(0, 3) + [_SPECK_RADIUS] * random.integers(1, 5)
    for limits in radii if spots.size else ():
        y, x = divmod(int(random.choice(spots)), ids.shape[1])
        radius = np.exp(random.uniform(*np.log(limits)))
        shape = _silhouette(ids.shape, x, y, radius, random)
        left, top, width, height = cv2.boundingRect(shape)
        if not width:
            continue
        box = np.s_[top : top + height, left : left + width]
        alpha = cv2.GaussianBlur(shape, (3, 3), random.uniform(0.3, 0.9))[box][
            ..., None
        ] / np.float32(255)
        patch = rgb[box].astype(np.float32)
        if random.random() < 0.25:
            # Shadows and stains have odd outlines too, and are no obstacle.
            surface = patch * (random.uniform(0.45, 1.25) + random.uniform(-0.04, 0.04, 3))
            alpha = alpha * on_ground[box][..., None]
        else:
            surface = _surface(donor, (width, height), random)
            contrast = 3 * (14 if radius > _SPECK_RADIUS[1] else 24)
            if np.abs(surface - patch)[shape[box] > 127].sum() < contrast * np.sum(
                shape[box] > 127
            ):
                continue  # it would look like what it covers
            ids[box][shape[box] > 127] = unknown_id
        rgb[box] = np.clip(patch + alpha * (surface - patch), 0, 255)


def paint_markings(rgb: np.ndarray, on_ground: np.ndarray, random: np.random.Generator) -> None:
    """Dashes of road paint, in place. Seen end-on from a low camera, they look like small objects.

    `rgb` is S x S x 3 uint8, and `on_ground` S x S bool.
    """
    spots, mask = np.flatnonzero(on_ground), np.zeros(on_ground.shape, np.uint8)
    for _ in range(random.integers(1, 5) if spots.size else 0):
        y, x = divmod(int(random.choice(spots)), on_ground.shape[1])
        width = np.exp(random.uniform(*np.log((2, 20))))
        length, taper = width * random.uniform(1.2, 7), random.uniform(0.4, 0.85)
        lean = (
            length * random.normal(0, 0.25)
            if random.random() < 0.7
            else length * random.normal(0, 2)
        )
        near, far = np.array([-width, width]) / 2, np.array([width, -width]) * taper / 2 + lean
        corners = np.stack(
            [x + np.concatenate([near, far]), y - length * np.array([0, 0, 1, 1])], axis=-1
        )
        cv2.fillPoly(mask, [np.rint(corners).astype(np.int32)], (255,), cv2.LINE_AA)
    paint = random.uniform(50, 140) * np.array([1, 1, 1] if random.random() < 0.85 else [1, 0.8, 0])
    rgb[:] = np.clip(rgb + (mask * on_ground / 255)[..., None] * paint, 0, 255)


def _silhouette(
    size: tuple[int, ...], x: int, y: int, radius: float, random: np.random.Generator
) -> np.ndarray:
    """S x S uint8, 255 inside: up to three boxes and blobs that stand on (x, y)."""
    mask = np.zeros(size, np.uint8)
    for part in range(random.integers(1, 4)):
        if random.random() < 0.4:
            outline = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]) * 0.8 + random.normal(0, 0.1, 4)
        else:
            corners = random.integers(5, 16)
            angles = (np.arange(corners) + random.uniform(-0.4, 0.4, corners)) / corners
            outline = np.exp(2j * np.pi * angles) * random.uniform(0.65, 1.1, corners)
        stretch = np.exp(random.uniform(-0.5, 0.5))
        points = np.stack([outline.real * stretch, outline.imag / stretch - 0.7], axis=-1)
        if part:
            points = points * random.uniform(0.4, 0.8) + random.uniform((-0.7, -0.6), (0.7, 0.1))
        cv2.fillPoly(mask, [(points * radius + (x, y)).astype(np.int32)], (255,), cv2.LINE_AA)
    return mask


def _surface(donor: np.ndarray, size: tuple[int, int], random: np.random.Generator) -> np.ndarray:
    """h x w x 3 float32: a turned and recoloured piece of `donor`, or a shaded plain colour."""
    side = int(random.integers(12, len(donor) // 2))
    top, left = random.integers(len(donor) - side, size=2)
    piece = np.rot90(donor[top : top + side, left : left + side], int(random.integers(4)))
    texture = cv2.resize(np.ascontiguousarray(piece), size)
    if random.random() < 0.5:
        return shift_colours(texture[..., random.permutation(3)], random, 2.5).astype(np.float32)
    paint = random.uniform(0, 255, 3)
    paint += (paint.mean() - paint) * random.random() ** 2
    shading = cv2.resize(random.uniform(0.6, 1.2, (3, 3)).astype(np.float32), size)[..., None]
    detail = (texture - texture.mean()) * random.uniform(0, 0.8)
    if min(size) > 24 and random.random() < 0.6:
        shading = shading * _panels(size, random)
    return np.clip(paint * random.uniform(0.2, 1.1) * shading + detail, 0, 255).astype(np.float32)


def _panels(size: tuple[int, int], random: np.random.Generator) -> np.ndarray:
    """h x w x 1 brightness of something built: a lit and a shaded face, with ribs or slats."""
    y, x = np.ogrid[: size[1], : size[0]]
    light = np.where(x < random.uniform(0, size[0]), 1, random.uniform(0.55, 1.3))
    for along in (x + y * random.normal(0, 0.08), y + x * random.normal(0, 0.2)):
        period = np.exp(random.uniform(np.log(5), np.log(max(size))))
        rib = along % period < max(1.5, period * random.uniform(0, 0.3))
        light = light * np.where(rib, random.uniform(0.5, 1.25), 1)
    return light[..., None]
