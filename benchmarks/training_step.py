"""A training step of `c2d` or `dha`, loading included, against its bare network passes.

python benchmarks/training_step.py c2d SCRATCH

At the published sizes, with random weights and a rendered image. With `--gpu`, it loads in worker
processes, as `edapseg train` does there, and leaves out SAM.
"""

import time
from pathlib import Path

import numpy as np
import torch
import typer
from lightning import Callback

from edapseg_core.data.crops import Window
from edapseg_core.media.images import write_image
from edapseg_core.media.pipeline import WORKERS
from edapseg_core.media.street import Street
from edapseg_core.methods.dha.discriminators import frozen
from edapseg_core.methods.eda_pseg.method import EdaPseg
from edapseg_core.networks.generator import Generator
from edapseg_core.networks.heads import resize
from edapseg_core.training.assembly import make_batches, make_method
from edapseg_core.training.checkpoints import KeepLast
from edapseg_core.training.fit import Loaders, make_trainer
from edapseg_core.training.recipe import load_recipe

RAW_IDS = np.uint8([23, 11, 17, 7, 8, 21, 20, 13, 26, 24, 25, 27])  # Cityscapes', by street class


def eda_pseg_passes(method, batch):
    """Teacher; student on the source and on the mix; and the graph pass's features."""
    with torch.no_grad():
        method.teacher.network(batch["target"])
    network, both = method.network, torch.cat([batch["source"], batch["target"]])
    return [network(batch["source"]), network(batch["target"]), network.features(both)]


def dha_passes(method, batch):
    """Generator; segmenter on both domains; and each discriminator's three."""
    with torch.no_grad():
        method.translator(batch["source"], batch["exemplars"])
    size = batch["labels"].shape
    source, target = (resize(method.network(batch[side]), size) for side in ("source", "target"))
    outputs = [source]
    for judge, real, fake in zip(method.judges, source.split(1), target.split(1), strict=True):
        outputs += [judge(real.detach()), judge(fake.detach()), frozen(judge)(fake)]
    return outputs


def now(method):
    if method.device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


class Stopwatch(Callback):
    """After each real step, it runs the same passes with nothing around them."""

    def __init__(self, passes):
        self.passes, self.whole, self.bare = passes, [], []

    def on_train_start(self, trainer, method):
        self.start = now(method)

    def on_train_batch_end(self, trainer, method, outputs, batch, index):
        self.whole.append(now(method) - self.start)
        method.zero_grad()
        start = now(method)
        with trainer.precision_plugin.forward_context():
            outputs = self.passes(method, batch)
        sum(output.mean() for output in outputs).backward()
        self.bare.append(now(method) - start)
        method.zero_grad()
        self.start = now(method)


def main(name: str, scratch: Path, steps: int = 4, gpu: bool = False) -> None:
    view = Street(1).render(2048)
    write_image(scratch / "source/leftImg8bit/train/a/1_leftImg8bit.png", view.rgb)
    write_image(scratch / "source/gtFine/train/a/1_gtFine_labelIds.png", RAW_IDS[view.labels])
    for number in range(3):
        write_image(scratch / f"target/{number}.jpg", view.rgb[312:712])
    data = [f"data.source=cityscapes:{scratch}/source", f"data.target=folder:{scratch}/target"]
    plain = ["data.scored=null", "network.pretrained=false", f"steps={steps}"]
    device = ["accelerator=cuda", "sam=none"] if gpu else ["accelerator=cpu", "sam=sam"]
    recipe = load_recipe(name, [*data, *plain, *device, "sam_grid=2"])
    batches = make_batches(recipe, assignment=np.arange(3) if recipe.discover else None)
    method = make_method(recipe, batches)
    if isinstance(method, EdaPseg):
        for left in () if gpu else (256, 1280, 2109):  # warms SAM's cache
            method.sam(Window(0, (2621, 512), left, 0, 512, False))
        EdaPseg.progress = 0.24  # where SAM refines, and the graph loss has its full weight
    else:
        method.translator = Generator(recipe.hallucinate.width, recipe.hallucinate.blocks)
        method.translator.requires_grad_(False).to(memory_format=torch.channels_last)
    watch = Stopwatch(eda_pseg_passes if isinstance(method, EdaPseg) else dha_passes)
    callbacks = [watch, KeepLast(scratch / name, recipe, "a rendered street")]
    make_trainer(recipe, scratch / name, callbacks).fit(
        method, Loaders(batches, None, WORKERS * gpu)
    )
    whole, bare = np.median(watch.whole[1:]), np.median(watch.bare[1:])
    print(f"A step: {whole:.3f} s. Bare passes: {bare:.3f} s. Overhead: {whole / bare - 1:.1%}")


if __name__ == "__main__":
    typer.run(main)
