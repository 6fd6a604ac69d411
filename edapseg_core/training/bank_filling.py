"""Filling a feature bank. The encoder is frozen, so this happens once, before the first step."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from lightning import Callback, Trainer
from sklearn.cluster import KMeans

from edapseg_core.data.distortions import distort
from edapseg_core.media.pipeline import progress
from edapseg_core.media.street import Street
from edapseg_core.training.recipe import Recipe
from edapseg_core.training.typical_views import typical_views

_VIEWS = (100, 250)  # from the source and the target
_SHARE_OF_PATCHES = 0.25
_RENDERED_VIEWS, _RENDERED_SHARE = 10, 1 / 13  # of the entries
_SURFACES = ("sky", "vegetation", "terrain")


class FillBank(Callback):
    """Whole views, not crops, whose features differ. The target is unlabelled and holds odd
    objects too, but k-means spends few entries on what is rare."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    @torch.no_grad()
    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        bank, data, names = module.network.bank, self.recipe.data, module.class_names
        if bank is None or bank.entries.any():
            return
        band = self.recipe.export.band()
        band = replace(band, margin=0, zoom=(1 + band.zoom) / 2)
        real = len(bank.entries) - round(
            _RENDERED_SHARE * len(bank.entries) * bool(self.recipe.streets)
        )
        self.fill(bank.entries[:real], typical_views(data, names, band, *_VIEWS), trainer)
        if streets := self.recipe.streets:
            self.fill(
                bank.entries[real:], empty_streets(min(streets.count, _RENDERED_VIEWS)), trainer
            )
        bank.solid.copy_(torch.from_numpy(~np.isin(names[:-1], (*_SURFACES, *data.ground))))

    def fill(self, entries: torch.Tensor, views: Iterable[np.ndarray], trainer: Any) -> None:
        """`entries` (N x C) become the centres of the patches of `views` (H x W x 3 uint8 each)."""
        network, patches = trainer.lightning_module.network, []
        random = np.random.default_rng(self.recipe.seed)
        for view in progress(views, "Filling the bank"):
            pixels = torch.from_numpy(distort(view, random) if random.random() < 0.35 else view)
            with trainer.precision_plugin.forward_context():
                features = network.encoder(network.normalise(pixels[None].to(entries.device)))[-1]
            rows = F.normalize(features[0].float().flatten(1).T).cpu().numpy()
            patches.append(rows[random.random(len(rows)) < _SHARE_OF_PATCHES])
        points = np.concatenate(patches)
        count = min(len(entries), len(points))
        clusters = KMeans(count, init="random", max_iter=8, n_init=1, random_state=self.recipe.seed)
        entries[:count] = F.normalize(torch.from_numpy(clusters.fit(points).cluster_centers_))


def empty_streets(count: int) -> Iterable[np.ndarray]:
    """Bands of rendered streets without their obstacles, which must stay strange."""
    for seed in range(1, count + 1):
        scene = Street(seed, obstacles=0)
        yield scene.render(2048, y=seed % 5 - 2, height=0.6 + seed % 4 * 0.4).rgb[348:796]
