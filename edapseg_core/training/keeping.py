"""What a fine-tuning keeps of the network that it starts from."""

from collections.abc import Mapping
from typing import Any

import torch
from lightning import Callback, Trainer


class KeepStatistics(Callback):
    """Batch norm uses its stored statistics, so the network trains exactly as it will run."""

    def on_train_start(self, trainer: Trainer, module: Any) -> None:
        for layer in module.network.modules():
            if isinstance(layer, torch.nn.BatchNorm2d):
                layer.eval()


class BlendBack(Callback):
    """A network that is fine-tuned on little data forgets what it knew. Between the old weights
    and the new, it keeps most of that and most of its gain."""

    def __init__(self, start: Mapping[str, torch.Tensor], share: float) -> None:
        self.start, self.share = start, share

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if trainer.global_step == trainer.max_steps:
            for name, tensor in module.network.state_dict().items():
                if tensor.is_floating_point() and name in self.start:
                    tensor.lerp_(self.start[name].to(tensor), self.share)
