"""The exported paper network against `transformers`' SegFormer-B5, at 2048x400 on the CPU.

python benchmarks/training_step.py c2d SCRATCH
python benchmarks/paper_network.py SCRATCH

It exports the run that the first command leaves behind. Both have random weights.
"""

import resource
import subprocess
import sys
import timeit
from pathlib import Path

import cv2
import numpy as np
import typer

from edapseg_core import Segmenter
from edapseg_core.media.street import Street


def main(scratch: Path) -> None:
    if not (model := scratch / "c2d.edapseg").is_file():
        subprocess.run(
            [sys.executable, "-m", "edapseg_core.cli", "export", scratch / "c2d", "--out", model],
            check=True,
        )
    frame, segmenter = np.ascontiguousarray(Street().render(2048).rgb[312:712]), Segmenter(model)
    segmenter(frame)
    megabytes = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e3

    # Only now, so that the memory above is the robot side's alone.
    import torch
    from transformers import SegformerConfig, SegformerForSemanticSegmentation

    sizes = {
        "hidden_sizes": [64, 128, 320, 512],
        "depths": [3, 6, 40, 3],
        "decoder_hidden_size": 768,
    }
    peer = SegformerForSemanticSegmentation(SegformerConfig(num_labels=14, **sizes)).eval()

    @torch.inference_mode()
    def theirs():
        logits = peer((torch.from_numpy(frame).permute(2, 0, 1)[None] - 115.0) / 58).logits
        return cv2.resize(
            logits[0].argmax(0).byte().numpy(), (2048, 400), interpolation=cv2.INTER_NEAREST
        )

    rounds = [
        [timeit.timeit(run, number=1) for run in (lambda: segmenter(frame).semantic, theirs)]
        for _ in range(5)
    ]
    ours, eager = np.median(rounds, axis=0)
    print(
        f"{segmenter.backend}: {ours:.2f} s in {megabytes:.0f} MB. "
        f"SegFormer-B5, eager: {eager:.2f} s. {eager / ours:.2f}x"
    )


if __name__ == "__main__":
    typer.run(main)
