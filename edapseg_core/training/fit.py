"""Fitting one network with Lightning, from the start or from where it stopped."""

import logging
import os
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, LightningDataModule, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from torch import nn
from torch.utils.data import DataLoader

from edapseg_core.data.batches import ScoredImages, TrainingBatches
from edapseg_core.data.census import take_census
from edapseg_core.errors import InputError
from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.media.pipeline import WORKERS
from edapseg_core.training.assembly import make_method, read_start
from edapseg_core.training.bank_filling import FillBank
from edapseg_core.training.checkpoints import LAST, AtomicCheckpointIO, KeepLast
from edapseg_core.training.keeping import BlendBack, KeepStatistics
from edapseg_core.training.monitoring import Monitor, StepBar
from edapseg_core.training.recipe import Recipe

log = logging.getLogger(__name__)


class Loaders(LightningDataModule):
    trainer: Trainer

    def __init__(self, batches: TrainingBatches, scored: Dataset | None, workers: int) -> None:
        super().__init__()
        self.batches, self.scored, self.workers = batches, scored, workers

    def train_dataloader(self) -> DataLoader[Any]:
        return self._loader(self.batches, _RemainingSteps(self.trainer))

    def val_dataloader(self) -> Any:
        if self.scored is None:
            return []
        own_share = range(self.trainer.global_rank, len(self.scored), self.trainer.world_size)
        return self._loader(ScoredImages(self.scored), own_share)

    def _loader(self, dataset: Any, keys: Any) -> DataLoader[Any]:
        pinned = self.trainer.strategy.root_device.type == "cuda"
        return DataLoader(dataset, None, sampler=keys, num_workers=self.workers, pin_memory=pinned)


class _RemainingSteps:
    """The whole run is one epoch, so the step is the position in the data."""

    def __init__(self, trainer: Trainer) -> None:
        self.trainer = trainer

    def __len__(self) -> int:
        return self.trainer.max_steps

    def __iter__(self) -> Iterator[tuple[int, int]]:
        return (
            (step, self.trainer.global_rank) for step in range(self.trainer.global_step, len(self))
        )


class _SeedEachStep(Callback):
    """With this, a checkpoint needs no generator's state."""

    def __init__(self, seed: int) -> None:
        self.seed = seed

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        entropy = np.random.SeedSequence([self.seed, trainer.global_step, trainer.global_rank])
        torch.manual_seed(int(entropy.generate_state(1)[0]))


def fit(
    recipe: Recipe,
    out: Path,
    batches: TrainingBatches,
    note: str = "",
    callbacks: Sequence[Callback] = (),
) -> None:
    """`note` describes any training data that the recipe's source and target do not."""
    data, resuming = recipe.data, (out / LAST).is_file()
    scored = Dataset(data.scored, batches.class_names, "scored") if data.scored else None
    if scored:
        take_census(scored)
    method = make_method(recipe, batches, resuming)

    datasets = [sampler.dataset for sampler in (batches.sources[0], batches.target) if sampler]
    notes = [note]
    if recipe.network.bank and data.target:
        notes.append(f"{Dataset(data.target, batches.class_names, 'target')}, in the feature bank")
    training_data = "; ".join(filter(None, [*map(str, datasets), *notes]))
    if recipe.start_from and recipe.keep_start:
        callbacks = [*callbacks, BlendBack(read_start(recipe.start_from)[1], recipe.keep_start)]
    if recipe.start_from and recipe.keep_statistics:
        callbacks = [*callbacks, KeepStatistics()]
    trainer = make_trainer(
        recipe, out, [*callbacks, FillBank(recipe), KeepLast(out, recipe, training_data)], scored
    )
    on_gpu = trainer.strategy.root_device.type == "cuda"
    if not on_gpu:
        keep_depthwise_in_fp32(method.network)
    workers = WORKERS * on_gpu if data.workers is None else data.workers
    loaders = Loaders(batches, scored, workers)
    with warnings.catch_warnings():
        # Lightning's advice on workers, resuming mid-epoch and frozen modules does not apply here.
        warnings.filterwarnings("ignore", module="lightning")
        trainer.fit(method, loaders, ckpt_path=out / LAST if resuming else None, weights_only=True)
        if scored and recipe.steps % recipe.validate_every:
            trainer.validate(method, loaders, verbose=False)


def keep_depthwise_in_fp32(network: nn.Module) -> None:
    """On a CPU, the bfloat16 backward pass of these layers is up to twenty times slower."""
    for layer in network.modules():
        if isinstance(layer, nn.Conv2d) and layer.groups > 1:
            layer.__class__ = _Fp32Conv2d if type(layer) is nn.Conv2d else type(layer)


class _Fp32Conv2d(nn.Conv2d):
    def forward(self, input: torch.Tensor) -> torch.Tensor:
        with torch.autocast("cpu", enabled=False):
            return super().forward(input.float()).to(input.dtype)


def make_trainer(
    recipe: Recipe, out: Path, callbacks: list[Callback], scored: Dataset | None = None
) -> Trainer:
    on_gpu = recipe.accelerator != "cpu" and torch.cuda.is_available()
    if recipe.accelerator == "cuda" and not on_gpu:
        raise InputError(
            "accelerator=cuda, but PyTorch finds no GPU; check the driver, or use cpu."
        )
    precision = recipe.precision
    if precision == "auto":
        native_bf16 = (
            torch.cuda.is_bf16_supported(False) if on_gpu else torch.cpu._is_avx512_bf16_supported()
        )
        precision = "bf16-mixed" if native_bf16 else "16-mixed" if on_gpu else "32-true"
    devices = recipe.devices or int(os.environ.get("LOCAL_WORLD_SIZE", 1))
    machines = int(os.environ.get("GROUP_WORLD_SIZE", 1))  # both are set by torchrun
    for name in ("lightning.pytorch", "lightning.fabric"):
        logging.getLogger(name).setLevel(logging.WARNING)
    log.info(
        "Training on %d x %s in %s.", devices * machines, "GPU" if on_gpu else "CPU", precision
    )
    logger = TensorBoardLogger(out, name="", version="tensorboard", default_hp_metric=False)
    monitor = Monitor(out, logger, recipe.validate_every, scored)
    return Trainer(
        accelerator="cuda" if on_gpu else "cpu",
        devices=devices,
        num_nodes=machines,
        # A step without graph nodes leaves the adapter unused.
        strategy="ddp_find_unused_parameters_true" if devices * machines > 1 else "auto",
        precision=precision,
        plugins=[AtomicCheckpointIO()],
        logger=logger,
        callbacks=[_SeedEachStep(recipe.seed), *callbacks, monitor, StepBar(refresh_rate=5)],
        max_steps=recipe.steps,
        val_check_interval=recipe.validate_every,
        check_val_every_n_epoch=None,
        limit_val_batches=None if scored else 0,
        num_sanity_val_steps=0 if recipe.network.bank else -1,  # the bank is empty until then
        log_every_n_steps=min(20, recipe.steps),
        enable_checkpointing=False,
        enable_model_summary=False,
        use_distributed_sampler=False,
        benchmark=on_gpu,
    )
