"""One training step of EDA-PSeg: Equation 6."""

from typing import Any

import numpy as np
import torch
from torch import Tensor

from edapseg_core.data.batches import Batch
from edapseg_core.labels import UNOBSERVED
from edapseg_core.methods.eda_pseg import self_training
from edapseg_core.methods.eda_pseg.adapter import GraphMatchingAdapter, GraphSettings
from edapseg_core.methods.eda_pseg.nodes import Nodes, sample_nodes
from edapseg_core.methods.eda_pseg.sam import SamSegments
from edapseg_core.methods.eda_pseg.self_training import SelfTrainingSettings, Teacher
from edapseg_core.methods.supervised import Supervised
from edapseg_core.networks.heads import resize


class EdaPseg(Supervised):
    def __init__(
        self,
        *supervised: Any,
        settings: SelfTrainingSettings,
        graph: GraphSettings | None,
        sam: SamSegments | None,
    ) -> None:
        super().__init__(*supervised)
        self.settings, self.sam, self.classes = settings, sam, len(self.class_names)
        self.teacher = Teacher(self.network, settings.momentum)
        self.adapter = (
            GraphMatchingAdapter(self.network.width, self.classes, graph) if graph else None
        )

    @property
    def progress(self) -> float:
        return self.global_step / self.trainer.max_steps

    def on_train_start(self) -> None:
        if self.sam:
            self.sam.model.to(self.device)

    def losses(self, batch: Batch) -> dict[str, Tensor]:
        """L = l_seg + l_mixup + γ l_graph."""
        pseudo_labels, quality = self.label_target(batch)
        losses = {**super().losses(batch), "mixed": self.mixup_loss(batch, pseudo_labels, quality)}
        if self.adapter:
            graph = self.adapter.settings
            weight = graph.weight * (min(1, self.progress / graph.ramp) if graph.ramp else 1)
            terms = self.graph_losses(self.adapter, batch, pseudo_labels)
            losses |= {name: weight * term for name, term in terms.items()}
        return losses

    @torch.no_grad()
    def label_target(self, batch: Batch) -> tuple[Tensor, Tensor]:
        """The teacher's labels for the target crops, at the loss's pixels, and their weight."""
        self.teacher.follow(self.network, self.global_step)
        filled = self.thin(batch["filled"])
        logits = resize(self.teacher.network(batch["target"]).float(), filled.shape)
        labels, quality = self_training.pseudo_labels(logits, filled, self.settings)
        if self.sam and 4 * self.progress % 1 >= 0.7:  # the last 30% of each quarter
            segments = torch.from_numpy(np.stack([self.sam(window) for window in batch["windows"]]))
            labels = self_training.vote(labels, self.thin(segments).to(self.device), self.classes)
        unknown = (labels == self.classes - 1).sum() / filled.sum().clamp(min=1)
        self.log_dict({"pseudo/quality": quality, "pseudo/unknown": unknown}, batch_size=1)
        return labels, quality

    def mixup_loss(self, batch: Batch, pseudo_labels: Tensor, quality: Tensor) -> Tensor:
        """Cross-entropy on target crops with source classes pasted in, which weigh 1."""
        pasted = self_training.class_mix_mask(batch["labels"])
        mixed = torch.where(pasted[..., None], batch["source"], batch["target"])
        logits = self.network(self_training.strong_augmentation(mixed))
        pasted = self.thin(pasted)
        labels = torch.where(pasted, self.thin(batch["labels"]), pseudo_labels)
        weighted = self.cross_entropy(logits, labels) * torch.where(pasted, 1.0, quality)
        return weighted.sum() / (pasted | self.thin(batch["filled"])).sum().clamp(min=1)

    def graph_losses(
        self, adapter: GraphMatchingAdapter, batch: Batch, pseudo_labels: Tensor
    ) -> dict[str, Tensor]:
        """A third pass, over the source and the unmixed target crops together."""
        features = self.network.features(torch.cat([batch["source"], batch["target"]]))
        with torch.no_grad():
            logits = self.network.classify(features)
        # Ignored source pixels stand in for the unknown class.
        source_labels = self.thin(batch["labels"]).clamp(max=self.classes - 1)
        labels = torch.cat([source_labels, pseudo_labels])[:, None]
        labels = torch.nn.functional.interpolate(labels, features.shape[2:], mode="nearest-exact")
        with torch.autocast(self.device.type, enabled=False):
            domains = []
            for part in zip(features.chunk(2), logits.chunk(2), labels.chunk(2), strict=True):
                pixels, scores, ids = (x.permute(0, 2, 3, 1).flatten(0, 2) for x in part)
                kept = ids[:, 0] != UNOBSERVED
                nodes = Nodes(pixels[kept].float(), ids[kept, 0].long())
                probabilities = scores[kept].float().softmax(dim=1)
                domains.append(sample_nodes(nodes, probabilities, adapter.settings.nodes_per_set))
            return adapter(*domains)
