"""Heads. Each fuses an encoder's features into one B x `width` x h x w map."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def resize(features: Tensor, size: tuple[int, ...]) -> Tensor:
    """Bilinear, to the height and width that `size` ends with."""
    return F.interpolate(features, size[-2:], mode="bilinear")


def conv_block(
    inputs: int, outputs: int, kernel: int = 1, dilation: int = 1, groups: int = 1, stride: int = 1
) -> nn.Sequential:
    padding = dilation * (kernel // 2)
    convolution = nn.Conv2d(inputs, outputs, kernel, stride, padding, dilation, groups, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs), nn.ReLU(inplace=True))


def separable_block(inputs: int, outputs: int, dilation: int = 1) -> nn.Sequential:
    return nn.Sequential(
        conv_block(inputs, inputs, 3, dilation, inputs), conv_block(inputs, outputs)
    )


class LightHead(nn.Module):
    """A feature pyramid down to 1/8 scale. Its finest level is separable, as it is the dearest."""

    default_width = 64

    def __init__(self, channels: list[int], strides: list[int], width: int) -> None:
        super().__init__()
        self._first = sum(stride < 8 for stride in strides)
        levels = channels[self._first :]
        self.lateral = nn.ModuleList(conv_block(inputs, width) for inputs in levels)
        self.blend = nn.ModuleList(
            conv_block(width, width, 3) if level else separable_block(width, width)
            for level in range(len(levels) - 1)
        )

    def forward(self, features: list[Tensor]) -> Tensor:
        levels = [
            lateral(f) for lateral, f in zip(self.lateral, features[self._first :], strict=True)
        ]
        fused = levels.pop()
        for level in reversed(range(len(levels))):
            fused = self.blend[level](levels[level] + resize(fused, levels[level].shape))
        return fused


class Detail(nn.Module):
    """Takes a head's map to 1/4 scale along the image's own edges, which patches blur."""

    def __init__(self, inputs: int, width: int) -> None:
        super().__init__()
        self.edges = nn.Sequential(
            conv_block(3, 16, 3, stride=2),
            conv_block(16, 32, 3, stride=2),
            conv_block(32, width, 3),
        )
        self.context = conv_block(inputs, width)
        self.blend = nn.Sequential(separable_block(width, width), separable_block(width, width))

    def forward(self, image: Tensor, fused: Tensor) -> Tensor:
        edges = self.edges(image)
        context = resize(self.context(fused), edges.shape)
        return context + self.blend(context + edges)


class DAFormerHead(nn.Module):
    """Every stage at the finest one's scale, then separable ASPP and a 3 x 3 bottleneck."""

    default_width = 256

    def __init__(self, channels: list[int], strides: list[int], width: int) -> None:
        super().__init__()
        stacked = width * len(channels)
        self.embed = nn.ModuleList(nn.Conv2d(inputs, width, 1) for inputs in channels)
        self.aspp = nn.ModuleList(
            [conv_block(stacked, width), *(separable_block(stacked, width, d) for d in (6, 12, 18))]
        )
        self.bottleneck = conv_block(width * len(self.aspp), width, 3)

    def forward(self, features: list[Tensor]) -> Tensor:
        finest, *others = (embed(f) for embed, f in zip(self.embed, features, strict=True))
        stacked = torch.cat([finest, *(resize(other, finest.shape) for other in others)], dim=1)
        return self.bottleneck(torch.cat([branch(stacked) for branch in self.aspp], dim=1))


class DeepLabV2Head(nn.Module):
    """Four dilated convolutions of the last features, summed. Nothing non-linear comes before the
    classifier, so together they are DeepLab-v2's ASPP."""

    default_width = 32

    def __init__(self, channels: list[int], strides: list[int], width: int) -> None:
        super().__init__()
        self.aspp = nn.ModuleList(
            nn.Conv2d(channels[-1], width, 3, 1, d, d) for d in (6, 12, 18, 24)
        )

    def forward(self, features: list[Tensor]) -> Tensor:
        return torch.stack([branch(features[-1]) for branch in self.aspp]).sum(dim=0)


HEADS: dict[str, type[LightHead | DAFormerHead | DeepLabV2Head]] = {
    "light": LightHead,
    "daformer": DAFormerHead,
    "deeplab_v2": DeepLabV2Head,
}
