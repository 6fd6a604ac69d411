"""A whole segmentation network: encoder, head, attention and classifier."""

from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import Field, model_validator
from torch import Tensor, nn

from edapseg_core.networks.encoders import MOBILE, make_encoder
from edapseg_core.networks.euler_margin import AttentionSettings, EulerMarginAttention
from edapseg_core.networks.heads import HEADS
from edapseg_core.settings import Settings

_IMAGENET_MEAN, _IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)


class NetworkSettings(Settings):
    encoder: str = MOBILE
    encoder_options: dict[str, Any] = Field(default_factory=dict)  # for `timm.create_model`
    pretrained: bool | Path = True
    frozen_encoder: bool = False
    head: Literal["light", "daformer", "deeplab_v2"] = "light"
    width: int | None = Field(default=None, gt=0)  # by default the head's own
    attention: AttentionSettings | None = None

    @property
    def head_width(self) -> int:
        return self.width or HEADS[self.head].default_width

    @model_validator(mode="after")
    def _check(self) -> "NetworkSettings":
        if self.attention and self.head_width % (2 * self.attention.heads):
            raise ValueError(
                f"{self.head_width} channels do not split into pairs for each attention head."
            )
        return self


class Normalise(nn.Module):
    """B x H x W x 3 RGB pixels, 0 to 255, to the B x 3 x H x W image that encoders expect."""

    def __init__(self) -> None:
        super().__init__()
        self.mean = nn.Buffer(torch.tensor(_IMAGENET_MEAN), persistent=False)
        self.std = nn.Buffer(torch.tensor(_IMAGENET_STD), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        # By whole rows, which OpenVINO vectorises; three channels at a time cost it a millisecond.
        # The cast comes first, as TensorRT cannot reshape uint8.
        width = pixels.shape[2]
        rows = (pixels.float().flatten(2) - self.mean.repeat(width)) / self.std.repeat(width)
        return rows.reshape(pixels.shape).permute(0, 3, 1, 2)


class Network(nn.Module):
    """B x H x W x 3 RGB pixels, 0 to 255, to B x K x h x w logits at the head's scale."""

    def __init__(self, settings: NetworkSettings, classes: int) -> None:
        super().__init__()
        self.frozen_encoder, self.width = settings.frozen_encoder, settings.head_width
        self.normalise = Normalise()
        self.encoder = make_encoder(settings.encoder, settings.pretrained, settings.encoder_options)
        self.head = HEADS[settings.head](self.encoder.channels, self.encoder.strides, self.width)
        self.attention = (
            EulerMarginAttention(self.width, settings.attention)
            if settings.attention
            else nn.Identity()
        )
        self.classifier = nn.Sequential(nn.Dropout2d(0.1), nn.Conv2d(self.width, classes, 1))
        if self.frozen_encoder:
            self.encoder.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "Network":
        super().train(mode)
        self.encoder.train(mode and not self.frozen_encoder)
        return self

    def features(self, pixels: Tensor) -> Tensor:
        """B x `width` x h x w, from before the attention."""
        return self.head(self.encoder(self.normalise(pixels)))

    def classify(self, features: Tensor) -> Tensor:
        return self.classifier(self.attention(features))

    def forward(self, pixels: Tensor) -> Tensor:
        return self.classify(self.features(pixels))
