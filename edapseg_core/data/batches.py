"""Batches that depend only on the seed, the step and the process, so that a run resumes exactly."""

from collections.abc import Sequence
from typing import TypedDict

import numpy as np
import torch
from pydantic import Field, PositiveInt
from torch import Tensor
from typing_extensions import NotRequired

from edapseg_core.data.crops import CropSampler, CropSettings, Window, fit
from edapseg_core.data.distortions import distort
from edapseg_core.data.ground import paint_markings, resurface
from edapseg_core.data.mixing import paste_bodywork, transplant
from edapseg_core.data.outliers import forgive_faint, paste_outliers, paste_trimmings
from edapseg_core.evaluation.dataset import Dataset, DatasetSettings
from edapseg_core.geometry.views import resample
from edapseg_core.labels import GROUND, UNKNOWN, UNOBSERVED, membership
from edapseg_core.settings import Settings

_TRIES = 3
_VISIBLE = 5e-4  # of an image's labelled pixels


class DataSettings(Settings):
    classes: str | tuple[str, ...]  # a table of `labels.py`, a file with a name a line, or names
    ground: tuple[str, ...] = GROUND
    source: DatasetSettings
    target: DatasetSettings | None = None
    scored: DatasetSettings | None = None
    batch: PositiveInt = 2  # crops from each domain, for each process
    crop: CropSettings = CropSettings()
    least_ground: float = Field(default=0, ge=0, le=1)  # a crop with less is drawn again
    distort: bool = False
    outliers: float = Field(default=0, ge=0, le=1)  # the share of crops that get pasted objects
    markings: float = Field(default=0, ge=0, le=1)  # the share that gets paint or covers
    paving: float = Field(default=0, ge=0, le=1)  # the share whose ground gets another surface
    transplants: float = Field(default=0, ge=0, le=1)  # the share that gets another's object
    movable: tuple[str, ...] = ("pole", "sign", "fence", "car", "person", "cyclist", UNKNOWN)
    bodywork: float = Field(default=0, ge=0, le=1)  # the share that gets a bonnet, as a car
    workers: int | None = Field(default=None, ge=0)


class Batch(TypedDict):
    source: Tensor  # B x S x S x 3 uint8 RGB
    labels: Tensor  # B x S x S uint8; 255 = ignore
    target: NotRequired[Tensor]  # as `source`
    filled: NotRequired[Tensor]  # B x S x S bool: where the target crops show anything
    windows: NotRequired[list[Window]]  # of the target crops
    domains: NotRequired[Tensor]  # B int64: the latent domain of each target crop
    exemplars: NotRequired[Tensor]  # as `target`: a second crop from each one's domain


