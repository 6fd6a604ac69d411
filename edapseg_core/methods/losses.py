"""Losses beside cross-entropy. `logits` is B x K x H x W, and `labels` B x H x W; 255 = ignore."""

import torch
import torch.nn.functional as F
from torch import Tensor

from edapseg_core.labels import UNOBSERVED

_WORST_PIXELS = 4


def dice(logits: Tensor, labels: Tensor) -> Tensor:
    """One minus the soft overlap, averaged over the labelled classes, which is close to mIoU."""
    labelled, classes = labels != UNOBSERVED, logits.shape[1]
    ids = (labels * labelled).long()
    probabilities = logits.softmax(dim=1) * labelled[:, None]
    zeros, flat = logits.new_zeros(classes), ids.flatten()
    hits = zeros.index_add(0, flat, probabilities.gather(1, ids[:, None]).flatten())
    areas = zeros.index_add(0, flat, labelled.flatten().float())
    misses = 1 - 2 * hits / (areas + probabilities.sum(dim=(0, 2, 3)) + 1)
    return (misses * (areas > 0)).sum() / (areas > 0).sum().clamp(min=1)


def ground_on_obstacles(logits: Tensor, labels: Tensor, ground: Tensor) -> Tensor:
    """Minus the log-probability of "not ground", wherever the label is not ground.

    `ground` is 256 bool by class id. Given the known classes' logits alone, this makes an unknown
    object that stays under the threshold fall back on a class that is not drivable either.
    """
    obstacle = ~ground[labels.long()] & (labels != UNOBSERVED)
    solid = (~ground[: logits.shape[1], None, None]).float()
    return -(torch.log((logits.softmax(dim=1) * solid).sum(dim=1) + 1e-6) * obstacle).mean()


def missed_specks(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy on the last class, unknown, in which a speck counts as much as a crate."""
    unknown = (labels == logits.shape[1] - 1).float()
    neighbours = F.avg_pool2d(unknown[:, None], 9, 1, 4, divisor_override=1)[:, 0]
    weights = unknown / neighbours.clamp(min=1) ** 1.5
    return ((logits.logsumexp(dim=1) - logits[:, -1]) * weights).sum() / len(labels)


def false_specks(logits: Tensor, labels: Tensor) -> Tensor:
    """Cross-entropy on the few pixels of each crop that are most wrongly unknown, the last class.

    One such pixel stops a robot, and the mean over a crop does not notice it.
    """
    unsure = (labels >= logits.shape[1] - 1).float()
    known = 1 - F.max_pool2d(unsure[:, None], 5, 1, 2)[:, 0]  # outlines are blurred
    odds = logits[:, -1] - logits[:, :-1].logsumexp(dim=1)
    return (F.softplus(odds) * known).flatten(1).topk(_WORST_PIXELS).values.mean()
