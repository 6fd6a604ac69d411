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
    """An engine has one input size, so the picture is padded to it, and that corner checked.

    pixels: H x W x 3 uint8. classes: H/4 x W/4 uint8, 255 where the answer is a near tie or
    depends on the surroundings. scores: H/4 x W/4 x 2 uint8.
    """

    pixels: np.ndarray
    classes: np.ndarray
    scores: np.ndarray

    def picture(self, shape: tuple[int, int]) -> np.ndarray:
        """`pixels`, padded to `shape` with black, which sways a transformer less than a mirror."""
        padding = ((0, shape[0] - len(self.pixels)), (0, shape[1] - self.pixels.shape[1]), (0, 0))
        return np.pad(self.pixels, padding)

    def disagreement(self, classes: np.ndarray, scores: np.ndarray) -> str | None:
        """What is wrong with an engine's cells for `picture`, if anything."""
        corner = np.s_[: self.classes.shape[0], : self.classes.shape[1]]
        settled = self.classes != UNOBSERVED
        agreeing = np.count_nonzero(classes[corner] == self.classes)
        if agreeing < MIN_AGREEMENT * settled.sum():
            return f"only {agreeing / settled.sum():.0%} of the classes agree"
        errors = abs(scores[corner].astype(int) - self.scores)[settled | ~settled.any()]
        error = errors.mean(axis=0).max()
        return f"its scores are off by {error:.0f} in 255" if error > MAX_SCORE_ERROR else None

    def to_bytes(self) -> bytes:
        buffer = io.BytesIO()
        np.savez_compressed(buffer, **asdict(self))
        return buffer.getvalue()

    @classmethod
    def from_bytes(cls, content: bytes) -> "Probe":
        return cls(**np.load(io.BytesIO(content), allow_pickle=False))
