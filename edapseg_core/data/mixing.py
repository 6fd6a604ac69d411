"""Real objects moved between crops, so that a class is not told by its place in the picture.

Crops are S x S x 3 uint8 RGB with S x S uint8 ids, and are changed in place.
"""

import cv2
import numpy as np

_LEAST_PIXELS = 60


def transplant(
    rgb: np.ndarray,
    ids: np.ndarray,
    donor: tuple[np.ndarray, np.ndarray],
    movable: np.ndarray,
    on_ground: np.ndarray,
    random: np.random.Generator,
    toppled_id: int | None = None,
) -> None:
    """Stand one of the donor's objects on the ground, at another size.

    `movable` is 256 bool by class id, and `on_ground` S x S bool. With `toppled_id`, the object is
    turned over and squashed into something else, whose surface is still that of a real thing.
    """
    donor_rgb, donor_ids = donor
    counts = np.bincount(donor_ids[::2, ::2].ravel(), minlength=256) * 4
    classes, spots = np.flatnonzero(movable & (counts > _LEAST_PIXELS)), np.flatnonzero(on_ground)
    if not classes.size or not spots.size:
        return
    chosen = random.choice(classes)
    _, regions, boxes, _ = cv2.connectedComponentsWithStats((donor_ids == chosen).view(np.uint8))
    areas = boxes[1:, cv2.CC_STAT_AREA]
    region = 1 + random.choice(len(areas), p=areas / areas.sum())
    left, top, width, height, _ = boxes[region]
    y, x = divmod(int(random.choice(spots)), ids.shape[1])
    turn, anchor = np.exp(random.uniform(-0.4, 0.7)) * np.eye(2), 0.9
    if toppled_id is not None:
        stout = np.clip(np.sqrt(height / width) * random.uniform(0.7, 1.3), 0.6, 2)
        over = cv2.getRotationMatrix2D((0, 0), random.uniform(70, 290), 1)[:, :2]
        turn, anchor = over @ turn @ np.diag([stout, 1 / stout]), 0.5
    move = np.column_stack([turn, (x, y) - turn @ (left + width / 2, top + anchor * height)])
    alpha = cv2.warpAffine((regions == region).astype(np.float32), move, ids.shape[::-1])
    moved = cv2.warpAffine(donor_rgb, move, ids.shape[::-1], borderMode=cv2.BORDER_REPLICATE)
    rgb[:] = cv2.blendLinear(moved, rgb, alpha, 1 - alpha)
    ids[alpha > 0.5] = chosen if toppled_id is None else toppled_id


def paste_bodywork(
    rgb: np.ndarray, ids: np.ndarray, vehicle_id: int, random: np.random.Generator
) -> None:
    """A glossy bonnet or roof across the bottom, where labelled datasets only ever show road."""
    side = len(ids)
    across = np.linspace(-1, 1, side) + random.uniform(-0.7, 0.7)
    edge = side * (random.uniform(0.62, 0.92) + random.uniform(-0.05, 0.2) * across**2)
    depth = (np.arange(side)[:, None] - edge).astype(np.float32)
    shade = random.choice([random.uniform(10, 90), random.uniform(90, 270)])
    paint = shade * np.exp(random.normal(0, random.choice([0.04, 0.3]), 3))
    # It mirrors the top of the picture, squeezed; seams and trim follow its edge.
    columns = np.broadcast_to(np.arange(side, dtype=np.float32), depth.shape).copy()
    rows = np.clip(side / 2 - depth * random.uniform(1.5, 5), 0, side - 1).astype(np.float32)
    mirrored = cv2.blur(cv2.remap(rgb, columns, rows, cv2.INTER_LINEAR), (7, 3))
    gloss = random.uniform(0, 0.55)
    surface = (1 - gloss) * paint.astype(np.float32) + np.float32(gloss) * mirrored
    for start in random.uniform(-5, side / 4, random.integers(0, 4)):
        surface[abs(depth - start) < random.uniform(1, 7)] = random.uniform(0, 240)
    alpha = np.clip(depth / 2 + 0.5, 0, 1)
    rgb[:] = cv2.blendLinear(np.clip(surface, 0, 255).astype(np.uint8), rgb, alpha, 1 - alpha)
    ids[depth > 0] = vehicle_id
