"""Encoders, from a normalised B x 3 x H x W image to B x C x h x w features, fine to coarse."""

from collections.abc import Iterator
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Any

import timm
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edapseg_core.errors import InputError, explained, suggest

Pretrained = bool | Path  # from Hugging Face, not at all, or from a folder

MOBILE, _MOBILE_LITE, _VGG = "mobile", "mobile_lite", "vgg16_dilated"
_MOBILE_SOURCE = "mobilenetv4_conv_small.e2400_r224_in1k"
_MIT_DEPTHS = {
    "mit_b0": (2, 2, 2, 2),
    "mit_b1": (2, 2, 2, 2),
    "mit_b2": (3, 4, 6, 3),
    "mit_b3": (3, 4, 18, 3),
    "mit_b4": (3, 8, 27, 3),
    "mit_b5": (3, 6, 40, 3),
}
_DINOV2_SIZES = {"dinov2_small": (384, 12), "dinov2_base": (768, 12), "dinov2_large": (1024, 24)}
_LEARNT_SIDE, _NARROWEST_TILE = 37, 24  # in DINOv2's patches


class Encoder(nn.Module):
    channels: list[int]
    strides: list[int]
    centred = True  # whether it expects ImageNet's mean to be taken off
    repository: str | None = None  # on Hugging Face, if its tensors are used as they are stored


class Mobile(Encoder):
    """MobileNetV4-conv-small without its widest layer and four residual blocks, for speed."""

    def __init__(self, pretrained: Pretrained) -> None:
        super().__init__()
        full = _from_timm(_MOBILE_SOURCE, pretrained)
        first, second, third, fourth = full.blocks[:4]
        self.stem = nn.Sequential(full.conv_stem, full.bn1)
        self.stages = nn.ModuleList(
            [first, second, nn.Sequential(*third[:3], third[5]), fourth[:4]]
        )
        self.channels, self.strides = [32, 64, 96, 128], [4, 8, 16, 32]

    def forward(self, image: Tensor) -> list[Tensor]:
        features = [self.stem(image)]
        for stage in self.stages:
            features.append(stage(features[-1]))
        return features[1:]


class MobileLite(Mobile):
    """With only the stronger filters of its widest layers. As it needs no mean taken off, an INT8
    graph feeds it the camera's bytes. Together these save a third of the time."""

    centred = False

    def __init__(self, pretrained: Pretrained) -> None:
        super().__init__(pretrained)
        stages: Any = self.stages
        _narrow(self.stem, stages[0][0].conv, 16)
        _narrow(stages[1][0], stages[1][1].conv, 64)
        blocks = [*stages[2], *stages[3]]
        for block, width in zip(blocks, (128, 160, 160, 256, 384, 320, 320, 256), strict=True):
            _narrow(nn.Sequential(block.pw_exp, block.dw_mid), block.pw_proj.conv, width)


@torch.no_grad()
def _narrow(producer: nn.Module, consumer: nn.Conv2d, width: int) -> None:
    """Keep the `width` channels of `producer` that count for most in `consumer`."""
    layers: Any = [m for m in producer.modules() if isinstance(m, nn.Conv2d | nn.BatchNorm2d)]
    strength = layers[-1].weight.abs() * consumer.weight.square().sum((0, 2, 3)).sqrt()
    kept = strength.topk(width).indices
    consumer.weight.data, consumer.in_channels = consumer.weight[:, kept], width
    for layer in layers:
        for tensor in layer.state_dict(keep_vars=True).values():
            tensor.data = tensor[kept] if tensor.ndim else tensor
        if isinstance(layer, nn.BatchNorm2d):
            layer.num_features = width
        elif layer.groups > 1:
            layer.in_channels = layer.out_channels = layer.groups = width
        else:
            layer.out_channels = width


