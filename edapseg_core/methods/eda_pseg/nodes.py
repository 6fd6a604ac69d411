"""The graph's nodes: sampling them from pixels (Equation 1), and completing missing classes."""

from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Nodes(NamedTuple):
    features: Tensor  # N x C float
    labels: Tensor  # N int64

    def join(self, other: "Nodes") -> "Nodes":
        return Nodes(
            torch.cat([self.features, other.features]), torch.cat([self.labels, other.labels])
        )


def class_statistics(nodes: Nodes, classes: int) -> tuple[Tensor, Tensor, Tensor]:
    """Each class's count (K), mean ω (K x C) and scalar standard deviation σ (K); 0 if absent."""
    members = F.one_hot(nodes.labels, classes).T.to(nodes.features.dtype)
    counts = members.sum(dim=1)
    shares = members / counts.clamp(min=1)[:, None]
    means = shares @ nodes.features
    variances = (
        shares @ nodes.features.detach().square().mean(dim=1) - means.detach().mean(dim=1).square()
    )
    return counts, means, variances.clamp(min=0).sqrt()


def candidate_sets(labels: Tensor, probabilities: Tensor) -> Tensor:
    """2 x K x N bool: S_pos and S_neg of each class, split at its medians.

    `labels` is N int64 and `probabilities` N x K.
    """
    members = F.one_hot(labels, probabilities.shape[1]).T.bool()
    confidence, entropy = probabilities.amax(dim=1), torch.special.entr(probabilities).sum(dim=1)
    median_confidence, median_entropy = (
        torch.where(members, value, torch.nan).nanmedian(dim=1, keepdim=True).values
        for value in (confidence, entropy)
    )
    positive = (confidence > median_confidence) & (entropy < median_entropy)
    negative = (confidence <= median_confidence) & (entropy < median_entropy)
    negative[-1] = (confidence < median_confidence[-1]) & (entropy > median_entropy[-1])
    return torch.stack([positive, negative]) & members


def sample_nodes(pixels: Nodes, probabilities: Tensor, per_set: int) -> Nodes:
    """Equation 1. Each non-empty set gives its pixels nearest the class mean, and noisy means."""
    if not len(pixels.labels):
        return pixels
    classes = probabilities.shape[1]
    _, means, deviations = class_statistics(pixels, classes)
    with torch.no_grad():
        sets = candidate_sets(pixels.labels, probabilities).flatten(0, 1)
        distances = (pixels.features - means[pixels.labels]).norm(dim=1)
        nearest = torch.where(sets, distances, torch.inf).topk(
            min(per_set, len(distances)), largest=False
        )
        chosen = nearest.indices[nearest.values.isfinite()]
        labels = (sets.any(dim=1).nonzero()[:, 0] % classes).repeat_interleave(per_set)
    return Nodes(pixels.features[chosen], pixels.labels[chosen]).join(
        noisy(means, deviations, labels)
    )


def noisy(centres: Tensor, deviations: Tensor, labels: Tensor) -> Nodes:
    """G = ω + σε: a node for each of `labels` (N), from K x C `centres` and K `deviations`."""
    features = centres[labels]
    return Nodes(features + deviations[labels, None] * torch.randn_like(features), labels)


def complete(nodes: Nodes, other: Nodes, memory: Tensor) -> Nodes:
    """Add as many nodes as `other` has of each class that only it has, from K x C `memory`."""
    deviations = class_statistics(other, len(memory))[2]
    return nodes.join(
        noisy(memory, deviations, other.labels[~torch.isin(other.labels, nodes.labels)])
    )


@torch.no_grad()
def remember(memory: Tensor, nodes: Nodes, rate: float = 0.1) -> None:
    """Move K x C `memory` toward the mean of each class among `nodes`, in place."""
    counts, means, _ = class_statistics(nodes, len(memory))
    memory.lerp_(means, rate * (counts > 0).to(memory.dtype)[:, None])
