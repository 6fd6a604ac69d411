"""Discover (section 2.2.1): k-means on the style statistics of unlabelled images."""

import csv
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import torch
from huggingface_hub import hf_hub_download
from pydantic import PositiveInt
from safetensors import safe_open
from sklearn.cluster import KMeans
from sklearn.metrics import silhouette_score
from torch import nn

from edapseg_core.errors import InputError
from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.geometry.views import resample
from edapseg_core.media.images import write_image
from edapseg_core.media.pipeline import prefetch, progress, stride_for
from edapseg_core.networks.encoders import needing_weights
from edapseg_core.networks.network import Normalise
from edapseg_core.settings import Settings
from edapseg_core.storage import atomic

ASSIGNMENT = "domains.csv"
_VGG = "timm/vgg16.tv_in1k"
THUMBNAIL = (160, 112)
_SHEET = (5, 8)  # rows and columns
_CANDIDATES = range(2, 7)
_SILHOUETTE_SAMPLE = 2000


class DiscoverSettings(Settings):
    domains: PositiveInt | None = 3  # K; null chooses it by silhouette
    vgg_weights: Path | None = None  # a folder, in place of Hugging Face


class Style:
    """An image's style: the mean and standard deviation of each channel of VGG-16's relu1_2."""

    def __init__(self, folder: Path | None = None) -> None:
        self._normalise = Normalise()
        self._layers = nn.Sequential(
            nn.Conv2d(3, 64, 3), nn.ReLU(), nn.Conv2d(64, 64, 3), nn.ReLU()
        )
        with needing_weights(_VGG, folder or True, "vgg_weights"):
            path = (
                folder / "model.safetensors"
                if folder
                else hf_hub_download(_VGG, "model.safetensors")
            )
            with safe_open(path, "pt") as weights:  # two layers, not half a gigabyte
                self._layers.load_state_dict(
                    {k: weights.get_tensor(f"features.{k}") for k in self._layers.state_dict()}
                )

    @torch.no_grad()
    def __call__(self, rgb: np.ndarray) -> np.ndarray:
        """128 float32 for an H x W x 3 uint8 image of any size."""
        image = self._normalise(torch.from_numpy(resample(rgb, THUMBNAIL))[None])
        features = self._layers(image)[0].flatten(1)
        mean = features.mean(dim=1)
        return torch.cat(
            [mean, (features.square().mean(dim=1) - mean.square()).clamp(min=0).sqrt()]
        ).numpy()


def measure_styles(images: Dataset, style: Style) -> np.ndarray:
    """N x 128 float32. Only a few images are in memory at a time."""
    styles = np.empty((len(images), 128), np.float32)
    indices = progress(range(len(images)), "Styles")
    for index, thumbnail in prefetch(lambda index: _thumbnail(images, index), indices):
        styles[index] = style(thumbnail.result())
    return styles


def cluster(styles: np.ndarray, domains: int | None, seed: int = 0) -> KMeans:
    """Every cluster has two images or more: the style loss needs a pair."""
    least = domains or _CANDIDATES[0]
    if (distinct := len(np.unique(styles, axis=0))) < 2 * least:
        raise InputError(
            f"{least} domains need at least {2 * least} different images, and there are "
            f"{distinct}; add images, or ask for fewer domains."
        )
    counts = [domains] if domains else [count for count in _CANDIDATES if 2 * count <= distinct]
    fits = [KMeans(count, n_init=10, random_state=seed).fit(styles) for count in counts]
    usable = [fit for fit in fits if np.bincount(fit.labels_, minlength=fit.n_clusters).min() > 1]
    if not usable:
        raise LoneImageError(int(np.bincount(fits[0].labels_)[fits[0].labels_].argmin()), least)
    if len(usable) == 1:
        return usable[0]
    sample = min(len(styles), _SILHOUETTE_SAMPLE)
    return max(
        usable,
        key=lambda fit: silhouette_score(
            styles, fit.labels_, sample_size=sample, random_state=seed
        ),
    )


class LoneImageError(InputError):
    def __init__(self, index: int, domains: int) -> None:
        super().__init__(
            f"is alone in one of {domains} domains; remove it, or ask for fewer domains."
        )
        self.index = index


def discover(images: Dataset, settings: DiscoverSettings, out: Path, seed: int = 0) -> np.ndarray:
    """Each image's domain (N int). Writes them to `out`, with a contact sheet of each domain."""
    styles = measure_styles(images, Style(settings.vgg_weights))
    try:
        assignment = cluster(styles, settings.domains, seed).labels_
    except LoneImageError as error:
        raise InputError(f"{images.samples[error.index].image} {error}") from None
    for domain in np.unique(assignment):
        write_image(
            out / f"domain_{domain}.jpg",
            _contact_sheet(images, np.flatnonzero(assignment == domain).tolist()),
        )
    with (
        atomic(out / ASSIGNMENT) as scratch,
        scratch.open("w", encoding="utf-8", newline="") as file,
    ):
        csv.writer(file).writerows(
            [("image", "domain"), *zip(_names(images), assignment, strict=True)]
        )
    return assignment


def read_assignment(folder: Path, images: Dataset) -> np.ndarray:
    with (folder / ASSIGNMENT).open(encoding="utf-8", newline="") as file:
        names, domains = zip(*list(csv.reader(file))[1:], strict=True)
    if list(names) != _names(images):
        raise InputError(
            f"The target's images have changed since {folder} was made; choose another --out."
        )
    return np.array(domains, int)


def _names(images: Dataset) -> list[str]:
    return [str(sample.image.relative_to(images.root)) for sample in images.samples]


def _thumbnail(images: Dataset, index: int) -> np.ndarray:
    return resample(images.picture(index, at_least=THUMBNAIL), THUMBNAIL)


def _contact_sheet(images: Dataset, members: Sequence[int]) -> np.ndarray:
    shown = members[:: stride_for(len(members), _SHEET[0] * _SHEET[1])]
    tiles = [_thumbnail(images, index) for index in shown]
    tiles += [0 * tiles[0]] * (-len(tiles) % _SHEET[1])
    return np.vstack([np.hstack(tiles[i : i + _SHEET[1]]) for i in range(0, len(tiles), _SHEET[1])])
