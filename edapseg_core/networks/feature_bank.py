"""Unknown by distance: how far a patch lies from everything that training images show."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edapseg_core.networks.heads import resize

# Log-odds for each unit of cosine distance, and the distance at which they are even.
_SUPPORT_SLOPE, _ORDINARY = 10, 0.15
_ALONE_SLOPE, _STRANGE = 35, 0.44
# A frame's mean distance in a place that the bank has seen, and the most that is taken off.
_AT_HOME, _ALLOWANCE = 0.17, 0.15


class FeatureBank(nn.Module):
    """Pasted objects teach a head small obstacles, and it takes large ones for cars or walls.
    Distance finds the large ones, and blurs over the small. Either can make a pixel unknown."""

    def __init__(self, entries: int, channels: int, classes: int) -> None:
        super().__init__()
        self.entries = nn.Buffer(torch.zeros(entries, channels))  # unit vectors
        # 1 for each known class but the surfaces: unfamiliar paving or foliage is no obstacle.
        self.solid = nn.Buffer(torch.ones(classes - 1))

    def distance(self, features: Tensor) -> Tensor:
        """B x 1 x h x w, 0 to 2, from B x C x h x w `features` to the nearest entry.

        In a new place everything is further off. That share is taken out, or a threshold that was
        calibrated at home would not hold there.
        """
        patches = F.normalize(features.permute(0, 2, 3, 1), dim=3)
        nearest = F.linear(patches, self.entries).amax(dim=3)[:, None]
        distance = F.avg_pool2d(1 - nearest.float(), 5, 1, 2, count_include_pad=False)
        return distance - (distance.mean(dim=(2, 3), keepdim=True) - _AT_HOME).clamp(
            0.0, _ALLOWANCE
        )

    def forward(self, logits: Tensor, features: Tensor) -> Tensor:
        """B x K x H x W `logits`, with the last, unknown, raised or lowered by the distance."""
        known, taught = logits[:, :-1].float(), logits[:, -1:].float()
        distance, total = resize(self.distance(features), logits.shape), _log_sum(known)
        solid = ((known - total).exp() * self.solid[:, None, None]).sum(dim=1, keepdim=True)
        supported = taught - total + _SUPPORT_SLOPE * (distance - _ORDINARY)
        alone = _ALONE_SLOPE * (distance - _STRANGE) + 3 * torch.log(solid + 1e-4)
        odds = torch.maximum(supported, alone)
        return torch.cat([known, odds + total], dim=1)


def _log_sum(logits: Tensor) -> Tensor:
    """`logsumexp` over the classes, in steps that no backend lets overflow."""
    peak = logits.amax(dim=1, keepdim=True)
    return peak + (logits - peak).exp().sum(dim=1, keepdim=True).log()
