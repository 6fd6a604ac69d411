"""Filling a feature bank. The encoder is frozen, so this happens once, before the first step."""

from dataclasses import replace
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from lightning import Callback, Trainer
from sklearn.cluster import KMeans

from edapseg_core.data.distortions import distort
from edapseg_core.labels import membership
from edapseg_core.media.pipeline import progress
from edapseg_core.training.recipe import Recipe
from edapseg_core.training.typical_views import typical_views

_VIEWS = (100, 250)  # from the source and the target
_SHARE_OF_PATCHES = 0.25
_SURFACES = ("sky", "vegetation", "terrain")


class FillBank(Callback):
    """Whole views, not crops, whose features differ. The target is unlabelled and holds odd
    objects too, but k-means spends few entries on what is rare."""

    def __init__(self, recipe: Recipe) -> None:
        self.recipe = recipe

    @torch.no_grad()
    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        network, data, names = module.network, self.recipe.data, module.class_names
        if network.bank is None or network.bank.entries.any():
            return
        random, patches = np.random.default_rng(self.recipe.seed), []
        band = self.recipe.export.band()
        band = replace(band, margin=0, zoom=(1 + band.zoom) / 2)
        for view in progress(typical_views(data, names, band, *_VIEWS), "Filling the bank"):
            pixels = torch.from_numpy(distort(view, random) if random.random() < 0.35 else view)
            with trainer.precision_plugin.forward_context():
                features = network.encoder(network.normalise(pixels[None].to(module.device)))[-1]
            rows = F.normalize(features[0].float().flatten(1).T).cpu().numpy()
            patches.append(rows[random.random(len(rows)) < _SHARE_OF_PATCHES])

        entries, points = network.bank.entries, np.concatenate(patches)
        count = min(len(entries), len(points))
        clusters = KMeans(count, init="random", max_iter=8, n_init=1, random_state=self.recipe.seed)
        entries[:count] = F.normalize(torch.from_numpy(clusters.fit(points).cluster_centers_))
        surfaces = membership(names, (*_SURFACES, *data.ground))[: len(names) - 1]
        network.bank.solid.copy_(torch.from_numpy(~surfaces))
