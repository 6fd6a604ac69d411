"""Segment Anything's automatic masks for target crops, cached on disk as they are needed.

The masks depend on the image alone. They are made for fixed crop-sized tiles, because a whole
panorama would reach SAM too coarse for poles and people.
"""

import hashlib
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Literal

import cv2
import numpy as np
import torch
from huggingface_hub import hf_hub_download

from edapseg_core.data.crops import Window
from edapseg_core.errors import explained
from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.geometry.views import resample
from edapseg_core.media.images import write_image
from edapseg_core.storage import cache_folder

SamKind = Literal["mobile_sam", "sam"]
MaskGenerator = Callable[[np.ndarray], Sequence[np.ndarray]]  # H x W x 3 uint8 to H x W bool masks


class SamSegments:
    def __init__(self, dataset: Dataset, kind: SamKind, weights: Path | None, grid: int) -> None:
        """Loads the model at once, so that missing weights stop a run before its first step."""
        self.dataset, self._key = dataset, f"{kind} {weights} {grid} {dataset.settings.layout}"
        load = {"mobile_sam": _mobile_sam, "sam": _sam}[kind]
        with explained(
            f"Cannot load {kind}",
            "See docs/training.md for its package and sam_weights, or set sam=sam or sam=none.",
        ):
            self.model, self._generate = load(weights, grid)

    def __call__(self, window: Window) -> np.ndarray:
        """S x S int64: the segment of each pixel of the crop, 0 where no mask covers it."""
        side, (width, height) = window.side, window.size
        content = self.dataset.samples[window.index].image.read_bytes()
        image_key = hashlib.sha256(
            f"{self._key} {window.size} {side}".encode() + content
        ).hexdigest()
        segments, used = np.zeros((height, width), np.int64), 0
        for top in _tile_starts(window.top, side, height):
            for left in _tile_starts(window.left, side, width):
                tile = self._tile(
                    Window(window.index, window.size, left, top, side, False), image_key
                )
                segments[top : top + side, left : left + side] = np.where(tile, tile + used, 0)
                used += int(tile.max())
        return window.cut(segments)

    def _tile(self, tile: Window, image_key: str) -> np.ndarray:
        path = cache_folder("sam") / image_key[:2] / f"{image_key}-{tile.left}-{tile.top}.png"
        if not path.is_file():
            rgb = tile.cut(resample(self.dataset.load(tile.index)[0], tile.size))
            # With the cache cold or warm, training must draw the same random numbers.
            with (
                torch.random.fork_rng(devices=[]),
                torch.autocast(self._device_type(), enabled=False),
            ):
                write_image(path, flatten_masks(self._generate(rgb), rgb.shape[:2]))
        return np.asarray(cv2.imread(str(path), cv2.IMREAD_UNCHANGED), np.int64)

    def _device_type(self) -> str:
        return next(self.model.parameters()).device.type


def flatten_masks(masks: Sequence[np.ndarray], shape: tuple[int, ...]) -> np.ndarray:
    """H x W uint16 ids from 1. Where masks overlap the smaller wins: a part lies on its whole."""
    segments = np.zeros(shape, np.uint16)
    for number, mask in enumerate(sorted(masks, key=lambda mask: -mask.sum()), start=1):
        segments[mask] = number
    return segments


def _tile_starts(start: int, side: int, length: int) -> list[int]:
    """The tiles that [start, start + side) touches. The last one lies flush with the edge."""
    return sorted({min(edge // side * side, length - side) for edge in (start, start + side - 1)})


def _mobile_sam(weights: Path | None, grid: int) -> tuple[torch.nn.Module, MaskGenerator]:
    from mobile_sam import SamAutomaticMaskGenerator, sam_model_registry

    model = sam_model_registry["vit_t"]().eval()
    path = weights or hf_hub_download("dhkim2810/MobileSAM", "mobile_sam.pt")
    model.load_state_dict(torch.load(path, "cpu", weights_only=True))
    generator = SamAutomaticMaskGenerator(model, points_per_side=grid)
    return model, lambda rgb: [mask["segmentation"] for mask in generator.generate(rgb)]


def _sam(weights: Path | None, grid: int) -> tuple[torch.nn.Module, MaskGenerator]:
    from PIL import Image
    from transformers import pipeline

    generator = pipeline("mask-generation", str(weights or "facebook/sam-vit-base"), device="cpu")

    def generate(rgb: np.ndarray) -> Sequence[np.ndarray]:
        generator.device = generator.model.device  # training moves the model
        masks = generator(Image.fromarray(rgb), points_per_crop=grid, points_per_batch=64)["masks"]
        return [np.asarray(torch.as_tensor(mask).cpu(), bool) for mask in masks]

    return generator.model, generate
