"""Self-contained HTML pages. Every text is escaped here, and nowhere else."""

import base64
from collections.abc import Iterable, Sequence
from html import escape
from pathlib import Path

import numpy as np

from edapseg_core.geometry.views import resample
from edapseg_core.labels import colour
from edapseg_core.media.images import encode_image
from edapseg_core.storage import write_atomically

_HEAD = """<!doctype html><html lang="en"><meta charset="utf-8"><style>
body { font: 15px system-ui; max-width: 80em; margin: 2em auto; padding: 0 1em }
td { padding: .15em .8em; text-align: right } td:first-child { text-align: left }
figure { margin: 1.5em 0 } i { padding: 0 .6em; margin: 0 .3em 0 1em }
</style>"""


def write(path: Path, title: str, *parts: str) -> None:
    """`parts` come from the other functions of this module."""
    text = f"{_HEAD}<title>{escape(title)}</title><h1>{escape(title)}</h1>{''.join(parts)}</html>"
    write_atomically(path, text.encode(errors="replace"))


def heading(text: str) -> str:
    return f"<h2>{escape(text)}</h2>"


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def table(rows: Iterable[Iterable[str]]) -> str:
    cells = ("".join(f"<td>{escape(cell)}</td>" for cell in row) for row in rows)
    return f"<table>{''.join(f'<tr>{row}</tr>' for row in cells)}</table>"


def legend(class_names: Iterable[str]) -> str:
    swatches = (f'<i style="background: rgb{colour(n)}"></i>{escape(n)}' for n in class_names)
    return f"<p>{''.join(swatches)}</p>"


def figure(caption: str, pictures: Sequence[np.ndarray]) -> str:
    """H x W x 3 uint8 RGB `pictures`: side by side or, if they are panoramas, stacked."""
    height, width = pictures[0].shape[:2]
    pixels, share = (1280, 100) if width > 3 * height else (640, 33.3)
    images = []
    for picture in pictures:
        small = resample(picture, (pixels, max(1, pixels * height // width)))
        encoded = base64.b64encode(encode_image(small, ".jpg")).decode()
        images.append(
            f'<img alt="" style="width: {share}%" src="data:image/jpeg;base64,{encoded}">'
        )
    return f"<figure><figcaption>{escape(caption)}</figcaption>{''.join(images)}</figure>"
