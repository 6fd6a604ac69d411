"""Other ground than a dataset's: paint, covers and paving, none of which is an obstacle.

`rgb` is S x S x 3 uint8 and is changed in place; `on_ground` is S x S bool.
"""

import cv2
import numpy as np

_GLYPHS = list("ABDEKOPRSTUWXY023458&%@<>#")


def resurface(rgb: np.ndarray, on_ground: np.ndarray, random: np.random.Generator) -> None:
    """Pale concrete, brick or gravel, under the light and shadows that were there."""
    if on_ground.any() and random.random() < 0.5:  # a repair, or the sun on one stretch
        noise = random.standard_normal(random.integers((2, 1), (7, 4)), np.float32)
        patches = cv2.resize(noise, on_ground.shape[::-1], interpolation=cv2.INTER_CUBIC)
        on_ground = on_ground & (patches > np.median(patches[on_ground]))
    if not on_ground.any():
        return
    level = random.uniform(70, 215) * np.exp(random.normal(0, 0.04, 3))
    level *= np.array([1, 0.9, 0.78]) ** (random.uniform(-0.7, 2.5) * (random.random() < 0.4))
    mean = np.clip(cv2.mean(rgb, on_ground.view(np.uint8))[:3], 20, 235) / 255
    # A gamma, as a gain would burn out the paint and the sunlit patches.
    gamma = np.log(np.clip(level / 255, 0.1, 0.9)) / np.log(mean)
    table = (255 * np.linspace(0, 1, 256)[:, None] ** gamma.clip(0.15, 2)).astype(np.uint8)
    surface = cv2.LUT(rgb, table[None])
    if random.random() < 0.6:
        grain = _grain(len(rgb), random)
        surface = cv2.multiply(surface, cv2.merge([grain] * 3), dtype=cv2.CV_8U)
    alpha = cv2.blur(on_ground.astype(np.float32), (5, 5))
    rgb[:] = cv2.blendLinear(surface, rgb, alpha, 1 - alpha)


def paint_markings(rgb: np.ndarray, on_ground: np.ndarray, random: np.random.Generator) -> None:
    """Dashes and symbols, or darker drain covers and repairs."""
    spots, painted = np.flatnonzero(on_ground), random.random() < 0.7
    mask: np.ndarray = np.zeros(on_ground.shape, np.uint8)
    for _ in range(random.integers(1, 5) if spots.size else 0):
        y, x = divmod(int(random.choice(spots)), on_ground.shape[1])
        draw = (_dash if random.random() < 0.55 else _symbol) if painted else _cover
        draw(mask, x, y, random)
    if random.random() < 0.5:  # worn
        wear = random.integers(60, 400, np.array(mask.shape) // 3).clip(0, 255).astype(np.uint8)
        mask = cv2.multiply(mask, cv2.resize(wear, mask.shape[::-1]), scale=1 / 255)
    if painted:
        tint = [1, 1, 1] if random.random() < 0.85 else [1, 0.8, 0]
        paint = random.uniform(40, 140) / 255 * np.array(tint, np.float32)[:, None]
        cv2.add(rgb, cv2.transform(mask * on_ground, paint), rgb)
    else:
        shade = cv2.merge([cv2.blur(mask * on_ground, (3, 2))] * 3)
        cv2.subtract(rgb, cv2.multiply(rgb, shade, scale=random.uniform(0.2, 0.7) / 255), rgb)


def _grain(side: int, random: np.random.Generator) -> np.ndarray:
    """S x S float32 around 1: stones that shrink and fade with distance."""
    count = int(side / np.exp(random.uniform(0.2, 1.6)))
    stones = random.standard_normal((2 * count, 3 * count), np.float32)
    corners = np.array([[0, 0], [1, 0], [1, 1], [0, 1]], np.float32)
    seen = corners * (3, 2) + np.array([[0, 0], [0, 0], [-1, 0], [1, 0]])
    perspective = cv2.getPerspectiveTransform((seen * count).astype(np.float32), corners * side)
    strength = np.linspace(0.3, 1, side, dtype=np.float32)[:, None] * random.uniform(0.02, 0.18)
    return 1 + strength * cv2.warpPerspective(stones, perspective, (side, side))


def _cover(mask: np.ndarray, x: int, y: int, random: np.random.Generator) -> None:
    """Round or square, with a rim and often a grating."""
    stencil = np.zeros((48, 48), np.uint8)
    for grey, thickness in ((int(random.integers(60, 256)), -1), (255, 3)):
        if (x + y) % 2:
            cv2.circle(stencil, (24, 24), 21, (grey,), thickness)
        else:
            cv2.rectangle(stencil, (3, 3), (44, 44), (grey,), thickness)
    if random.random() < 0.5:
        stencil[:, np.arange(48) % random.integers(5, 10) < 3] //= 4
    flat = np.exp(random.uniform(-1, 0.7)) * np.array(
        [[1, random.normal(0, 0.3)], [random.normal(0, 0.04), random.uniform(0.12, 0.35)]]
    )
    _lay(mask, stencil, flat, x, y)


def _dash(mask: np.ndarray, x: int, y: int, random: np.random.Generator) -> None:
    """Seen end-on from a low camera."""
    width = np.exp(random.uniform(*np.log((2, 20))))
    length, taper = width * random.uniform(1.2, 7), random.uniform(0.4, 0.85)
    lean = length * random.normal(0, 0.25 if random.random() < 0.7 else 2)
    near, far = np.array([-width, width]) / 2, np.array([width, -width]) * taper / 2 + lean
    corners = np.stack([x + np.concatenate([near, far]), y - length * np.array([0, 0, 1, 1])], -1)
    cv2.fillPoly(mask, [np.rint(corners).astype(np.int32)], (255,), cv2.LINE_AA)


def _symbol(mask: np.ndarray, x: int, y: int, random: np.random.Generator) -> None:
    """A word or a tangle of glyphs, lying flat."""
    stencil, tangled = np.zeros((96, 192), np.uint8), random.random() < 0.5
    for place in range(random.integers(2, 5)):
        corner = random.integers((0, 50), (130, 90)).tolist() if tangled else (46 * place, 75)
        glyph, stroke = str(random.choice(_GLYPHS)), int(random.integers(2, 7))
        cv2.putText(stencil, glyph, corner, cv2.FONT_HERSHEY_SIMPLEX, 2.2, (255,), stroke)
    flat = np.exp(random.uniform(-1.3, 0.6)) * np.array(
        [[1, random.normal(0, 0.4)], [random.normal(0, 0.05), random.uniform(0.3, 1.1)]]
    )
    _lay(mask, stencil, flat, x, y)


def _lay(mask: np.ndarray, stencil: np.ndarray, flat: np.ndarray, x: int, y: int) -> None:
    """`stencil` through the 2 x 2 `flat`, centred on (x, y)."""
    placed = np.column_stack([flat, (x, y) - flat @ stencil.shape[::-1] / 2])
    np.maximum(mask, cv2.warpAffine(cv2.blur(stencil, (3, 3)), placed, mask.shape[::-1]), out=mask)
