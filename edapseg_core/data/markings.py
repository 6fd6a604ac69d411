"""Road paint, which looks like small objects to a network that has seen little of it."""

import cv2
import numpy as np

_GLYPHS = list("ABDEKOPRSTUWXY023458&%@<>#")


def paint_markings(rgb: np.ndarray, on_ground: np.ndarray, random: np.random.Generator) -> None:
    """Dashes and symbols, in place. `rgb` is S x S x 3 uint8, and `on_ground` S x S bool."""
    spots = np.flatnonzero(on_ground)
    mask: np.ndarray = np.zeros(on_ground.shape, np.uint8)
    for _ in range(random.integers(1, 5) if spots.size else 0):
        y, x = divmod(int(random.choice(spots)), on_ground.shape[1])
        (_dash if random.random() < 0.55 else _symbol)(mask, x, y, random)
    if random.random() < 0.5:  # worn
        wear = random.integers(60, 400, np.array(mask.shape) // 3).clip(0, 255).astype(np.uint8)
        mask = cv2.multiply(mask, cv2.resize(wear, mask.shape[::-1]), scale=1 / 255)
    tint = [1, 1, 1] if random.random() < 0.85 else [1, 0.8, 0]
    paint = random.uniform(40, 140) / 255 * np.array(tint, np.float32)[:, None]
    cv2.add(rgb, cv2.transform(mask * on_ground, paint), rgb)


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
    size = np.exp(random.uniform(-1.3, 0.6))
    flat = size * np.array(
        [[1, random.normal(0, 0.4)], [random.normal(0, 0.05), random.uniform(0.3, 1.1)]]
    )
    placed = np.column_stack([flat, (x, y) - flat @ (96, 48)])
    np.maximum(mask, cv2.warpAffine(cv2.blur(stencil, (3, 3)), placed, mask.shape[::-1]), out=mask)
