"""Hallucinate (section 2.2.2): training the generator. Images are B x 3 x H x W, from -1 to 1."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
from pydantic import Field, NonNegativeFloat, PositiveFloat, PositiveInt
from torch import Tensor

from edapseg_core.data.batches import Batch
from edapseg_core.methods.dha.discriminators import frozen, patch_discriminator, verdict_loss
from edapseg_core.methods.supervised import Supervised
from edapseg_core.networks.generator import Generator, match_colours, to_unit
from edapseg_core.settings import Settings

Judge = Callable[[Tensor], Tensor]


class HallucinateSettings(Settings):
    steps: PositiveInt = 20000
    batch: int = Field(default=3, ge=2)  # two domains make the style loss's unlike pair
    width: PositiveInt = 64
    blocks: PositiveInt = 4
    learning_rate: PositiveFloat = 2e-4
    gan: NonNegativeFloat = 1
    semantic: NonNegativeFloat = 10
    style: NonNegativeFloat = 10
    generator: Path | None = None  # the `hallucinate` folder of another run, in place of training


def gan_losses(
    judge: Judge, fixed_judge: Judge, real: Tensor, translated: Tensor
) -> tuple[Tensor, Tensor]:
    """L_GAN in its least-squares form: the generator's loss, and the discriminator's."""
    judging = verdict_loss(judge(real), True, True) + verdict_loss(
        judge(translated.detach()), False, True
    )
    return verdict_loss(fixed_judge(translated), True, True), judging


def style_losses(
    judge: Judge,
    fixed_judge: Judge,
    exemplars: Tensor,
    targets: Tensor,
    domains: Tensor,
    translated: Tensor,
) -> tuple[Tensor, Tensor]:
    """Equation 1: the generator's loss, and the pair discriminator's.

    Row i of `exemplars` and of `targets` is from domain `domains[i]`, and guided `translated[i]`.
    """

    def pair(others: Tensor) -> Tensor:
        return torch.cat([exemplars, others], dim=1)

    judging = verdict_loss(judge(pair(targets)), True, False)
    judging = judging + verdict_loss(judge(pair(translated.detach())), False, False)
    if (unlike := domains != domains.roll(1)).any():
        judging = judging + verdict_loss(judge(pair(targets.roll(1, 0))[unlike]), False, False)
    return verdict_loss(fixed_judge(pair(translated)), True, False), judging


class Hallucinate(Supervised):
    """`network` is the source-trained segmenter of the semantic loss, and stays as it is."""

    def __init__(self, *supervised: Any, settings: HallucinateSettings) -> None:
        super().__init__(*supervised)
        self.settings = settings
        self.network.requires_grad_(False)
        self.generator = Generator(settings.width, settings.blocks)
        self.realism = patch_discriminator(3, settings.width, layers=4, spectral=True)
        self.likeness = patch_discriminator(6, settings.width, layers=5)
        self.samples: Tensor | None = None  # source, exemplar and translation, for the grid

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        self.network.eval()
        pixels = self.generator(batch["source"], batch["exemplars"])
        self.samples = torch.stack([batch["source"], batch["exemplars"], pixels.detach().byte()])
        translated, exemplars, targets = map(to_unit, (pixels, batch["exemplars"], batch["target"]))
        gan, realism = gan_losses(self.realism, frozen(self.realism), targets, translated)
        # The segmenter has never seen darkness or fog, and would punish them as lost content.
        logits = self.network(match_colours(pixels, batch["source"]))
        semantic = self.cross_entropy(logits, self.thin(batch["labels"])).mean()
        losses = {
            "gan": self.settings.gan * gan,
            "realism": realism,
            "semantic": self.settings.semantic * semantic,
        }
        if self.settings.style:
            judges = (self.likeness, frozen(self.likeness))
            style, losses["likeness"] = style_losses(
                *judges, exemplars, targets, batch["domains"], translated
            )
            losses["style"] = self.settings.style * style
        return losses

    def configure_optimizers(self) -> Any:
        trained = [parameter for parameter in self.parameters() if parameter.requires_grad]
        return self.scheduled(
            torch.optim.Adam(trained, self.settings.learning_rate, (0.5, 0.999)), warm_up_steps=0
        )
