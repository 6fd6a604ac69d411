"""The papers' table, and a one-page HTML report with the worst frames."""

import base64
from html import escape
from pathlib import Path

import numpy as np

from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.evaluation.evaluate import Evaluation
from edapseg_core.geometry.views import resample
from edapseg_core.labels import colour
from edapseg_core.media.images import encode_image
from edapseg_core.media.overlay import tint
from edapseg_core.runtime import Segmenter
from edapseg_core.storage import write_atomically

_WORST_FRAMES = 6
_PAGE = """<!doctype html><html lang="en"><meta charset="utf-8"><title>{title}</title>
<style>
body {{ font: 15px system-ui; max-width: 80em; margin: 2em auto; padding: 0 1em }}
td, th {{ padding: .15em .8em; text-align: right }} td:first-child {{ text-align: left }}
figure {{ margin: 1.5em 0 }} img {{ width: 33.3% }} i {{ padding: 0 .6em; margin: 0 .3em 0 1em }}
</style>
<h1>{title}</h1><table>{table}</table>
<h2>Worst frames: image, label, prediction</h2><p>{legend}</p>{figures}</html>"""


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
        caption = escape(f"{name}: {evaluation.error_rates[index]:.0%} of labelled pixels wrong")
        images = "".join(map(_inline, pictures))
        figures.append(f"<figure><figcaption>{caption}</figcaption>{images}</figure>")
    page = _PAGE.format(
        title=escape(f"{segmenter.model.path.name} with {segmenter.backend} on {dataset}"),
        table="".join(
            f"<tr>{''.join(f'<td>{escape(cell)}</td>' for cell in row)}</tr>"
            for row in score_table(evaluation)
        ),
        legend="".join(f'<i style="background: rgb{colour(n)}"></i>{escape(n)}' for n in names),
        figures="".join(figures),
    )
    write_atomically(path, page.encode(errors="replace"))


def _inline(rgb: np.ndarray) -> str:
    small = resample(rgb, (640, max(1, 640 * rgb.shape[0] // rgb.shape[1])))
    encoded = base64.b64encode(encode_image(small, ".jpg")).decode()
    return f'<img alt="" src="data:image/jpeg;base64,{encoded}">'
