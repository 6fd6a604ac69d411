"""A whole segmentation network: encoder, head, attention and classifier."""

from pathlib import Path
from typing import Any, Literal

import torch
from pydantic import Field, PositiveInt, model_validator
from torch import Tensor, nn

from edapseg_core.networks.encoders import MOBILE, make_encoder
from edapseg_core.networks.euler_margin import AttentionSettings, EulerMarginAttention
from edapseg_core.networks.feature_bank import FeatureBank
from edapseg_core.networks.heads import HEADS, Detail
from edapseg_core.settings import Settings

_IMAGENET_MEAN, _IMAGENET_STD = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
PIXEL_SCALE = 64  # near that deviation, and exact in any precision


class NetworkSettings(Settings):
    encoder: str = MOBILE
    encoder_options: dict[str, Any] = Field(default_factory=dict)  # for `timm.create_model`
    pretrained: bool | Path = True
    frozen_encoder: bool = False
    head: Literal["light", "daformer", "deeplab_v2"] = "light"
    width: int | None = Field(default=None, gt=0)  # by default the head's own
    detail: PositiveInt | None = None  # channels of a last stage at 1/4 scale
    attention: AttentionSettings | None = None
    bank: PositiveInt | None = None  # stored features, whose distance joins the unknown score

    @property
    def head_width(self) -> int:
        return self.width or HEADS[self.head].default_width

    @property
    def feature_width(self) -> int:
        return self.detail or self.head_width

    @model_validator(mode="after")
    def _check(self) -> "NetworkSettings":
        if self.attention and self.feature_width % (2 * self.attention.heads):
            raise ValueError(
                f"{self.feature_width} channels do not split into pairs for each attention head."
            )
        if self.bank and not self.frozen_encoder:
            raise ValueError("a bank needs frozen_encoder=true, or its features would go stale.")
        return self


class Normalise(nn.Module):
    """B x H x W x 3 RGB pixels, 0 to 255, to the B x 3 x H x W image that encoders expect."""

    def __init__(self, centred: bool = True) -> None:
        super().__init__()
        self.centred = centred
        self.mean = nn.Buffer(torch.tensor(_IMAGENET_MEAN), persistent=False)
        self.std = nn.Buffer(torch.tensor(_IMAGENET_STD), persistent=False)

    def forward(self, pixels: Tensor) -> Tensor:
        if not self.centred:
            return (pixels.float() / PIXEL_SCALE).permute(0, 3, 1, 2)
        # By whole rows, which OpenVINO vectorises; three channels at a time cost it a millisecond.
        # The cast comes first, as TensorRT cannot reshape uint8.
        width = pixels.shape[2]
        rows = (pixels.float().flatten(2) - self.mean.repeat(width)) / self.std.repeat(width)
        return rows.reshape(pixels.shape).permute(0, 3, 1, 2)


class Network(nn.Module):
    """B x H x W x 3 RGB pixels, 0 to 255, to B x K x h x w logits at the head's scale."""

    def __init__(self, settings: NetworkSettings, classes: int) -> None:
        super().__init__()
        self.frozen_encoder, self.width = settings.frozen_encoder, settings.feature_width
        self.encoder = make_encoder(settings.encoder, settings.pretrained, settings.encoder_options)
        self.normalise = Normalise(self.encoder.centred)
        self.head = HEADS[settings.head](
            self.encoder.channels, self.encoder.strides, settings.head_width
        )
        self.detail = Detail(settings.head_width, settings.detail) if settings.detail else None
        self.attention = (
            EulerMarginAttention(self.width, settings.attention)
            if settings.attention
            else nn.Identity()
        )
        self.classifier = nn.Sequential(nn.Dropout2d(0.1), nn.Conv2d(self.width, classes, 1))
        self.bank = (
            FeatureBank(settings.bank, self.encoder.channels[-1], classes)
            if settings.bank
            else None
        )
        if self.frozen_encoder:
            self.encoder.requires_grad_(False).eval()

    def train(self, mode: bool = True) -> "Network":
        super().train(mode)
        self.encoder.train(mode and not self.frozen_encoder)
        return self

    def features(self, pixels: Tensor) -> Tensor:
        """B x `width` x h x w, from before the attention."""
        image = self.normalise(pixels)
        return self._fuse(image, self.encoder(image))

    def classify(self, features: Tensor) -> Tensor:
        return self.classifier(self.attention(features))

    def with_encoding(self, pixels: Tensor) -> tuple[Tensor, list[Tensor]]:
        """The head's logits, and the encoder's features from fine to coarse."""
        image = self.normalise(pixels)
        encoded = self.encoder(image)
        return self.classify(self._fuse(image, encoded)), encoded

    def forward(self, pixels: Tensor) -> Tensor:
        logits, encoded = self.with_encoding(pixels)
        return self.bank(logits, encoded[-1]) if self.bank and not self.training else logits

    def _fuse(self, image: Tensor, encoded: list[Tensor]) -> Tensor:
        fused = self.head(encoded)
        return self.detail(image, fused) if self.detail else fused
