"""A picture with PyTorch's answer, which tells a working engine from a broken one."""

import io
from dataclasses import asdict, dataclass

import numpy as np

from edapseg_core.labels import UNOBSERVED

# Rounding and the picture's surroundings stay well within these; a broken engine does not.
MIN_AGREEMENT = 0.9
MAX_SCORE_ERROR = 32


@dataclass(frozen=True)
class Probe:
    """An engine has one input size, so the picture is tiled to fill it and the first tile checked.

    pixels: H x W x 3 uint8. classes: H/4 x W/4 uint8, 255 where the answer is a near tie or
    depends on the surroundings. scores: H/4 x W/4 x 2 uint8.
    """

    pixels: np.ndarray
    classes: np.ndarray
    scores: np.ndarray

    def disagreement(self, classes: np.ndarray, scores: np.ndarray) -> str | None:
        """What is wrong with an engine's cells for `tile(pixels, ...)`, if anything."""
        first_tile = np.s_[: self.classes.shape[0], : self.classes.shape[1]]
        settled = self.classes != UNOBSERVED
        agreeing = np.count_nonzero(classes[first_tile] == self.classes)
        if agreeing < MIN_AGREEMENT * settled.sum():
            return f"only {agreeing / settled.sum():.0%} of the classes agree"
        errors = abs(scores[first_tile].astype(int) - self.scores)[settled | ~settled.any()]
        error = errors.mean(axis=0).max()
        return f"its scores are off by {error:.0f} in 255" if error > MAX_SCORE_ERROR else None

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **asdict(self))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Probe":
        return cls(**np.load(io.BytesIO(content), allow_pickle=False))


def tile(pixels: np.ndarray, shape: tuple[int, int]) -> np.ndarray:
    """`pixels` (H x W x 3), mirrored down and to the right until it has `shape`."""
    padding = ((0, shape[0] - pixels.shape[0]), (0, shape[1] - pixels.shape[1]), (0, 0))
    return np.pad(pixels, padding, mode="symmetric")
