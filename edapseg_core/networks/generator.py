"""The exemplar-guided generator of DHA: content and style encoders, and an AdaIN decoder."""

import torch.nn.functional as F
from torch import Tensor, nn

from edapseg_core.networks.heads import resize

_STYLE = 64  # the length of a style code


def to_unit(pixels: Tensor) -> Tensor:
    """B x H x W x 3 pixels, 0 to 255, as a B x 3 x H x W image from -1 to 1."""
    return pixels.float().permute(0, 3, 1, 2) / 127.5 - 1


def colour_statistics(pixels: Tensor) -> tuple[Tensor, Tensor]:
    """Each channel's mean and standard deviation (B x 1 x 1 x 3) in B x H x W x 3 pixels."""
    pixels = pixels.float()
    mean = pixels.mean(dim=(1, 2), keepdim=True)
    return mean, ((pixels - mean).square().mean(dim=(1, 2), keepdim=True) + 1).sqrt()


def match_colours(pixels: Tensor, exemplar: Tensor) -> Tensor:
    """AdaIN on the pixels themselves: float `pixels` with the statistics of `exemplar`."""
    (mean, spread), (new_mean, new_spread) = colour_statistics(pixels), colour_statistics(exemplar)
    return (pixels - mean) * (new_spread / spread) + new_mean


def _convolution(inputs: int, outputs: int, stride: int = 1) -> nn.Conv2d:
    # Padding with zeros would draw a frame.
    return nn.Conv2d(inputs, outputs, 3, stride, 1, padding_mode="replicate")


def _halving(inputs: int, outputs: int) -> nn.Sequential:
    return nn.Sequential(_convolution(inputs, outputs, 2), nn.LeakyReLU(0.2))


class AdaInBlock(nn.Module):
    """A residual block whose normalised features take their mean and spread from the style."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.convolution = _convolution(width, width)
        self.statistics = nn.Linear(_STYLE, 2 * width)

    def forward(self, features: Tensor, style: Tensor) -> Tensor:
        spread, mean = self.statistics(style)[..., None, None].chunk(2, dim=1)
        normalised = F.group_norm(self.convolution(features), features.shape[1])
        return features + F.leaky_relu(normalised * (1 + spread) + mean, 0.2)


class Generator(nn.Module):
    """G(source, exemplar), both B x H x W x 3 pixels of any size, to float pixels, 0 to 255.

    The decoder draws a gain and an offset for each source pixel instead of a new picture, and
    ends in AdaIN. So it starts as plain colour matching, and fine content stays where it is.
    """

    def __init__(self, width: int, blocks: int) -> None:
        super().__init__()
        self.half_scale, self.quarter_scale = _halving(3, width), _halving(width, 2 * width)
        self.style = nn.Sequential(
            _halving(3, width),
            _halving(width, 2 * width),
            _halving(2 * width, _STYLE),
            nn.AdaptiveAvgPool2d(1),
            nn.Flatten(),
            nn.Linear(_STYLE, _STYLE),
            nn.LeakyReLU(0.2),
        )
        self.blocks = nn.ModuleList(AdaInBlock(2 * width) for _ in range(blocks))
        self.narrow, self.draw = nn.Conv2d(2 * width, width, 1), _convolution(width, 6)
        for parameter in self.draw.parameters():
            nn.init.zeros_(parameter)

    def forward(self, source: Tensor, exemplar: Tensor) -> Tensor:
        style, detail = self.style(to_unit(exemplar)), self.half_scale(to_unit(source))
        content = self.quarter_scale(detail)
        for block in self.blocks:
            content = block(content, style)
        drawn = self.draw(detail + resize(self.narrow(content), detail.shape)).float().tanh() / 2
        gain, offset = resize(drawn, source.shape[1:3]).permute(0, 2, 3, 1).chunk(2, dim=3)
        mean, spread = colour_statistics(source)
        pixels = match_colours((1 + gain) * (source - mean) + spread * offset, exemplar)
        # Gradients pass the clamp, or a picture that had gone black could never return.
        return pixels + (pixels.clamp(0, 255) - pixels).detach()
