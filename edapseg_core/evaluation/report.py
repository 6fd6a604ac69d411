"""The papers' table, and a one-page HTML report with the worst frames."""

from pathlib import Path

import numpy as np

from edapseg_core.evaluation import page
from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.evaluation.evaluate import Evaluation
from edapseg_core.media.overlay import tint
from edapseg_core.runtime import Segmenter

_WORST_FRAMES = 6


def score_table(evaluation: Evaluation) -> list[list[str]]:
    """A header, a row for each class and a row for each summary score; a column a domain."""
    domains = evaluation.scores.domains
    columns, rows = [evaluation.scores.overall, *domains.values()], [["", "all", *domains]]
    for section in ([scores.iou for scores in columns], [scores.summary() for scores in columns]):
        for name, overall in section[0].items():
            if overall is not None:
                rows.append(
                    [name, *("-" if c[name] is None else f"{c[name]:.2f}" for c in section)]
                )
    return rows + [[name, f"{miou:.2f}"] for name, miou in evaluation.scores.compound.items()]


def write_report(
    path: Path, segmenter: Segmenter, dataset: Dataset, evaluation: Evaluation
) -> None:
    names, figures = segmenter.class_names, []
    for index in np.argsort(evaluation.error_rates)[::-1][:_WORST_FRAMES]:
        rgb, label = dataset.load(index)
        pictures = (rgb, tint(rgb, label, names), tint(rgb, segmenter(rgb).semantic, names))
        name = dataset.samples[index].image.relative_to(dataset.root)
        caption = f"{name}: {evaluation.error_rates[index]:.0%} of labelled pixels wrong"
        figures.append(page.figure(caption, pictures))
    page.write(
        path,
        f"{segmenter.model.path.name} with {segmenter.backend} on {dataset}",
        page.table(score_table(evaluation)),
        page.heading("Worst frames: image, label, prediction"),
        page.legend(names),
        *figures,
    )
