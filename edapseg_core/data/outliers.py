"""Made-up objects pasted on the ground, which teach a network its unknown class."""

import cv2
import numpy as np

from edapseg_core.data.distortions import shift_colours
from edapseg_core.labels import UNOBSERVED

_RADIUS, _SPECK_RADIUS = (8, 130), (2.5, 7)  # pixels, drawn log-uniformly
# A radius over the depth below the horizon is a size in camera heights. Below the first it is
# litter, to be driven over, and above the second an obstacle.
_LITTER, _OBSTACLE = 0.022, 0.035
_CONTRAST, _FAINT = 16, 12  # grey levels: when pasted, and after the distortions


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
    spots, light = np.flatnonzero(on_ground), random.normal((0, -0.6), (0.6, 0.3))
    radii = [_RADIUS] * random.integers(1, 3) + [_SPECK_RADIUS] * random.integers(1, 5)
    for limits in radii if spots.size else ():
        draws = 2 if limits == _SPECK_RADIUS else 1  # specks lie further away
        y, x = divmod(int(random.choice(spots, draws).min()), ids.shape[1])
        radius = np.exp(random.uniform(*np.log(limits)))
        horizon = spots[0] // ids.shape[1] or -len(ids) // 3
        size = radius / max(y - horizon, 1)
        shape = _silhouette(ids.shape, x, y, radius, random)
        if not shape.any():
            continue
        box, alpha, softness = _cut_out(shape, radius, random)
        patch, inside = rgb[box].astype(np.float32), shape[box] > 127
        if random.random() < 0.2:
            # Shadows and stains have odd outlines too, and are no obstacle.
            surface: np.ndarray = patch * (
                random.uniform(0.45, 1.1) + random.uniform(-0.04, 0.04, 3)
            )
            alpha = alpha * on_ground[box][..., None]
        else:
            surface = _surface(donor, alpha.shape[1::-1], random)
            surface *= _rounded(alpha, radius, light, random)
            surface = cv2.GaussianBlur(surface, (5, 5), softness / 2)
            if np.abs(surface - patch)[inside].sum() < 3 * _CONTRAST * inside.sum():
                continue  # it would look like what it covers
            if size > _LITTER:
                patch *= 1 - _shadow(alpha, radius, light, random) * on_ground[box][..., None]
                ids[box][inside] = unknown_id if size > _OBSTACLE else UNOBSERVED
        rgb[box] = np.clip(patch + alpha * (surface - patch), 0, 255)


