"""A student's encoder also learns to predict a foundation model's features of each crop."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import Field, PositiveFloat
from torch import Tensor, nn

from edapseg_core.data.batches import Batch
from edapseg_core.methods.supervised import Supervised
from edapseg_core.networks.encoders import Pretrained, make_encoder
from edapseg_core.networks.heads import conv_block
from edapseg_core.networks.network import Normalise
from edapseg_core.settings import Settings

_HIDDEN = 384


class HintSettings(Settings):
    encoder: str = "dinov2_small"
    pretrained: Pretrained = True
    # To save time, it sees only a share of the crops, and those scaled down.
    share: float = Field(default=0.5, gt=0, le=1)
    scale: float = Field(default=0.5, gt=0, le=1)
    weight: PositiveFloat = 2


class Hinted(Supervised):
    """A label says little about a crop, and says nothing of why; 384 numbers a patch say more."""

    def __init__(self, *supervised: Any, settings: HintSettings) -> None:
        super().__init__(*supervised)
        self.settings, self.normalise = settings, Normalise()
        guide = make_encoder(settings.encoder, settings.pretrained, {})
        self._guide = [guide.requires_grad_(False).eval()]  # in a list, it stays out of checkpoints
        inputs = sum(self.network.encoder.channels[-2:])
        self.predictor = nn.Sequential(
            conv_block(inputs, _HIDDEN), nn.Conv2d(_HIDDEN, guide.channels[-1], 1)
        )

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits, encoded = self.network.with_encoding(batch["source"])
        seen = math.ceil(self.settings.share * len(logits))
        with torch.no_grad():
            image = self.normalise(batch["source"][:seen])
            small = F.interpolate(image, scale_factor=self.settings.scale, mode="bilinear")
            wanted = self._guide[0].to(self.device)(small)[-1].float()
            wanted -= wanted.mean(dim=(0, 2, 3), keepdim=True)
        levels = [F.adaptive_avg_pool2d(level[:seen], wanted.shape[2:]) for level in encoded[-2:]]
        likeness = F.cosine_similarity(self.predictor(torch.cat(levels, dim=1)).float(), wanted)
        return {
            **self.source_losses(logits, self.thin(batch["labels"])),
            "hints": self.settings.weight * (1 - likeness.mean()),
        }
