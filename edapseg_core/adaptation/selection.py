"""Which frames to label, and in what order, so that any prefix of it is varied."""

from itertools import chain, zip_longest
from typing import Literal, NamedTuple

import numpy as np

from edapseg_core.errors import InputError
from edapseg_core.methods.dha.discover import cluster

Use = Literal["train", "calibrate", "report"]

# The recording is cut into stretches in this order. Neighbouring frames look alike, so frames that
# were held out one by one would flatter the report.
_STRETCHES: tuple[tuple[Use, int], ...] = (
    ("train", 2), ("report", 1), ("train", 4), ("calibrate", 1), ("train", 2),
)  # fmt: skip
_FRAMES_A_ROUND = 50
_TURNS: tuple[Use, ...] = ("train", "report", "calibrate", *("train",) * 5)


class Pick(NamedTuple):
    frame: int
    use: Use
    style: int


def pick_frames(styles: np.ndarray, looks: np.ndarray) -> list[Pick]:
    """For N frames in the order of recording: `styles` is N x 128, and `looks` N x D, float32."""
    try:
        style_of = cluster(styles, domains=None).labels_
    except InputError:  # too few different frames for two styles
        style_of = np.zeros(len(styles), int)
    uses, queues = _uses(len(styles)), {}
    for use in set(_TURNS):
        members = [np.flatnonzero((uses == use) & (style_of == s)) for s in np.unique(style_of)]
        by_style = (
            frames[_most_different_first(looks[frames])] for frames in members if frames.size
        )
        queues[use] = (
            frame for turn in zip_longest(*by_style) for frame in turn if frame is not None
        )
    turns = ((use, next(queues[use], None)) for use in chain(*[_TURNS] * len(styles)))
    return [
        Pick(int(frame), use, int(style_of[frame])) for use, frame in turns if frame is not None
    ]


def _uses(count: int) -> np.ndarray:
    """N str. A training frame next to one for the report is not used, if frames are plentiful."""
    pattern = np.array([use for use, length in _STRETCHES for _ in range(length)])
    rounds = min(4, max(1, count // _FRAMES_A_ROUND))
    uses = pattern[
        ((np.arange(count) + 0.5) * rounds * len(pattern) / count).astype(int) % len(pattern)
    ]
    for use, position in (("report", count // 4), ("calibrate", 3 * count // 4)):
        if use not in uses:
            uses[position] = use
    if count >= _FRAMES_A_ROUND:
        beside = np.convolve(uses == "report", (1, 0, 1), "same") > 0
        uses[beside & (uses == "train")] = ""
    return uses


def _most_different_first(looks: np.ndarray) -> list[int]:
    """Farthest-point order, from the most typical."""
    order = [int(np.square(looks - looks.mean(axis=0)).sum(axis=1).argmin())]
    distances = np.full(len(looks), np.inf)
    for _ in looks[1:]:
        distances = np.minimum(distances, np.square(looks - looks[order[-1]]).sum(axis=1))
        distances[order[-1]] = -1
        order.append(int(distances.argmax()))
    return order
