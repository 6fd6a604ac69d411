"""DHA's discriminators, and how one backward pass trains both them and their opponent."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.func import functional_call
from torch.nn.utils.parametrizations import spectral_norm


def patch_discriminator(
    inputs: int, width: int, layers: int = 5, spectral: bool = False
) -> nn.Sequential:
    """AdaptSeg's: 4 x 4 convolutions of stride 2, from B x `inputs` x H x W to a score a patch."""
    channels = [inputs, *(width * 2**layer for layer in range(layers - 1)), 1]
    convolutions = [nn.Conv2d(narrow, wide, 4, 2, 1) for narrow, wide in pairwise(channels)]
    modules = (
        m for c in convolutions for m in (spectral_norm(c) if spectral else c, nn.LeakyReLU(0.2))
    )
    return nn.Sequential(*list(modules)[:-1])


def frozen(discriminator: nn.Module) -> Callable[[Tensor], Tensor]:
    """The same function, with gradients for its input but none for its weights."""
    weights = {name: weight.detach() for name, weight in discriminator.named_parameters()}
    return lambda inputs: functional_call(discriminator, weights, inputs)


def verdict_loss(scores: Tensor, true: bool, least_squares: bool) -> Tensor:
    """How far the patches' scores are from all saying `true`."""
    scores, wanted = scores.float(), torch.full_like(scores, true, dtype=torch.float32)
    return (
        F.mse_loss(scores, wanted)
        if least_squares
        else F.binary_cross_entropy_with_logits(scores, wanted)
    )


class Together(torch.optim.Optimizer):
    """Several optimisers as one, so that Lightning still scales, steps and saves for us."""

    def __init__(self, *optimisers: torch.optim.Optimizer) -> None:
        super().__init__(
            [group for optimiser in optimisers for group in optimiser.param_groups], {}
        )
        self._optimisers = optimisers

    def step(self, closure: Any = None) -> Any:
        loss, groups = closure() if closure else None, iter(self.param_groups)
        for optimiser in self._optimisers:  # loading a checkpoint replaces our groups and state
            optimiser.param_groups = [next(groups) for _ in optimiser.param_groups]
            optimiser.state = self.state
            optimiser.step()
        return loss
