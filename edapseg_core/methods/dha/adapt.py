"""Adapt (section 2.2.3): one output-space discriminator for each latent domain."""

from typing import Any, Literal

import torch
from pydantic import NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor, nn

from edapseg_core.data.batches import Batch
from edapseg_core.methods.dha.discriminators import (
    Together,
    frozen,
    patch_discriminator,
    verdict_loss,
)
from edapseg_core.methods.supervised import Supervised
from edapseg_core.networks.heads import resize
from edapseg_core.settings import Settings


class AdaptSettings(Settings):
    weight: NonNegativeFloat = 0.01  # λ_out
    form: Literal["adaptseg", "advent"] = "adaptseg"
    domain_wise: bool = True  # false: one discriminator for the whole target
    least_squares: bool = False
    width: PositiveInt = 64
    learning_rate: PositiveFloat = 1e-4


def output_space(logits: Tensor, form: str) -> Tensor:
    """What a discriminator sees of B x K x H x W logits: p for AdaptSeg, -p log p for Advent."""
    log = logits.float().log_softmax(dim=1)
    return log.exp() if form == "adaptseg" else -log.exp() * log


def output_losses(
    judge: nn.Module, source: Tensor, target: Tensor, least_squares: bool
) -> tuple[Tensor, Tensor]:
    """Equation 2 for one domain: the segmenter's loss, and the discriminator's."""
    judging = verdict_loss(judge(source.detach()), True, least_squares)
    judging = judging + verdict_loss(judge(target.detach()), False, least_squares)
    return verdict_loss(frozen(judge)(target), True, least_squares), judging


class Adapt(Supervised):
    def __init__(self, *supervised: Any, settings: AdaptSettings, domains: int) -> None:
        super().__init__(*supervised)
        self.settings, count = settings, domains if settings.domain_wise else 1
        self.judges = nn.ModuleList(
            patch_discriminator(len(self.class_names), settings.width) for _ in range(count)
        )

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """Equations 3 and 2, averaged over the batch's domains. Row i of the source has the style
        of row i of the target, if a generator has translated it."""
        labels, settings = self.thin(batch["labels"]), self.settings
        logits = [
            resize(self.network(pixels).float(), labels.shape)
            for pixels in (batch["source"], batch["target"])
        ]
        source, target = (output_space(side, settings.form) for side in logits)
        domains, terms = batch["domains"] % len(self.judges), []
        for domain in domains.unique().tolist():
            rows = domains == domain
            terms.append(
                output_losses(
                    self.judges[domain], source[rows], target[rows], settings.least_squares
                )
            )
        fooling, judging = (torch.stack(side).mean() for side in zip(*terms, strict=True))
        task = self.cross_entropy(logits[0], labels).mean()
        return {"source": task, "adversarial": settings.weight * fooling, "discriminators": judging}

    def configure_optimizers(self) -> Any:
        judging = torch.optim.Adam(
            self.judges.parameters(), self.settings.learning_rate, (0.9, 0.99)
        )
        both = Together(self.optimiser(self.network), judging)
        return self.scheduled(both, self.optimiser_settings.warm_up_steps)
