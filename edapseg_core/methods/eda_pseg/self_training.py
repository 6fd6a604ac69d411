"""Self-training: the teacher, its pseudo-labels, and ClassMix. Maps are B x S x S."""

import copy

import torch
from pydantic import Field
from torch import Tensor, nn
from torchvision.transforms import v2

from edapseg_core.labels import UNOBSERVED
from edapseg_core.networks.network import Network
from edapseg_core.settings import Settings


class SelfTrainingSettings(Settings):
    momentum: float = Field(default=0.999, ge=0, le=1)
    unknown_threshold: float = Field(default=0.5, ge=0, le=1)
    quality_threshold: float = Field(default=0.968, ge=0, le=1)


class Teacher(nn.Module):
    """A moving average of the student. Dropout is off; batch norm uses the batch's statistics."""

    def __init__(self, student: Network, momentum: float) -> None:
        super().__init__()
        self.network, self.momentum = copy.deepcopy(student).requires_grad_(False), momentum
        self.train()

    def train(self, mode: bool = True) -> "Teacher":
        self.network.eval()
        for module in self.network.modules():
            if isinstance(module, nn.BatchNorm2d):
                module.train()
        return self

    @torch.no_grad()
    def follow(self, student: Network, step: int) -> None:
        momentum = min(1 - 1 / (step + 1), self.momentum)
        torch._foreach_lerp_(
            list(self.network.parameters()), list(student.parameters()), 1 - momentum
        )


def pseudo_labels(
    logits: Tensor, filled: Tensor, settings: SelfTrainingSettings
) -> tuple[Tensor, Tensor]:
    """From B x K x S x S `logits`: uint8 labels, 255 where not `filled`, and their one weight."""
    confidence, labels = logits.permute(0, 2, 3, 1).softmax(dim=-1).max(dim=-1)
    labels = torch.where(confidence <= settings.unknown_threshold, logits.shape[1] - 1, labels)
    quality = ((confidence >= settings.quality_threshold) & filled).sum() / filled.sum().clamp(
        min=1
    )
    return torch.where(filled, labels, UNOBSERVED).byte(), quality


def vote(labels: Tensor, segments: Tensor, classes: int) -> Tensor:
    """Each segment (int64 ids; 0 = none) takes the majority of its uint8 `labels`; 255 stays."""
    voting = (segments > 0) & (labels != UNOBSERVED)
    count = int(segments.max()) + 1
    segments = segments + count * torch.arange(len(labels), device=labels.device)[:, None, None]
    ballots = torch.bincount(
        (segments * classes + labels)[voting], minlength=len(labels) * count * classes
    )
    return torch.where(voting, ballots.view(-1, classes).argmax(dim=1)[segments].byte(), labels)


def class_mix_mask(labels: Tensor) -> Tensor:
    """Bool: for each crop, the pixels of half of the ids in the whole batch, 255 among them."""
    present = labels.flatten().bincount().nonzero()[:, 0]
    drawn = torch.rand(len(labels), len(present), device=labels.device).argsort()[
        :, : (len(present) + 1) // 2
    ]
    chosen = torch.zeros(len(labels), 256, dtype=torch.bool, device=labels.device).scatter_(
        1, present[drawn], True
    )
    return chosen.gather(1, labels.flatten(1).long()).view_as(labels)


def strong_augmentation(pixels: Tensor) -> Tensor:
    """Colour jitter and blur for B x S x S x 3 uint8 pixels."""
    jitter = v2.RandomApply([v2.ColorJitter(0.2, 0.2, 0.2, 0.2)], p=0.8)
    blur = v2.RandomApply([v2.GaussianBlur(7, (0.15, 1.15))], p=0.5)
    with torch.autocast(pixels.device.type, enabled=False):
        crops = [blur(jitter(crop)) for crop in pixels.permute(0, 3, 1, 2).contiguous()]
    return torch.stack([crop.permute(1, 2, 0) for crop in crops])
