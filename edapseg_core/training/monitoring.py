"""What a run shows of itself: progress, scores, overlays, translations and the adapter's graph."""

from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer
from lightning.pytorch.callbacks import TQDMProgressBar
from lightning.pytorch.loggers import TensorBoardLogger
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.evaluation.domains import DomainTallies
from edapseg_core.evaluation.metrics import Tally
from edapseg_core.geometry.views import resample
from edapseg_core.labels import palette
from edapseg_core.media.images import write_image
from edapseg_core.media.overlay import tint
from edapseg_core.methods.dha.hallucinate import Hallucinate
from edapseg_core.methods.eda_pseg.adapter import Graph
from edapseg_core.methods.eda_pseg.matching import matching_labels
from edapseg_core.methods.eda_pseg.method import EdaPseg
from edapseg_core.storage import write_atomically

_OVERLAYS = 4


class StepBar(TQDMProgressBar):
    """Lightning's own loses its total in a resumed run, and in one whose steps follow the clock."""

    def on_train_start(self, *arguments: Any) -> None:
        super().on_train_start(*arguments)
        self.train_progress_bar.initial = self.train_progress_bar.n = self.trainer.global_step

    def on_train_batch_start(self, trainer: Trainer, *_: Any) -> None:
        self.train_progress_bar.total = trainer.max_steps


class Monitor(Callback):
    """Writes to TensorBoard every so many steps, and the latest scores to `scores.json`."""

    def __init__(
        self, out: Path, logger: TensorBoardLogger, every: int, scored: Dataset | None
    ) -> None:
        self.out, self.logger, self.every, self.scored = out, logger, every, scored

    def on_validation_start(self, trainer: Trainer, module: Any) -> None:
        assert self.scored
        self.tallies = DomainTallies(self.scored)

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        module: Any,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        pixels, label, prediction = (tensor.cpu().numpy() for tensor in (*batch[:2], outputs))
        (frame := Tally(module.class_names)).add(label, prediction)
        self.tallies.add(batch[2], frame)
        if batch_idx < _OVERLAYS and trainer.is_global_zero:
            rgb = resample(pixels[0], label.shape[::-1])
            pair = np.vstack([tint(rgb, ids, module.class_names) for ids in (prediction, label)])
            tag = f"prediction over label/{batch_idx}"
            self.logger.experiment.add_image(tag, pair, trainer.global_step, dataformats="HWC")

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        for tally in self.tallies.tallies:
            counts = torch.from_numpy(tally.confusion).to(module.device)
            tally.confusion = trainer.strategy.reduce(counts, reduce_op="sum").cpu().numpy()
        if not trainer.is_global_zero:
            return
        scores, step = self.tallies.scores(), trainer.global_step
        summary = {**scores.overall.summary(), **scores.compound}
        by_domain = {name: domain.miou for name, domain in scores.domains.items()}
        for group, values in {
            "score": summary,
            "iou": scores.overall.iou,
            "domain": by_domain,
        }.items():
            for name, value in values.items():
                if value is not None:
                    self.logger.experiment.add_scalar(f"{group}/{name}", value, step)
        shown = (
            f"{name} {value:.2f}"
            for name, value in (summary | by_domain).items()
            if value is not None
        )
        module.print(f"Step {step}: {', '.join(shown)}")
        write_atomically(self.out / "scores.json", scores.to_json(step=step).encode())

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        step, board = trainer.global_step, self.logger.experiment
        if not trainer.is_global_zero or (step % self.every and step != trainer.max_steps):
            return
        if isinstance(module, EdaPseg) and module.adapter and module.adapter.latest:
            board.add_figure(
                "graph", plot_graph(module.adapter.latest, module.class_names), step, close=False
            )
        if isinstance(module, Hallucinate) and module.samples is not None:
            grid = np.vstack([np.hstack(row) for row in module.samples.cpu().numpy()])
            board.add_image("source, exemplar, translation", grid, step, dataformats="HWC")
            write_image(self.out / "samples.jpg", grid)


def plot_graph(graph: Graph, class_names: tuple[str, ...]) -> Figure:
    """The matching matrix beside its labels (Figure 8), and a t-SNE of the nodes (Figure 5)."""
    figure = Figure((13, 4.2), layout="tight")
    matched, wanted, embedding = figure.subplots(1, 3)
    (source, rows), (target, columns) = (nodes.labels.cpu().sort() for nodes in graph[:2])
    matched.imshow(graph.matching.cpu()[rows][:, columns], aspect="auto")
    wanted.imshow(matching_labels(source, target, len(class_names) - 1), aspect="auto")
    features = torch.cat([graph.source.features, graph.target.features]).cpu().numpy()
    points = TSNE(
        perplexity=min(30, len(features) - 1), init="random", random_state=0
    ).fit_transform(features)
    for nodes, part, marker in zip(graph[:2], np.split(points, [len(source)]), "o^", strict=True):
        embedding.scatter(
            *part.T, s=16, c=palette(class_names)[nodes.labels.cpu()] / 255, marker=marker
        )
    matched.set_title("Matching, source by target")
    wanted.set_title("Pairs of one known class")
    embedding.set_title("Nodes: source circles, target triangles")
    return figure
