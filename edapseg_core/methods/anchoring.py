"""Fine-tuning that does not forget the classes which its data lacks."""

import logging
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor

from edapseg_core.data.batches import Batch
from edapseg_core.labels import UNOBSERVED
from edapseg_core.methods.supervised import Supervised
from edapseg_core.networks.network import Network

log = logging.getLogger(__name__)

_SCARCE = 0.25  # a class in a smaller share of the images is left to the old network
_RULED_OUT = 1e4


def drift(logits: Tensor, old_logits: Tensor, labels: Tensor, scarce: Tensor) -> Tensor:
    """How far the odds have moved that the labels say nothing of.

    Those are the scarce classes' against the rest, and the odds among the rest, but for the
    labelled class (not-true distillation, Lee et al., 2022). Both logits are B x K x h x w float,
    `labels` is B x h x w with 255 for none, and `scarce` K bool.
    """
    classes = torch.arange(len(scarce), device=labels.device)[:, None, None]
    penalty = _RULED_OUT * ((labels[:, None] == classes) | scarce[:, None, None])
    pooled = (
        torch.cat([each[:, ~scarce].logsumexp(dim=1, keepdim=True), each[:, scarce]], dim=1)
        for each in (logits, old_logits)
    )
    among_rest = _divergence(logits - penalty, old_logits - penalty, temperature=4)
    return among_rest + 4 * _divergence(*pooled, temperature=2)


def _divergence(logits: Tensor, old_logits: Tensor, *, temperature: float) -> Tensor:
    new, old = ((each / temperature).log_softmax(dim=1) for each in (logits, old_logits))
    return temperature**2 * (old.exp() * (old - new)).sum(dim=1).mean()


class Anchored(Supervised):
    """Pictures with people and hardly a cyclist would teach that whoever looks like either is a
    person. So labels count neither for a scarce class nor against it: the old network decides."""

    scarce: Tensor

    def __init__(self, *supervised: Any, old: Network, weight: float, presence: np.ndarray) -> None:
        """`presence` is K float: the share of the images that show each class."""
        super().__init__(*supervised)
        self.weight = weight
        self._old = [old.requires_grad_(False).eval()]  # in a list, it stays out of checkpoints
        scarce = presence < min(_SCARCE, presence.max())
        self.register_buffer("scarce", torch.from_numpy(scarce), persistent=False)
        if names := ", ".join(np.array(self.class_names)[scarce]):
            log.info("In too few images to be learnt, and so kept as they were: %s.", names)

    def on_train_start(self) -> None:
        self._old[0].to(self.device).to(memory_format=torch.channels_last)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits, old_logits = (net(batch["source"]).float() for net in (self.network, *self._old))
        labels = self.thin(batch["labels"])
        labels = labels.masked_fill(torch.isin(labels, self.scarce.nonzero()), UNOBSERVED)
        coarse = F.interpolate(batch["labels"][:, None], logits.shape[2:], mode="nearest-exact")
        return {
            **self.source_losses(logits - _RULED_OUT * self.scarce[:, None, None], labels),
            "anchor": self.weight * drift(logits, old_logits, coarse[:, 0], self.scarce),
        }
