"""A student also learns from what a larger network makes of each crop, as it is drawn."""

import math
from typing import Any

import torch
import torch.nn.functional as F
from pydantic import Field, NonNegativeFloat
from torch import Tensor, nn

from edapseg_core.data.batches import Batch
from edapseg_core.labels import UNKNOWN
from edapseg_core.methods.supervised import Supervised
from edapseg_core.networks.encoders import Pretrained
from edapseg_core.networks.heads import conv_block, resize
from edapseg_core.networks.network import Network
from edapseg_core.settings import Settings

_HIDDEN = 384
_TEMPERATURE = 2


class HintSettings(Settings):
    teacher: str | None = None  # a run, checkpoint or model
    encoder: str = "dinov2_small"  # without a teacher, this gives features, and no answers
    pretrained: Pretrained = True  # that encoder, or one that the teacher's file leaves out
    share: float = Field(default=0.5, gt=0, le=1)  # of the crops, to save time
    features: NonNegativeFloat = 2  # the weight of a loss on its encoder's features
    answers: NonNegativeFloat = 1  # the weight of a loss on its probabilities


class Hinted(Supervised):
    """A label says little about a crop, and says nothing of why. A teacher's features say more,
    and its probabilities say what else each thing looks like."""

    def __init__(self, *supervised: Any, settings: HintSettings, teacher: Network) -> None:
        super().__init__(*supervised)
        self.settings = settings
        self._teacher = [teacher.requires_grad_(False).eval()]  # in a list, out of checkpoints
        if settings.features:
            inputs = sum(self.network.encoder.channels[-2:])
            self.predictor = nn.Sequential(
                conv_block(inputs, _HIDDEN), nn.Conv2d(_HIDDEN, teacher.encoder.channels[-1], 1)
            )

    def on_train_start(self) -> None:
        self._teacher[0].to(self.device).to(memory_format=torch.channels_last)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        settings, teacher = self.settings, self._teacher[0]
        logits, encoded = self.network.with_encoding(batch["source"])
        seen = math.ceil(settings.share * len(logits))
        pixels = batch["source"][:seen]
        if not settings.teacher:  # features alone need no detail, and this is four times cheaper
            pixels = F.avg_pool2d(pixels.float().movedim(3, 1), 2).movedim(1, 3)
        with torch.no_grad():
            answers, (*_, features) = teacher.with_encoding(pixels)
        labels = self.thin(batch["labels"])
        losses = self.source_losses(logits, labels)
        if settings.teacher and settings.answers:
            # What is labelled unknown, or not at all, the teacher may take for a car or a wall.
            known = labels[:seen] < len(self.class_names) - (UNKNOWN in self.class_names)
            own, wanted = (resize(each.float(), known.shape) for each in (logits[:seen], answers))
            losses["answers"] = settings.answers * (divergence(own, wanted) * known).mean()
        if settings.features:
            levels = [level[:seen] for level in encoded[-2:]]
            losses["hints"] = settings.features * self._unlikeness(levels, features.float())
        return losses

    def _unlikeness(self, levels: list[Tensor], wanted: Tensor) -> Tensor:
        stacked = torch.cat([resize(level, wanted.shape) for level in levels], dim=1)
        centred = wanted - wanted.mean(dim=(0, 2, 3), keepdim=True)
        return 1 - F.cosine_similarity(self.predictor(stacked).float(), centred).mean()


def divergence(logits: Tensor, answers: Tensor) -> Tensor:
    """Hinton's distillation loss, B x H x W, from B x K x H x W `logits` and a teacher's."""
    own, wanted = ((each / _TEMPERATURE).log_softmax(dim=1) for each in (logits, answers))
    return _TEMPERATURE**2 * (wanted.exp() * (wanted - own)).sum(dim=1)
