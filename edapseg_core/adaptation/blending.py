"""Going part of the way back to the starting weights, after the last step."""

from typing import Any

import safetensors.torch
import torch
from lightning import Callback, Trainer

from edapseg_core.runtime.model_file import TRAINABLE, ModelFile

_NEW_SHARE = 0.25


class BlendBack(Callback):
    """Trained on one site alone, a network forgets every other road and obstacle. Between the old
    weights and the new it keeps nearly all of them, and most of its gain on the site."""

    def __init__(self, start: ModelFile) -> None:
        self.start = start

    @torch.no_grad()
    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        if trainer.global_step == trainer.max_steps:
            old = safetensors.torch.load(self.start.read(TRAINABLE))
            for name, tensor in module.network.state_dict().items():
                if tensor.is_floating_point():
                    tensor.lerp_(old[name].to(tensor), 1 - _NEW_SHARE)
