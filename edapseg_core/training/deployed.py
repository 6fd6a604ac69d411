"""What a model file's graph computes: the network, and then the decoding of its logits."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edapseg_core.geometry.views import CELL
from edapseg_core.networks.heads import resize
from edapseg_core.networks.network import Network
from edapseg_core.runtime.model_file import ModelInfo

_NEIGHBOURHOOD = 5  # of logits; suspicion has to fill it, so that a stain does not block the way


class Decoder(nn.Module):
    """From 1 x K x h x w logits to a model file's outputs."""

    def __init__(self, info: ModelInfo) -> None:
        super().__init__()
        self.rule, self.doubt = info.unknown_rule, info.doubt
        # Under the threshold rule only the threshold says unknown. A slice would be slower.
        handicap = torch.zeros(len(info.classes), 1, 1)
        handicap[-1] = -1000 * (self.rule == "threshold")
        ground = torch.tensor([float(name in info.ground) for name in info.classes])
        self.handicap = nn.Buffer(handicap, persistent=False)
        self.ground = nn.Buffer(ground[:, None, None], persistent=False)

    def decode(self, logits: Tensor, cells: Sequence[int]) -> tuple[Tensor, Tensor]:
        """1 x `cells` x K, whose largest is the class; and 1 x h x w x 2 scores, from 0 to 1."""
        probabilities = logits.softmax(dim=1)
        if self.rule == "threshold":  # the root spends more of the 8 bits on faint suspicion
            score = probabilities[:, -1:].sqrt()
        else:
            known = probabilities if self.rule == "none" else probabilities[:, :-1]
            score = 1 - known.amax(dim=1, keepdim=True)
        contenders = logits + self.handicap
        if self.doubt:  # what may be an obstacle is not called ground, even under the threshold
            suspicion = F.avg_pool2d(score, _NEIGHBOURHOOD, 1, _NEIGHBOURHOOD // 2)
            contenders = contenders - self.ground * (1 + self.doubt * suspicion * suspicion).log()
        scores = torch.stack([score[:, 0], probabilities.amax(dim=1)], dim=3)
        # In this order of steps, OpenVINO's arg-max is several times faster.
        return resize(contenders, tuple(cells)).permute(0, 2, 3, 1), scores

    def forward(self, logits: Tensor, cells: Sequence[int]) -> tuple[Tensor, Tensor]:
        contenders, scores = self.decode(logits, cells)
        # TensorRT makes uint8 only from floats.
        return contenders.argmax(dim=3).float().byte(), (scores * 255 + 0.49).byte()


class Deployed(nn.Module):
    def __init__(self, network: Network, info: ModelInfo) -> None:
        super().__init__()
        self.network, self.decoder = network, Decoder(info)
        self.eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        cells = (pixels.shape[1] // CELL, pixels.shape[2] // CELL)
        return self.decoder(self.network(pixels), cells)
