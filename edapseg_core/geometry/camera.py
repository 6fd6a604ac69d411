"""The camera file: which kind of frames arrive, and how the camera is mounted."""

from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, field_validator, model_validator

from edapseg_core.errors import InputError
from edapseg_core.geometry.lens import Lens, Posed
from edapseg_core.settings import locate, read_settings, validate

FORMAT_VERSION = 1
PRESETS = Path(__file__).with_name("presets")
MAX_HEIGHT = 20.0  # metres; anything more was given in centimetres or millimetres


class Camera(Posed):
    version: int = FORMAT_VERSION
    type: Literal["auto", "equirect", "pinhole", "dual_fisheye", "rig"]
    height: float | None = Field(default=None, gt=0, le=MAX_HEIGHT)
    top: float | None = Field(default=None, ge=-90, le=90)
    bottom: float | None = Field(default=None, ge=-90, le=90)
    lenses: tuple[Lens, ...] = ()
    body_mask: Path | None = None

    @model_validator(mode="before")
    @classmethod
    def _apply_the_type(cls, values: Any) -> Any:
        if not isinstance(values, dict):
            return values
        if values.get("type") == "pinhole" and not values.get("lenses"):
            return {**values, "lenses": [{}]}
        if values.get("type") == "dual_fisheye" and isinstance(values.get("lenses"), list):
            lenses = [
                {"model": "fisheye", **lens} if isinstance(lens, dict) else lens
                for lens in values["lenses"]
            ]
            return {**values, "lenses": lenses}
        return values

    @field_validator("version")
    @classmethod
    def _check_version(cls, version: int) -> int:
        if version > FORMAT_VERSION:
            raise ValueError(f"format {version} is newer than this edapseg reads; upgrade it.")
        return version

    @model_validator(mode="after")
    def _check(self) -> "Camera":
        count = {"pinhole": 1, "dual_fisheye": 2, "rig": len(self.lenses) or 1}.get(self.type, 0)
        if len(self.lenses) != count:
            raise ValueError(f"type '{self.type}' takes {count} lenses, not {len(self.lenses)}.")
        if self.type == "dual_fisheye" and not self.described:
            raise ValueError("each lens needs 'fov' or a calibration ('size' and 'fx').")
        if len({(lens.yaw % 360, lens.pitch) for lens in self.lenses}) < count:
            raise ValueError("two lenses point the same way; give each its 'yaw'.")
        if (self.top, self.bottom) != (None, None):
            if self.type != "equirect":
                raise ValueError("'top' and 'bottom' belong to type 'equirect'.")
            if self.top is None or self.bottom is None or self.top <= self.bottom:
                raise ValueError("give both 'top' and 'bottom', with 'top' the greater.")
        if self.type == "rig" and self.body_mask:
            raise ValueError("a rig takes a 'body_mask' in each lens, not one for the whole.")
        if self.type != "rig" and any(lens.body_mask or lens.topic for lens in self.lenses):
            raise ValueError("only a rig's lenses take 'body_mask' and 'topic'.")
        return self

    @property
    def described(self) -> bool:
        """Whether every pixel's direction is known, so that ranges and bearings can be given."""
        return self.type != "auto" and all(lens.described for lens in self.lenses)

    @property
    def stitched(self) -> bool:
        """Whether outputs line up with a stitched panorama, and not with the frame."""
        return self.type in ("dual_fisheye", "rig")

    @property
    def body_masks(self) -> list[Path | None]:
        """One for each frame that the camera delivers."""
        return [lens.body_mask for lens in self.lenses] if self.type == "rig" else [self.body_mask]


def load_camera(name: str | Path, height: float | None = None) -> Camera:
    """The camera for a preset's name or a YAML file. `height` replaces the file's own."""
    path = locate(name, PRESETS, ".yaml", "camera")
    values = read_settings(path, PRESETS, "camera")
    camera = validate(Camera, values if height is None else {**values, "height": height}, name)

    def mask_beside_file(owner: Camera | Lens) -> dict[str, Any]:
        if owner.body_mask is None:
            return {}
        mask = path.parent / owner.body_mask.expanduser()
        if not mask.is_file():
            raise InputError(f"{path}: body_mask {mask} is missing; it is relative to this file.")
        return {"body_mask": mask}

    lenses = tuple(lens.model_copy(update=mask_beside_file(lens)) for lens in camera.lenses)
    return camera.model_copy(update={"lenses": lenses, **mask_beside_file(camera)})


def shows_two_lens_circles(rgb: np.ndarray) -> bool:
    """Whether `rgb` (H x W x 3 uint8) is a raw dual-fisheye frame: two lit discs on black."""
    height, width = rgb.shape[:2]
    if not 1.7 <= width / height <= 2.1:
        return False
    # A 16:9 frame has its discs either centred or against the top.
    for centre in {height / 2, min(height / 2, width / 4)}:
        if np.mean(_brightness(rgb, centre, _OUTSIDE) < 24) > 0.7:  # the rest may be flare
            # Lit rims, level with those dark corners, rule out black bars above and below.
            return bool(np.mean(_brightness(rgb, centre, _INSIDE) >= 24) > 0.4)
    return False


def _brightness(rgb: np.ndarray, centre_row: float, offsets: np.ndarray) -> np.ndarray:
    """The brightest channel at complex `offsets`, in radii, from the centre of both discs."""
    height, width = rgb.shape[:2]
    centres = np.array([[0.25], [0.75]]) * width + 1j * centre_row
    points = centres + offsets * min(width / 4, height / 2)
    return rgb[points.imag.astype(int), points.real.astype(int)].max(axis=-1)


_OUTSIDE = np.outer([1.15, 1.2, 1.25], np.exp(1j * np.radians([45, 135, 225, 315]))).ravel()
_INSIDE = np.outer([0.88j, -0.88j], np.exp(1j * np.radians([-16, -8, 0, 8, 16]))).ravel()