def paste_trimmings(
    rgb: np.ndarray, on_objects: np.ndarray, donor: np.ndarray, random: np.random.Generator
) -> None:
    """Reflectors, lamps and bags, in place: a speck on a known object is a part of that object.

    `rgb` and `donor` are S x S x 3 uint8, and `on_objects` S x S bool.
    """
    spots = np.flatnonzero(on_objects)
    for spot in random.choice(spots, min(spots.size // 300, int(random.integers(1, 6)))):
        y, x = divmod(int(spot), rgb.shape[1])
        radius = random.uniform(*_SPECK_RADIUS)
        if (shape := _silhouette(on_objects.shape, x, y, radius, random) * on_objects).any():
            box, alpha, _ = _cut_out(shape, radius, random)
            surface = _surface(donor, alpha.shape[1::-1], random)
            rgb[box] = np.clip(rgb[box] + alpha * (surface - rgb[box]), 0, 255)


def forgive_faint(rgb: np.ndarray, ids: np.ndarray, unknown_id: int) -> None:
    """Ignore the specks in `ids` that darkness or blur has wiped from `rgb`, in place."""
    if (unknown := ids == unknown_id).any():
        small = cv2.blur(unknown * np.uint8(255), (21, 21)) < 64
        contrast = cv2.absdiff(cv2.blur(rgb, (3, 3)), cv2.blur(rgb, (21, 21)))
        specks = np.nonzero(unknown & small)
        ids[specks] = np.where(contrast[specks].max(axis=-1) > _FAINT, unknown_id, UNOBSERVED)


def _silhouette(
    size: tuple[int, ...], x: int, y: int, radius: float, random: np.random.Generator
) -> np.ndarray:
    """S x S uint8, 255 inside: up to three boxes and blobs that stand on (x, y)."""
    mask = np.zeros(size, np.uint8)
    for part in range(random.integers(1, 4)):
        if (kind := random.random()) < 0.35:
            outline = np.array([1 + 1j, -1 + 1j, -1 - 1j, 1 - 1j]) * 0.8 + random.normal(0, 0.1, 4)
        elif kind < 0.5:  # balls, bins and barrels
            circle, squareness = np.exp(2j * np.pi * np.arange(24) / 24), random.uniform(2, 5)
            outline = circle / np.linalg.norm([circle.real, circle.imag], squareness, axis=0)
        else:
            corners = random.integers(5, 16)
            angles = (np.arange(corners) + random.uniform(-0.4, 0.4, corners)) / corners
            outline = np.exp(2j * np.pi * angles) * random.uniform(0.65, 1.1, corners)
        stretch = np.exp(random.uniform(-0.5, 0.5))
        points = np.stack([outline.real * stretch, outline.imag / stretch - 0.7], axis=-1)
        if part:
            points = points * random.uniform(0.4, 0.8) + random.uniform((-0.7, -0.6), (0.7, 0.1))
        cv2.fillPoly(mask, [(points * radius + (x, y)).astype(np.int32)], (255,), cv2.LINE_AA)
    if radius > 10 and random.random() < 0.3:  # legs, handles, a tail
        for start, end in random.uniform((-0.8, -1.2), (0.8, 0.9), (random.integers(1, 5), 2, 2)):
            ends = (np.array([start * 0.5 - (0, 0.4), end]) * radius + (x, y)).astype(int).tolist()
            cv2.line(
                mask,
                ends[0],
                ends[1],
                (255,),
                round(radius * random.uniform(0.12, 0.35)),
                cv2.LINE_AA,
            )
    if radius > 10 and random.random() < 0.5:  # a natural, bumpy outline
        lumps = 2 + int(len(mask) / radius * random.uniform(2, 4))
        noise = cv2.resize(random.integers(256, size=(lumps, lumps), dtype=np.uint8), size[::-1])
        soft = cv2.blur(mask, (int(radius / 2),) * 2)
        return cv2.compare(soft, noise // 2 + 64, cv2.CMP_GT)
    return mask


def _cut_out(
    shape: np.ndarray, radius: float, random: np.random.Generator
) -> tuple[tuple[slice, slice], np.ndarray, float]:
    """A box around `shape` with room for a shadow, its h x w x 1 opacity, and its edge's blur."""
    (left, top, width, height), room = cv2.boundingRect(shape), 3 + int(radius / 3)
    box = np.s_[max(top - 3, 0) : top + height + room, max(left - room, 0) : left + width + room]
    # As soft as an enlarged photograph, or a crisp edge would give every pasted object away.
    softness = random.uniform(0.4, min(2, 0.6 + radius / 10))
    alpha = cv2.GaussianBlur(shape[box], (7, 7), softness)[..., None] / np.float32(255)
    return box, alpha, softness


def _rounded(
    alpha: np.ndarray, radius: float, light: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """h x w x 1 brightness of a body that is lit from `light` (x, y). Paint has no such shading."""
    reach = 2 * int(radius * random.uniform(0.2, 0.7)) + 3
    dome = cv2.blur(alpha, (reach, reach), borderType=cv2.BORDER_CONSTANT)
    facing = light[0] * cv2.Sobel(dome, -1, 1, 0) + light[1] * cv2.Sobel(dome, -1, 0, 1)
    return np.clip(1 - facing * (reach / 8 * random.uniform(0, 0.6)), 0.4, 1.2)[..., None]


def _shadow(
    alpha: np.ndarray, radius: float, light: np.ndarray, random: np.random.Generator
) -> np.ndarray:
    """h x w x 1, 0 to 1: how much light the ground loses at the foot of `alpha`."""
    foot = np.flatnonzero(alpha.max(axis=(1, 2)) > alpha.max() / 2)[-1]
    squash, drop = random.uniform(0.15, 0.4), 1 + 0.1 * radius * random.random()
    fall = np.array([[1, 0, -0.2 * radius * light[0]], [0, squash, foot * (1 - squash) + drop]])
    cast = cv2.blur(cv2.warpAffine(alpha, fall, alpha.shape[1::-1]), (2 + int(radius / 6),) * 2)
    return cast[..., None] * max(0, random.uniform(-0.2, 0.7))


def _surface(donor: np.ndarray, size: tuple[int, int], random: np.random.Generator) -> np.ndarray:
    """h x w x 3 float32: a turned and recoloured piece of `donor`, or a shaded plain colour."""
    side = int(random.integers(12, len(donor) // 2))
    top, left = random.integers(len(donor) - side, size=2)
    piece = np.rot90(donor[top : top + side, left : left + side], int(random.integers(4)))
    texture = cv2.resize(np.ascontiguousarray(piece), size)
    if random.random() < 0.17:  # tyres, sacks and fur
        return texture * np.float32(random.uniform(0.05, 0.4))
    if random.random() < 0.3:  # white or bright plastic
        colour = random.uniform(190, 255) - random.uniform(0, random.choice([20, 20, 220]), 3)
        return (colour + (texture - texture.mean()) * random.uniform(0, 0.5)).astype(np.float32)
    if random.random() < 0.45:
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
