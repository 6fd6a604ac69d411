"""Fine-tuning that does not forget the classes which its data lacks."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

from edapseg_core.data.batches import Batch
from edapseg_core.methods.supervised import Supervised
from edapseg_core.networks.network import Network

_TEMPERATURE = 4
_RULED_OUT = 1e4


def drift(logits: Tensor, old_logits: Tensor, labels: Tensor) -> Tensor:
    """Not-true distillation (Lee et al., 2022): the divergence among all but the labelled class.

    Both logits are B x K x h x w. `labels` is B x h x w; where it is 255, every class counts.
    """
    classes = torch.arange(logits.shape[1], device=labels.device)[:, None, None]
    penalty = _RULED_OUT * (labels[:, None] == classes)
    new, old = ((each.float() - penalty) / _TEMPERATURE for each in (logits, old_logits))
    divergence = F.kl_div(new.log_softmax(dim=1), old.softmax(dim=1), reduction="none")
    return _TEMPERATURE**2 * divergence.sum(dim=1).mean()


class Anchored(Supervised):
    """The labels say which class is likeliest, and the old network how the others rank. So where
    no picture shows a cyclist, the network still has to tell how like one each thing looks."""

    def __init__(self, *supervised: Any, old: Network, weight: float) -> None:
        super().__init__(*supervised)
        self.weight = weight
        self._old = [old.requires_grad_(False).eval()]  # in a list, it stays out of checkpoints

    def on_train_start(self) -> None:
        self._old[0].to(self.device).to(memory_format=torch.channels_last)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        logits, old_logits = self.network(batch["source"]), self._old[0](batch["source"])
        labels = F.interpolate(batch["labels"][:, None], logits.shape[2:], mode="nearest-exact")
        return {
            **self.source_losses(logits, self.thin(batch["labels"])),
            "anchor": self.weight * drift(logits, old_logits, labels[:, 0]),
        }
