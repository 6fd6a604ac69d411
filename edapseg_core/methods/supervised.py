"""Training on labelled crops. Every other method builds on this one."""

from collections.abc import Sequence
from functools import partial
from typing import Any, Literal

import numpy as np
import torch
import torch.nn.functional as F
from lightning import LightningModule
from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt
from torch import Tensor, nn

from edapseg_core.data.batches import Batch
from edapseg_core.errors import EdapsegError
from edapseg_core.labels import GROUND, UNKNOWN, UNOBSERVED, membership
from edapseg_core.methods.losses import dice, false_specks, ground_on_obstacles, missed_specks
from edapseg_core.networks.generator import Generator
from edapseg_core.networks.heads import resize
from edapseg_core.networks.network import Network
from edapseg_core.settings import Settings

_NORMS = (nn.LayerNorm, nn.BatchNorm2d, nn.GroupNorm)


class OptimiserSettings(Settings):
    """A linear warm-up, and then a polynomial decay to zero."""

    kind: Literal["adamw", "sgd"] = "adamw"
    learning_rate: PositiveFloat = 6e-5  # of the encoder
    head_factor: PositiveFloat = 10  # for everything else
    weight_decay: NonNegativeFloat = 0.01
    warm_up_steps: NonNegativeInt = 1500
    decay_power: PositiveFloat = 1


class LossSettings(Settings):
    stride: PositiveInt = 1  # only every nth row and column counts, which is cheaper on a CPU
    class_balance: float = Field(default=0, ge=0, le=1)  # weights are frequency to minus this
    overlap: NonNegativeFloat = 0  # the weight of a Dice loss
    caution: NonNegativeFloat = 0  # the weight of a loss on obstacles called ground
    specks: NonNegativeFloat = 0  # the weight of a loss on small unknown objects
    alarms: NonNegativeFloat = 0  # the weight of a loss on each crop's worst false alarm


class Supervised(LightningModule):
    class_weights: Tensor
    ground: Tensor

    def __init__(
        self,
        network: Network,
        class_names: Sequence[str],
        frequencies: np.ndarray,
        optimiser: OptimiserSettings,
        loss: LossSettings,
        ground: Sequence[str] = GROUND,
    ) -> None:
        """`frequencies` is K float: each class's share of the labelled pixels."""
        super().__init__()
        self.network, self.class_names = network, tuple(class_names)
        self.optimiser_settings, self.loss_settings, self.stride = optimiser, loss, loss.stride
        weights = np.where(frequencies > 0, frequencies, frequencies.max()) ** -loss.class_balance
        scaled = torch.tensor(weights / (weights @ frequencies), dtype=torch.float32)
        self.register_buffer("class_weights", scaled, persistent=False)
        self.register_buffer(
            "ground", torch.from_numpy(membership(class_names, ground)), persistent=False
        )
        # If set, every method learns from its translations.
        self.translator: Generator | None = None

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """The terms of the objective, by name, each with its weight applied."""
        return self.source_losses(self.network(batch["source"]), self.thin(batch["labels"]))

    def source_losses(self, logits: Tensor, labels: Tensor) -> dict[str, Tensor]:
        """For B x K x h x w `logits` and thinned B x H x W `labels`."""
        settings, logits = self.loss_settings, resize(logits.float(), labels.shape).contiguous()
        losses = {"source": self.cross_entropy(logits, labels).mean()}
        if settings.overlap:
            losses["overlap"] = settings.overlap * dice(logits, labels)
        if settings.caution:
            known = logits[:, : len(self.class_names) - (UNKNOWN in self.class_names)]
            losses["caution"] = settings.caution * ground_on_obstacles(known, labels, self.ground)
        if settings.specks and UNKNOWN in self.class_names:
            losses["specks"] = settings.specks * missed_specks(logits, labels)
        if settings.alarms and UNKNOWN in self.class_names:
            losses["alarms"] = settings.alarms * false_specks(logits, labels)
        return losses

    def thin(self, maps: Tensor) -> Tensor:
        """B x S x S to the pixels that the loss looks at."""
        return maps[:, self.stride // 2 :: self.stride, self.stride // 2 :: self.stride]

    def cross_entropy(self, logits: Tensor, labels: Tensor) -> Tensor:
        """B x H x W from B x K x h x w `logits` and B x H x W `labels`; 0 where they are 255."""
        return F.cross_entropy(
            resize(logits.float(), labels.shape),
            labels.long(),
            self.class_weights,
            ignore_index=UNOBSERVED,
            reduction="none",
        )

    def training_step(self, batch: Batch) -> Tensor:
        if self.translator:
            with torch.no_grad():
                batch["source"] = (
                    self.translator(batch["source"], batch["exemplars"]).round().byte()
                )
        losses = self.losses(batch)
        total = torch.stack(list(losses.values())).sum()
        if not total.isfinite():
            terms = ", ".join(f"{name} {value.item():.3g}" for name, value in losses.items())
            raise EdapsegError(
                f"The loss is not finite at step {self.global_step} ({terms}). The last checkpoint "
                "is intact; resume with precision=32-true, or start_from it at a lower rate."
            )
        self.log_dict({f"loss/{name}": value for name, value in losses.items()}, batch_size=1)
        self.log("loss", total, prog_bar=True, logger=False, batch_size=1)
        return total

    def validation_step(self, batch: tuple[Tensor, Tensor, int]) -> Tensor:
        """H x W uint8 classes. As in the papers, logits are resized to the label's size first."""
        pixels, label, _ = batch
        logits = resize(self.network(pixels).float(), label.shape)
        return logits.permute(0, 2, 3, 1).argmax(dim=-1)[0].byte()

    def transfer_batch_to_device(
        self, batch: Any, device: torch.device, dataloader_idx: int
    ) -> Any:
        if isinstance(batch, dict):  # Lightning's own refuses the frozen windows
            return {
                k: v.to(device, non_blocking=True) if isinstance(v, Tensor) else v
                for k, v in batch.items()
            }
        return super().transfer_batch_to_device(batch, device, dataloader_idx)

    def configure_optimizers(self) -> Any:
        return self.scheduled(self.optimiser(self), self.optimiser_settings.warm_up_steps)

    def optimiser(self, module: nn.Module) -> torch.optim.Optimizer:
        settings, encoder = self.optimiser_settings, self.network.encoder
        in_encoder = set(encoder.parameters())
        in_norms = {p for m in encoder.modules() if isinstance(m, _NORMS) for p in m.parameters()}
        trained = [p for p in module.parameters() if p.requires_grad]
        groups: list[dict[str, Any]] = [
            {"params": [p for p in trained if p in in_encoder and p not in in_norms]},
            {"params": [p for p in trained if p in in_norms], "weight_decay": 0.0},
            {
                "params": [p for p in trained if p not in in_encoder],
                "lr": settings.learning_rate * settings.head_factor,
            },
        ]
        kind = (
            torch.optim.AdamW
            if settings.kind == "adamw"
            else partial(torch.optim.SGD, momentum=0.9)
        )
        return kind(
            groups, settings.learning_rate, weight_decay=settings.weight_decay, foreach=True
        )

    def scheduled(self, optimiser: torch.optim.Optimizer, warm_up_steps: int) -> dict[str, Any]:
        def factor(step: int) -> float:
            left = 1 - step / self.trainer.max_steps  # `adapt` moves the end as it goes
            rise = min(1, (step + 1) / (warm_up_steps + 1))
            return rise * left**self.optimiser_settings.decay_power

        schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, factor)
        return {"optimizer": optimiser, "lr_scheduler": {"scheduler": schedule, "interval": "step"}}
