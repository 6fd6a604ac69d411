"""`accurate`, from a 2048x400 frame to full-size masks, against its own backbone in `transformers`.

    python benchmarks/accurate.py

The backbone gets the frame at the nearest multiple of its patch, and has no head or margin.
"""

import numpy as np
import torch
import typer
from timing import interleaved
from transformers import Dinov2Model

from edapseg_core import Segmenter
from edapseg_core.media.street import Street


def main(threads: int = 2, rounds: int = 5) -> None:
    torch.set_num_threads(threads)
    frame = np.ascontiguousarray(Street().render(2048).rgb[312:712])
    segmenter = Segmenter("accurate", backend="openvino", threads=threads)
    backbone = Dinov2Model.from_pretrained("facebook/dinov2-small").eval()
    image = torch.from_numpy(frame[:392, :2044]).permute(2, 0, 1)[None] / 255

    def ours():
        result = segmenter(frame)
        return result.semantic, result.unknown

    def eager(bfloat16):
        with torch.inference_mode(), torch.autocast("cpu", enabled=bfloat16):
            return backbone(image)

    contenders = {
        "edapseg accurate": ours,
        "DINOv2-small alone": lambda: eager(False),
        "DINOv2-small alone, bfloat16": lambda: eager(True),
    }
    interleaved(contenders, rounds, calls=1)


if __name__ == "__main__":
    typer.run(main)
