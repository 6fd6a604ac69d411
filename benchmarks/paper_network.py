"""EDA-PSeg at its published size, on the CPU, with random weights and rendered images.

    python benchmarks/paper_network.py step SCRATCH       a step of `c2d` against its bare passes
    python benchmarks/paper_network.py inference SCRATCH  its export against SegFormer-B5

`inference` exports the run that `step` leaves behind.
"""

import resource
import subprocess
import sys
import time
import timeit
from pathlib import Path

import cv2
import numpy as np
import typer

from edapseg_core import Segmenter
from edapseg_core.media.images import write_image
from edapseg_core.media.street import Street

app = typer.Typer()
RAW_IDS = np.uint8([23, 11, 17, 7, 8, 21, 20, 13, 26, 24, 25, 27])  # Cityscapes', by street class


@app.command()
def step(scratch: Path, steps: int = 4, encoder: str = "mit_b5") -> None:
    import torch
    from lightning import Callback

    from edapseg_core.data.crops import Window
    from edapseg_core.methods.eda_pseg.method import EdaPseg
    from edapseg_core.training.assembly import make_batches, make_method
    from edapseg_core.training.checkpoints import KeepLast
    from edapseg_core.training.fit import Loaders, make_trainer
    from edapseg_core.training.recipe import load_recipe

    view = Street(1).render(2048)
    write_image(scratch / "source/leftImg8bit/train/a/1_leftImg8bit.png", view.rgb)
    write_image(scratch / "source/gtFine/train/a/1_gtFine_labelIds.png", RAW_IDS[view.labels])
    write_image(scratch / "target/1.jpg", view.rgb[312:712])
    paths = [f"data.{role}={scratch / role}" for role in ("source", "target")]
    sizes = [
        f"steps={steps}",
        f"network.encoder={encoder}",
        "sam=sam",
        "sam_grid=2",
        "accelerator=cpu",
    ]
    recipe = load_recipe(
        "c2d", [*paths, *sizes, "data.scored=null", "network.pretrained=false", "validate_every=99"]
    )
    method = make_method(recipe, batches := make_batches(recipe))
    for left in (0, 1024, 2048):  # warms the cache
        method.sam(Window(0, (2621, 512), min(left + 256, 2109), 0, 512, False))
    EdaPseg.progress = 0.24  # where SAM refines, and the graph loss is at full weight
    whole, bare = [], []

    class Stopwatch(Callback):
        """After each real step, the same passes with nothing around them."""

        def on_train_start(self, trainer, module):
            self.start = time.perf_counter()

        def on_train_batch_end(self, trainer, module, outputs, batch, index):
            whole.append(time.perf_counter() - self.start)
            module.zero_grad()
            start, network = time.perf_counter(), module.network
            with trainer.precision_plugin.forward_context():
                with torch.no_grad():
                    module.teacher.network(batch["target"])
                both = torch.cat([batch["source"], batch["target"]])
                outputs = [
                    network(batch["source"]),
                    network(batch["target"]),
                    network.features(both),
                ]
            sum(output.float().square().mean() for output in outputs).backward()
            bare.append(time.perf_counter() - start)
            module.zero_grad()
            self.start = time.perf_counter()

    callbacks = [Stopwatch(), KeepLast(scratch / "run", recipe, "a rendered street")]
    make_trainer(recipe, scratch / "run", callbacks).fit(method, Loaders(batches, None, workers=0))
    whole, bare = np.median(whole[1:]), np.median(bare[1:])
    print(f"A step: {whole:.2f} s. Its bare passes: {bare:.2f} s. Overhead: {whole / bare - 1:.1%}")


@app.command()
def inference(scratch: Path) -> None:
    if not (model := scratch / "c2d.edapseg").is_file():
        subprocess.run(
            [sys.executable, "-m", "edapseg_core.cli", "export", scratch / "run", "--out", model],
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
    app()
