"""What a model file's graph computes: the network, and then the decoding of its logits."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edapseg_core.geometry.views import CELL, MIN_INPUT
from edapseg_core.labels import ROAD_USERS, membership
from edapseg_core.networks.heads import resize
from edapseg_core.networks.network import Network
from edapseg_core.runtime.model_file import ModelInfo

_NEIGHBOURHOOD = 40  # pixels; suspicion has to fill it, so that a stain does not block the way


class Decoder(nn.Module):
    """From 1 x K x h x w logits to a model file's outputs."""

    def __init__(self, info: ModelInfo, stride: float) -> None:
        """`stride` is the distance between logits, in the input's pixels."""
        super().__init__()
        self.rule, self.doubt, self.stride = info.unknown_rule, info.doubt, stride
        # Under the threshold rule only the threshold says unknown. A slice would be slower.
        handicap = torch.zeros(len(info.classes), 1, 1)
        handicap[-1] = -1000 * (self.rule == "threshold")
        self.handicap = nn.Buffer(handicap, persistent=False)
        self.ground = _indicator(info.classes, info.ground)
        self.road_users = _indicator(info.classes, ROAD_USERS)
        tent = torch.tensor([0.25, 0.75, 0.75, 0.25])
        self.doubling = nn.Buffer(tent.outer(tent).repeat(len(handicap), 1, 1, 1), persistent=False)

    def decode(self, logits: Tensor, cells: Sequence[int]) -> tuple[Tensor, Tensor]:
        """1 x K x `cells`, whose largest is the class; and 1 x h x w x 2 scores, from 0 to 1."""
        probabilities, contenders = logits.softmax(dim=1), logits + self.handicap
        if self.rule == "threshold":
            score, doubt = self._suspicion(probabilities)
            # What may be an obstacle is not called ground, even under the threshold.
            contenders = contenders - self.ground * doubt
        else:
            known = probabilities if self.rule == "none" else probabilities[:, :-1]
            score = 1 - known.amax(dim=1, keepdim=True)
        scores = torch.stack([score[:, 0], probabilities.amax(dim=1)], dim=3)
        return self._enlarged(contenders, cells), scores

    def forward(self, logits: Tensor, cells: Sequence[int]) -> tuple[Tensor, Tensor]:
        contenders, scores = self.decode(logits, cells)
        # Over flat planes, OpenVINO's arg-max is ten times faster.
        classes = contenders.flatten(2).argmax(dim=1).reshape(1, *cells)
        # TensorRT makes uint8 only from floats.
        return classes.float().byte(), (scores * 255 + 0.49).byte()

    def _suspicion(self, probabilities: Tensor) -> tuple[Tensor, Tensor]:
        """1 x 1 x h x w each: the unknown score, and the log-odds that ground loses."""
        unknown = probabilities[:, -1:].sqrt()  # the root spends more of 8 bits on faint suspicion
        users = (probabilities * self.road_users).sum(dim=1, keepdim=True)
        side = int(_NEIGHBOURHOOD / self.stride) | 1
        nearby = F.avg_pool2d(torch.cat([unknown, users], dim=1), side, 1, side // 2)
        # A reflector or a bag is part of its cyclist, who is an obstacle already.
        apart = (1 - nearby[:, 1:]).clamp(min=0)
        return unknown * apart * apart.sqrt(), (1 + self.doubt * nearby[:, :1].square()).log()

    def _enlarged(self, logits: Tensor, cells: Sequence[int]) -> Tensor:
        """Bilinear. A convolution doubles in a quarter of the time; it dims the border, but every
        class alike."""
        if self.stride == 2 * CELL:
            return F.conv_transpose2d(logits, self.doubling, None, 2, 1, groups=len(self.doubling))
        return resize(logits, tuple(cells))


def _indicator(classes: Sequence[str], members: Sequence[str]) -> Tensor:
    """K x 1 x 1 float: 1 for the `members`."""
    table = torch.from_numpy(membership(classes, members)[: len(classes)])
    return nn.Buffer(table.float()[:, None, None], persistent=False)


class Deployed(nn.Module):
    def __init__(self, network: Network, info: ModelInfo) -> None:
        super().__init__()
        with torch.no_grad():
            rows = network.eval()(torch.zeros(1, *MIN_INPUT, 3)).shape[2]
        self.network, self.decoder = network, Decoder(info, MIN_INPUT[0] / rows)
        self.eval()

    def forward(self, pixels: Tensor) -> tuple[Tensor, Tensor]:
        cells = (pixels.shape[1] // CELL, pixels.shape[2] // CELL)
        return self.decoder(self.network(pixels), cells)
