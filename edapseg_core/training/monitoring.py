"""What a run shows of itself: scores, sample overlays and the adapter's graph."""

import json
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import torch
from lightning import Callback, Trainer
from lightning.pytorch.loggers import TensorBoardLogger
from matplotlib.figure import Figure
from sklearn.manifold import TSNE

from edapseg_core.evaluation.metrics import Tally
from edapseg_core.geometry.views import resample
from edapseg_core.labels import palette
from edapseg_core.media.overlay import tint
from edapseg_core.methods.eda_pseg.adapter import Graph
from edapseg_core.methods.eda_pseg.matching import matching_labels
from edapseg_core.storage import write_atomically

_OVERLAYS = 4


class Monitor(Callback):
    """Writes to TensorBoard at each validation, and the latest scores to `scores.json`."""

    def __init__(self, out: Path, logger: TensorBoardLogger, every: int) -> None:
        self.out, self.logger, self.every = out, logger, every

    def on_validation_start(self, trainer: Trainer, module: Any) -> None:
        self.tally = Tally(module.class_names)

    def on_validation_batch_end(
        self,
        trainer: Trainer,
        module: Any,
        outputs: Any,
        batch: Any,
        batch_idx: int,
        dataloader_idx: int = 0,
    ) -> None:
        pixels, label, prediction = (tensor.cpu().numpy() for tensor in (*batch, outputs))
        self.tally.add(label, prediction)
        if batch_idx < _OVERLAYS and trainer.is_global_zero:
            rgb = resample(pixels[0], label.shape[::-1])
            pair = np.vstack([tint(rgb, ids, module.class_names) for ids in (prediction, label)])
            tag = f"prediction over label/{batch_idx}"
            self.logger.experiment.add_image(tag, pair, trainer.global_step, dataformats="HWC")

    def on_validation_end(self, trainer: Trainer, module: Any) -> None:
        counts = torch.from_numpy(self.tally.confusion).to(module.device)
        self.tally.confusion = trainer.strategy.reduce(counts, reduce_op="sum").cpu().numpy()
        if not trainer.is_global_zero:
            return
        scores, step = self.tally.scores(), trainer.global_step
        for group, values in {"score": scores.summary(), "iou": scores.iou}.items():
            for name, value in values.items():
                if value is not None:
                    self.logger.experiment.add_scalar(f"{group}/{name}", value, step)
        summary = ", ".join(f"{k} {v:.2f}" for k, v in scores.summary().items() if v is not None)
        module.print(f"Step {step}: {summary}")
        write_atomically(
            self.out / "scores.json",
            json.dumps({"step": step, **asdict(scores)}, indent=2).encode(),
        )

    def on_train_batch_end(self, trainer: Trainer, module: Any, *_: Any) -> None:
        due = trainer.global_step % self.every == 0 or trainer.global_step == trainer.max_steps
        graph = getattr(getattr(module, "adapter", None), "latest", None)
        if due and graph and trainer.is_global_zero:
            self.logger.experiment.add_figure(
                "graph", plot_graph(graph, module.class_names), trainer.global_step, close=False
            )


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