class Timm(Encoder):
    def __init__(self, name: str, pretrained: Pretrained, options: dict[str, Any]) -> None:
        super().__init__()
        self.model = _from_timm(name, pretrained, features_only=True, **options)
        info = self.model.feature_info
        self._first = sum(stride < 4 for stride in info.reduction())
        self.channels = info.channels()[self._first :]
        self.strides = info.reduction()[self._first :]

    def forward(self, image: Tensor) -> list[Tensor]:
        features = self.model(image)[self._first :]
        if getattr(self.model, "output_fmt", None) == "NHWC":
            return [feature.permute(0, 3, 1, 2) for feature in features]
        return features


class MixTransformer(Encoder):
    def __init__(self, name: str, pretrained: Pretrained) -> None:
        from transformers import SegformerConfig, SegformerModel

        super().__init__()
        self.channels = [32, 64, 160, 256] if name == "mit_b0" else [64, 128, 320, 512]
        self.strides = [4, 8, 16, 32]
        config = SegformerConfig(hidden_sizes=self.channels, depths=list(_MIT_DEPTHS[name]))
        self.model = _from_transformers(SegformerModel, config, f"nvidia/{name}", pretrained)

    def forward(self, image: Tensor) -> list[Tensor]:
        return list(self.model(image, output_hidden_states=True).hidden_states)