class TrainingBatches(torch.utils.data.Dataset[Batch]):
    """Indexed by (step, rank). `sources` pairs labelled datasets with their shares of crops."""

    def __init__(
        self,
        settings: DataSettings,
        sources: Sequence[tuple[Dataset, float]],
        target: Dataset | None,
        seed: int,
        assignment: np.ndarray | None = None,
        exemplars: bool = False,
    ) -> None:
        """With `assignment` (N int, each target image's latent domain), the domains take turns."""
        self.settings, self.seed, self.exemplars = settings, seed, exemplars
        if assignment is None:
            assignment = np.zeros(len(target or ()), int)
        self.domains = [np.flatnonzero(assignment == domain) for domain in np.unique(assignment)]
        self.class_names = sources[0][0].class_names
        self._ground = membership(self.class_names, settings.ground)
        self.sources = [CropSampler(dataset, settings.crop) for dataset, _ in sources]
        self.shares = np.array([share for _, share in sources]) / sum(share for _, share in sources)
        self.target = None if target is None else CropSampler(target, settings.crop)

    def class_frequencies(self) -> np.ndarray:
        """K float64: each class's share of the labelled pixels, over the mixture of sources."""
        return self.shares @ [
            source.counts.sum(axis=0) / source.counts.sum() for source in self.sources
        ]

    def class_presence(self) -> np.ndarray:
        """K float64: the share of the images that show each class. Pasted objects are in all."""
        presence = self.shares @ [
            (source.counts > _VISIBLE * source.counts.sum(axis=1, keepdims=True)).mean(axis=0)
            for source in self.sources
        ]
        if self.settings.outliers:
            presence[self.class_names.index(UNKNOWN)] = 1
        return presence

    def __getitem__(self, key: tuple[int, int]) -> Batch:
        random, settings = np.random.default_rng([self.seed, *key]), self.settings
        choices = random.choice(len(self.sources), settings.batch, p=self.shares)
        images, labels = zip(*(self._draw(i, random) for i in choices), strict=True)
        self._add_objects(images, labels, random)
        if settings.distort:
            images = tuple(distort(image, random) for image in images)
        if settings.outliers:
            for image, ids in zip(images, labels, strict=True):
                forgive_faint(image, ids, self.class_names.index(UNKNOWN))
        batch = Batch(source=_stack(images), labels=_stack(labels))
        if self.target is not None:
            domains = (np.arange(settings.batch) + key[0] * settings.batch + key[1]) % len(
                self.domains
            )
            crops = [self.target.draw(random, self.domains[domain]) for domain in domains]
            images, labels, windows = zip(*crops, strict=True)
            batch["target"], batch["filled"] = _stack(images), _stack(labels) != UNOBSERVED
            batch["windows"], batch["domains"] = list(windows), torch.from_numpy(domains)
            if self.exemplars:
                batch["exemplars"] = _stack(
                    [self.target.draw(random, self.domains[j])[0] for j in domains]
                )
        return batch

    def _draw(self, source: int, random: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
        """A crop and its ids. Those around rare classes often have no ground to paste on."""
        for _ in range(_TRIES):
            rgb, ids, _window = self.sources[source].draw(random)
            if self._ground.take(ids[::8, ::8]).mean() >= self.settings.least_ground:
                break
        return rgb, ids

    def _add_objects(
        self,
        images: Sequence[np.ndarray],
        labels: Sequence[np.ndarray],
        random: np.random.Generator,
    ) -> None:
        settings, names = self.settings, self.class_names
        ground, movable = self._ground, membership(names, settings.movable)
        donors = [(rgb.copy(), ids.copy()) for rgb, ids in zip(images, labels, strict=True)]
        for index, (rgb, ids) in enumerate(zip(images, labels, strict=True)):
            on_ground, donor = ground.take(ids), donors[index - 1]
            if random.random() < settings.paving:
                resurface(rgb, on_ground, random)
            if random.random() < settings.markings:
                paint_markings(rgb, on_ground, random)
            if random.random() < settings.transplants:
                toppled = names.index(UNKNOWN) if random.random() < settings.outliers else None
                transplant(rgb, ids, donor, movable, on_ground, random, toppled)
            if random.random() < settings.outliers:
                paste_trimmings(rgb, movable.take(ids), donor[0], random)
                paste_outliers(rgb, ids, donor[0], ground, names.index(UNKNOWN), random)
            if random.random() < settings.bodywork and "car" in names:
                paste_bodywork(rgb, ids, names.index("car"), random)


class ScoredImages(torch.utils.data.Dataset[tuple[Tensor, Tensor, int]]):
    """Whole images (1 x h x w x 3 uint8) at the protocol's size, full-size labels, and indices."""

    def __init__(self, dataset: Dataset) -> None:
        self.dataset = dataset

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor, int]:
        rgb, ids = self.dataset.load(index)
        size = fit(ids.shape, self.dataset.settings.size or self.dataset.layout.scored_size)
        return _stack([resample(rgb, size)]), torch.from_numpy(ids), index


def _stack(arrays: Sequence[np.ndarray]) -> Tensor:
    return torch.from_numpy(np.stack(arrays))
