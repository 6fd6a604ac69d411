"""Checkpoints: Lightning's state, with the recipe and class names beside it."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
from lightning import Callback, LightningModule, Trainer
from lightning.pytorch.plugins.io import TorchCheckpointIO

from edapseg_core.errors import EdapsegError, InputError
from edapseg_core.networks.generator import Generator
from edapseg_core.networks.network import Network
from edapseg_core.settings import validate
from edapseg_core.storage import atomic
from edapseg_core.training.recipe import Recipe

FORMAT_VERSION = 1
LAST = "last.ckpt"


@dataclass(frozen=True)
class Checkpoint:
    path: Path
    recipe: Recipe
    class_names: tuple[str, ...]
    training_data: str
    step: int
    state: dict[str, torch.Tensor]

    def weights(self, part: str = "network") -> dict[str, torch.Tensor]:
        prefix = f"{part}."
        return {k.removeprefix(prefix): v for k, v in self.state.items() if k.startswith(prefix)}

    def generator(self) -> Generator:
        """Frozen, from a checkpoint of the hallucination stage."""
        settings = self.recipe.hallucinate
        if not settings or not (weights := self.weights("generator")):
            raise InputError(f"{self.path} holds no generator; give a run's `hallucinate` folder.")
        generator = Generator(settings.width, settings.blocks)
        generator.load_state_dict(weights)
        return generator.requires_grad_(False)

    def network(self) -> Network:
        settings = self.recipe.network.model_copy(update={"pretrained": False})
        network = Network(settings, len(self.class_names))
        network.load_state_dict(self.weights())
        return network.eval()


def read_checkpoint(run_or_file: Path) -> Checkpoint:
    path = run_or_file / LAST if run_or_file.is_dir() else run_or_file
    if not path.is_file():
        raise InputError(
            f"There is no checkpoint at {path}; give the --out folder of a training run."
        )
    try:
        state = torch.load(path, "cpu", weights_only=True, mmap=True)
        about = state["edapseg"]
    except (RuntimeError, OSError, pickle.UnpicklingError, KeyError, TypeError):
        raise InputError(f"{path} is damaged or is no edapseg checkpoint.") from None
    if about["version"] > FORMAT_VERSION:
        raise InputError(
            f"{path} has format {about['version']}, newer than this edapseg reads; upgrade it."
        )
    recipe = validate(Recipe, about["recipe"], path)
    return Checkpoint(
        path,
        recipe,
        tuple(about["classes"]),
        about["training_data"],
        state["global_step"],
        state["state_dict"],
    )


class AtomicCheckpointIO(TorchCheckpointIO):
    """Lightning's own goes through the temporary folder, and copies if that is on another disk."""

    def save_checkpoint(
        self, checkpoint: dict[str, Any], path: Any, storage_options: Any = None
    ) -> None:
        with atomic(Path(path)) as scratch, scratch.open("wb") as file:
            try:
                torch.save(checkpoint, file)
            except RuntimeError as error:  # it hides a full disk behind its own failure to close
                raise error.__context__ or error from None


class KeepLast(Callback):
    """Saves `last.ckpt`, and never one whose weights are not finite."""

    def __init__(self, out: Path, recipe: Recipe, training_data: str) -> None:
        self.path, self.recipe, self.training_data = out / LAST, recipe, training_data

    def on_train_batch_end(self, trainer: Trainer, module: LightningModule, *_: Any) -> None:
        step = trainer.global_step
        if step % self.recipe.checkpoint_every and step != trainer.max_steps:
            return
        if not all(tensor.isfinite().all() for tensor in module.state_dict().values()):
            raise EdapsegError(
                f"The weights are not finite at step {step}. The last checkpoint is intact; "
                "resume with precision=32-true, or start_from it at a lower rate."
            )
        trainer.save_checkpoint(self.path, weights_only=False)

    def on_save_checkpoint(self, trainer: Trainer, module: Any, state: dict[str, Any]) -> None:
        state["edapseg"] = {
            "version": FORMAT_VERSION,
            "recipe": self.recipe.model_dump(mode="json") | {"steps": trainer.max_steps},
            "classes": list(module.class_names),
            "training_data": self.training_data,
        }
