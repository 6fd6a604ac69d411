"""The matching matrix A (Ns x Nt) and the three terms of Equation 2."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from edapseg_core.methods.eda_pseg.nodes import Nodes


class Affinity(nn.Module):
    """φ: an MLP on each joined pair of projected source (Ns x C) and target (Nt x C) nodes."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.source, self.target = (nn.Linear(width, width, bias=False) for _ in range(2))
        self.hidden, self.score = nn.Linear(2 * width, 2 * width), nn.Linear(2 * width, 1)

    def forward(self, source: Tensor, target: Tensor) -> Tensor:
        # W[s; t] = W_s s + W_t t, so the wide layer runs once a node, not once a pair.
        for_source, for_target = self.hidden.weight.chunk(2, dim=1)
        rows = F.linear(self.source(source), for_source, self.hidden.bias)
        columns = F.linear(self.target(target), for_target)
        return self.score((rows[:, None] + columns).relu_())[..., 0]


def sinkhorn(affinity: Tensor, iterations: int = 20) -> Tensor:
    """A = Sinkhorn(InstNorm(φ)). A slack row and column take what has no match."""
    log = F.pad(F.layer_norm(affinity, affinity.shape), (0, 1, 0, 1))
    for _ in range(iterations):
        log = log - F.pad(log[:-1].logsumexp(dim=1), (0, 1))[:, None]
        log = log - F.pad(log[:, :-1].logsumexp(dim=0), (0, 1))
    return log[:-1, :-1].exp()


def matching_labels(source: Tensor, target: Tensor, unknown_id: int) -> Tensor:
    """M, Ns x Nt bool: pairs of one known class."""
    return (source[:, None] == target) & (target != unknown_id)


def matching_loss(matching: Tensor, wanted: Tensor) -> Tensor:
    """Pairs that should match and pairs that should not are averaged apart."""
    return _mean((matching[wanted] - 1).square()) + _mean(matching[~wanted].square())


def edge_loss(matching: Tensor, source_edges: Tensor, target_edges: Tensor) -> Tensor:
    """The mean of |ξs A - A ξt|, for edges of Ns x Ns and Nt x Nt."""
    return (source_edges.detach() @ matching - matching @ target_edges.detach()).abs().mean()


def unknown_loss(nodes: Nodes, unknown_id: int) -> Tensor:
    """The mean squared cosine between one domain's known and unknown nodes."""
    unit, unknown = F.normalize(nodes.features, dim=1), nodes.labels == unknown_id
    return _mean((unit[~unknown] @ unit[unknown].T).square())


def _mean(values: Tensor) -> Tensor:
    """0, not NaN, for no values."""
    return torch.div(values.sum(), max(values.numel(), 1))