class Dinov2(Encoder):
    """Three of its layers. The image is shrunk by 14/16, so that a patch covers 16 pixels.

    In a panorama, attention stays within tiles that are about square, like the pictures that it
    learnt from. That halves the work.
    """

    def __init__(self, name: str, pretrained: Pretrained) -> None:
        from transformers import Dinov2Config, Dinov2Model

        super().__init__()
        width, depth = _DINOV2_SIZES[name]
        config = Dinov2Config(
            hidden_size=width,
            num_hidden_layers=depth,
            num_attention_heads=width // 64,
            image_size=14 * _LEARNT_SIDE,
        )
        self.model = _from_transformers(Dinov2Model, config, f"facebook/{name}", pretrained)
        self.repository = f"facebook/{name.replace('_', '-')}"
        self.model.embeddings.mask_token.requires_grad_(False)
        self.channels, self.strides = [width] * 3, [8, 16, 16]

    def forward(self, image: Tensor) -> list[Tensor]:
        rows, columns = image.shape[2] // 16, image.shape[3] // 16
        image = F.interpolate(image, (rows * 14, columns * 14), mode="bilinear")
        layers = list(self._layers(self._embedded(image)))
        early, middle, last = (
            self.model.layernorm(layers[index]).permute(0, 3, 2, 1)
            for index in (len(layers) // 4 - 1, len(layers) * 2 // 3 - 1, -1)
        )
        return [F.interpolate(early, scale_factor=2.0, mode="bilinear"), middle, last]

    def _embedded(self, image: Tensor) -> Tensor:
        """B x columns x rows x C patches, with their positions.

        Those are resized as two matrix products: OpenVINO needs 30 s to fold a bicubic resize.
        """
        embeddings = self.model.embeddings
        patches = embeddings.patch_embeddings.projection(image)
        identity = torch.eye(_LEARNT_SIDE, device=image.device)[None, None]
        down, across = (
            F.interpolate(identity, (side, _LEARNT_SIDE), mode="bicubic")[0, 0]
            for side in patches.shape[2:]
        )
        learnt = embeddings.position_embeddings[0, 1:].reshape(_LEARNT_SIDE, -1)
        positions = across @ (down @ learnt).unflatten(1, (_LEARNT_SIDE, -1))
        return patches.permute(0, 3, 2, 1) + positions.transpose(0, 1)

    def _layers(self, grid: Tensor) -> Iterator[Tensor]:
        """The B x columns x rows x C `grid` after each layer."""
        (batch, columns, rows, channels), embeddings = grid.shape, self.model.embeddings
        tiles = torch.sym_max(1, columns // torch.sym_max(rows, _NARROWEST_TILE))
        width = (columns + tiles - 1) // tiles
        places = torch.arange(tiles * width, device=grid.device)
        grid = grid.index_select(1, _wrapped(places, columns))
        summary = embeddings.cls_token + embeddings.position_embeddings[:, :1]
        summaries = summary.expand(batch * tiles, -1, -1)
        # Every other layer's tiles lie half a width on, so that no edge shows.
        shifts = (width // 2, tiles * width - width // 2)
        turns = [_wrapped(places + shift, tiles * width) for shift in shifts]
        for depth, layer in enumerate(self.model.encoder.layer):
            patches = grid.reshape(batch * tiles, width * rows, channels)
            tokens = layer(torch.cat([summaries, patches], dim=1))
            summaries, grid = tokens[:, :1], tokens[:, 1:].reshape(grid.shape)
            turned = grid.index_select(1, turns[depth % 2])
            yield (turned if depth % 2 else grid).narrow(1, 0, columns)
            grid = turned


def _wrapped(places: Tensor, count: int | torch.SymInt) -> Tensor:
    """`places` modulo `count`, which ONNX export cannot write where the size is open."""
    return torch.where(places < count, places, places - count)


class DilatedVgg(Encoder):
    """VGG-16 as DeepLab-v2 uses it: the last two poolings give way to dilation."""

    def __init__(self, pretrained: Pretrained) -> None:
        super().__init__()
        layers = list(_from_timm("vgg16.tv_in1k", pretrained, features_only=True).children())
        up_to_conv4, conv5 = layers[:23], layers[24:30]
        for convolution in conv5[::2]:
            convolution.dilation = convolution.padding = (2, 2)
        fc6, fc7 = (nn.Conv2d(inputs, 1024, 3, padding=4, dilation=4) for inputs in (512, 1024))
        self.layers = nn.Sequential(*up_to_conv4, *conv5, fc6, nn.ReLU(), fc7, nn.ReLU())
        self.channels, self.strides = [1024], [8]

    def forward(self, image: Tensor) -> list[Tensor]:
        return [self.layers(image)]


def make_encoder(name: str, pretrained: Pretrained, options: dict[str, Any]) -> Encoder:
    if name == MOBILE:
        return Mobile(pretrained)
    if name == _MOBILE_LITE:
        return MobileLite(pretrained)
    if name == _VGG:
        return DilatedVgg(pretrained)
    if name in _MIT_DEPTHS:
        return MixTransformer(name, pretrained)
    if name in _DINOV2_SIZES:
        return Dinov2(name, pretrained)
    if timm.is_model(name):
        return Timm(name, pretrained, options)
    choices = [MOBILE, _MOBILE_LITE, _VGG, *_MIT_DEPTHS, *_DINOV2_SIZES]
    raise InputError(
        f"Unknown encoder '{name}'. {suggest(name, choices)} Any timm model also works."
    )


def _from_timm(name: str, pretrained: Pretrained, **options: Any) -> Any:
    if isinstance(pretrained, Path):
        options["pretrained_cfg_overlay"] = {"file": str(pretrained / "model.safetensors")}
    with needing_weights(f"timm/{name}", pretrained):
        return timm.create_model(name, pretrained=bool(pretrained), **options)


def _from_transformers(kind: Any, config: Any, repository: str, pretrained: Pretrained) -> Any:
    if not pretrained:
        return kind(config)
    repository = repository.replace("_", "-")
    with needing_weights(repository, pretrained):
        origin = repository if pretrained is True else pretrained.resolve(strict=True)
        model, report = kind.from_pretrained(origin, config=config, output_loading_info=True)
        if report["missing_keys"]:  # transformers would fill them at random
            raise OSError(f"{len(report['missing_keys'])} tensors are missing")
    return model.train()


def needing_weights(
    repository: str, pretrained: Pretrained, setting: str = "network.pretrained"
) -> AbstractContextManager[None]:
    if not pretrained:
        return explained(f"Cannot build {repository}", "Check network.encoder_options.")
    origin = pretrained if isinstance(pretrained, Path) else "Hugging Face"
    return explained(
        f"Cannot load the pretrained weights of {repository} from {origin}",
        f"Download its files, and give their folder as {setting}.",
    )
