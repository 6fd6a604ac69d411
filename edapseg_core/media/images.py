"""Image files, in and out."""

import io
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

import cv2
import numpy as np
from PIL import Image, ImageOps, UnidentifiedImageError

from edapseg_core.errors import InputError
from edapseg_core.geometry.views import Size
from edapseg_core.runtime.segmenter import MAX_PIXELS, check_frame_size
from edapseg_core.storage import write_atomically

IMAGE_SUFFIXES = {".bmp", ".jfif", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
_HUGE, _STRIP = 10**7, 32  # pixels; rows

Image.MAX_IMAGE_PIXELS = max(Image.MAX_IMAGE_PIXELS or 0, MAX_PIXELS)


def list_files(folder: Path, suffixes: set[str] = IMAGE_SUFFIXES) -> list[Path]:
    """At any depth, sorted, without hidden files and folders."""
    return sorted(
        path
        for path in folder.rglob("*")
        if path.suffix.lower() in suffixes
        and not any(part.startswith(".") for part in path.relative_to(folder).parts)
        and not path.is_dir()
    )


def decode_image(
    content: bytes | memoryview, origin: object, at_least: Size | None = None
) -> np.ndarray:
    """H x W x 3 uint8 RGB, upright by its EXIF tag, whatever the file's depth and channels."""
    image = _decode(content, origin, at_least)
    if image.format != "TIFF" and image.getexif():  # Pillow turns a TIFF as it loads
        image = ImageOps.exif_transpose(image)
    if image.mode == "F":
        raise InputError(
            f"{origin} holds floating-point values of unknown range; save 8 or 16 bits."
        )
    if image.mode.startswith("I"):  # 16-bit grey, which `convert` would clip
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    return _pixels(image if image.mode == "RGB" else image.convert("RGB"))


def read_image(path: Path, at_least: Size | None = None) -> np.ndarray:
    """With `at_least`, a JPEG is decoded at the smallest fraction of its size that covers it."""
    return decode_image(path.read_bytes(), path, at_least)


def stored_size(path: Path) -> Size:
    """From the header alone, and before any EXIF turn."""
    with path.open("rb") as file, _opened(file, path) as image:
        return image.size


def read_label(path: Path) -> np.ndarray:
    """H x W uint8 ids. A palette PNG gives its indices, not its colours."""
    image = _decode(path.read_bytes(), path)
    ids = np.asarray(image)
    if ids.ndim != 2:
        raise InputError(f"{path} is {image.mode}; save a mask as one channel of class ids.")
    if ids.dtype.itemsize > 1 and not 0 <= ids.min() <= ids.max() <= 255:
        raise InputError(f"{path} holds ids outside 0 to 255.")
    return ids.astype(np.uint8)


def encode_image(image: np.ndarray, suffix: str) -> bytes:
    """`image` is H x W x 3 uint8 RGB, or an H x W mask."""
    stored = cv2.cvtColor(image, cv2.COLOR_RGB2BGR) if image.ndim == 3 else image
    return cv2.imencode(suffix, stored)[1].tobytes()


def write_image(path: Path, image: np.ndarray) -> None:
    write_atomically(path, encode_image(image, path.suffix))


def _decode(
    content: bytes | memoryview, origin: object, at_least: Size | None = None
) -> Image.Image:
    """Pillow, as OpenCV 4 accepts a JPEG that is cut short."""
    with _opened(io.BytesIO(content), origin) as image:
        image.draft(None, at_least)
        image.load()
    return image


def _pixels(image: Image.Image) -> np.ndarray:
    """`np.asarray` makes two copies. For a huge image, finding their memory is the slow part."""
    width, height = image.size
    if width * height < _HUGE:
        return np.asarray(image)
    pixels = np.empty((height, width, 3), np.uint8)
    for top in range(0, height, _STRIP):
        strip = image.crop((0, top, width, min(top + _STRIP, height)))
        pixels[top : top + _STRIP] = np.asarray(strip)
    return pixels


@contextmanager
def _opened(file: BinaryIO, origin: object) -> Iterator[Image.Image]:
    """With its header read and its size checked, and nothing decoded."""
    try:
        image = Image.open(file, formats=("JPEG", "PNG", "WEBP", "TIFF", "BMP"))
        check_frame_size(*image.size)
        yield image
    except UnidentifiedImageError:
        raise InputError(f"{origin} is not a JPEG, PNG, WebP, TIFF or BMP image.") from None
    except (InputError, Image.DecompressionBombError) as error:
        raise InputError(f"{origin}: {error}") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise InputError(f"{origin} is damaged or cut short ({error}).") from None
