"""Euler-Margin Attention (EDA-PSeg, section 3.3). Tokens are B x N x C float."""

import torch
import torch.nn.functional as F
from pydantic import PositiveInt
from torch import Tensor, nn

from edapseg_core.networks.heads import resize
from edapseg_core.settings import Settings

_TINY = 1e-12  # a squared amplitude below this has no phase


class AttentionSettings(Settings):
    """Without `sort` this is EulerFormer; without the last three too, plain self-attention."""

    heads: PositiveInt = 2
    layers: PositiveInt = 1
    pool: PositiveInt = 2
    sort: bool = True
    amplitude: bool = True  # δ1
    phase_scale: bool = True  # δ2
    phase_bias: bool = True  # b


def soft_permutation(values: Tensor) -> Tensor:
    """NeuralSort at temperature 1: from B x C, B x C x C whose row i picks the ith largest."""
    count = values.shape[-1]
    ranks = count - 1 - 2 * torch.arange(count, device=values.device, dtype=values.dtype)
    spread = (values[:, :, None] - values[:, None]).abs().sum(dim=-1)
    return (ranks[:, None] * values[:, None] - spread[:, None]).softmax(dim=-1)


def margin_projection(tokens: Tensor) -> Tensor:
    """π(V): the channels in descending order of their means over each image."""
    return tokens @ soft_permutation(tokens.mean(dim=1)).transpose(1, 2)


def polar(tokens: Tensor) -> tuple[Tensor, Tensor]:
    """Equation 3: amplitude and phase, B x N x C/2 each, of adjacent channels as r + is."""
    real, imaginary = tokens[..., 0::2], tokens[..., 1::2]
    power = real.square() + imaginary.square()
    # At the origin both the root and atan2 have no gradient.
    return (power + _TINY).sqrt(), torch.atan2(imaginary, torch.where(power < _TINY, 1.0, real))


def modulate(
    amplitude: Tensor, phase: Tensor, gain: Tensor, scale: Tensor, bias: Tensor | float
) -> Tensor:
    """One side of Equation 5, as B x N x C.

    As cos(α - β) = cos α cos β + sin α sin β (Equation 4), the dot product of a modulated query
    and key is the paper's score. So fused attention applies, and no N x N matrix is kept.
    """
    amplitude, phase = gain.exp() * amplitude, scale * phase + bias
    return torch.stack([amplitude * phase.cos(), amplitude * phase.sin()], dim=-1).flatten(2)


class EulerProjection(nn.Module):
    """Sorts and modulates query and key. It runs in FP32: the sort's logits outgrow FP16."""

    def __init__(self, width: int, settings: AttentionSettings) -> None:
        super().__init__()
        pairs, self.sorts = width // 2, settings.sort
        self.modulates = settings.amplitude or settings.phase_scale or settings.phase_bias
        self.gain = nn.Parameter(torch.zeros(pairs), settings.amplitude)
        self.scale = nn.Parameter(torch.ones(pairs), settings.phase_scale)
        self.bias = nn.Parameter(torch.randn(pairs) * settings.phase_bias, settings.phase_bias)

    def forward(self, query: Tensor, key: Tensor) -> tuple[Tensor, Tensor]:
        dtype = query.dtype
        with torch.autocast("cuda" if query.is_cuda else "cpu", enabled=False):
            query, key = query.to(self.gain.dtype), key.to(self.gain.dtype)
            if self.sorts:
                query, key = margin_projection(query), margin_projection(key)
            if self.modulates:
                query = modulate(*polar(query), self.gain, self.scale, self.bias)
                key = modulate(*polar(key), self.gain, self.scale, 0.0)
        return query.to(dtype), key.to(dtype)


class EulerMarginLayer(nn.Module):
    def __init__(self, width: int, settings: AttentionSettings) -> None:
        super().__init__()
        self.heads = settings.heads
        self.query, self.key, self.value, self.output = (nn.Linear(width, width) for _ in range(4))
        self.euler = EulerProjection(width, settings)
        self.dropout, self.norm = nn.Dropout(0.1), nn.LayerNorm(width)

    def forward(self, tokens: Tensor) -> Tensor:
        query, key = self.euler(self.query(tokens), self.key(tokens))
        by_head = (
            x.unflatten(2, (self.heads, -1)).transpose(1, 2)
            for x in (query, key, self.value(tokens))
        )
        attended = F.scaled_dot_product_attention(*by_head).transpose(1, 2).flatten(2)
        return self.norm(tokens + self.dropout(self.output(attended)))


class EulerMarginAttention(nn.Module):
    """Attends over the pooled B x C x h x w features, and adds the result back."""

    def __init__(self, width: int, settings: AttentionSettings) -> None:
        super().__init__()
        self.pool = nn.AvgPool2d(settings.pool)
        self.layers = nn.Sequential(
            *(EulerMarginLayer(width, settings) for _ in range(settings.layers))
        )

    def forward(self, features: Tensor) -> Tensor:
        pooled = self.pool(features)
        tokens = self.layers(pooled.flatten(2).transpose(1, 2))
        return features + resize(tokens.transpose(1, 2).reshape(pooled.shape), features.shape)
