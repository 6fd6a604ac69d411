"""Do the two papers' parts help a shipped model? Short fine-tunings of one run, side by side.

    python benchmarks/paper_parts.py runs/fast/warm_up SCRATCH
    python benchmarks/paper_parts.py runs/accurate SCRATCH --model accurate --batch 3 --steps 120

Each is scored in PyTorch on CamVid's calibration frames, on those by synthetic night, and against
`accurate` on half of the Amsterdam panoramas. Run it where `./data` holds the images.
"""

from pathlib import Path

import torch
import typer

from edapseg_core import Segmenter
from edapseg_core.evaluation.conditions import in_weather
from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.evaluation.metrics import Tally
from edapseg_core.geometry.views import enlarge, resample
from edapseg_core.media.images import list_files, read_image
from edapseg_core.networks.heads import resize
from edapseg_core.training.checkpoints import read_checkpoint
from edapseg_core.training.recipe import load_recipe
from edapseg_core.training.stages import train

SELF_TRAINING = ["method=eda_pseg", "self_training={unknown_threshold: 0, momentum: 0.99}"]
STYLES = ["discover={domains: 3}", "hallucinate={steps: 40, width: 12, blocks: 2}"]
VARIANTS = {
    "nothing added": [],
    "attention": ["network.attention={pool: 4}"],
    "self-training": SELF_TRAINING,
    "self-training, graph matching": [*SELF_TRAINING, "graph={}"],
    "self-training, styles": [*SELF_TRAINING, *STYLES],
    "labels of accurate": ["distillation={}"],
}


@torch.no_grad()
def miou(run: Path, frames) -> float:
    checkpoint = read_checkpoint(run)
    network, tally = checkpoint.network(), Tally(checkpoint.class_names)
    for rgb, label in frames:
        logits = resize(
            network(torch.from_numpy(rgb)[None])[:, :-1], (len(rgb) // 4, rgb.shape[1] // 4)
        )
        tally.add(label, enlarge(logits[0].max(dim=0).indices.byte().numpy(), label.shape[::-1]))
    return tally.scores().common


def main(run: Path, scratch: Path, model: str = "fast", steps: int = 150, batch: int = 6) -> None:
    recipe, teacher = load_recipe(model), Segmenter("accurate")
    scored = Dataset(recipe.data.scored, recipe.class_names(), "scored")
    pairs = [scored.load(index) for index in range(0, len(scored), 3)]
    day = [(resample(rgb, (768, 576)), ids) for rgb, ids in pairs]
    night = [in_weather("", "night", *pair) for pair in day[::2]]
    bands = [
        resample(read_image(p), (2048, 1024))[348:796]
        for p in list_files(Path("data/amsterdam/images"))[::2]
    ]
    amsterdam = [(band, teacher(band).semantic) for band in bands]
    common = [
        *(f"{part}=null" for part in ("warm_up", "distillation", "streets", "hints")),
        *("data.scored=null", "unknown=argmax", "keep_start=0", "network.bank=null"),
        *(f"start_from={run}", f"steps={steps}", f"data.batch={batch}"),
        "optimiser={learning_rate: 3.0e-4, warm_up_steps: 20}",
    ]
    for name, overrides in VARIANTS.items():
        if model == "accurate" and "distillation={}" in overrides:
            continue
        train(load_recipe(model, [*common, *overrides]), out := scratch / name)
        scores = (f"{miou(out, frames):.1f}" for frames in (day, night, amsterdam))
        print(f"\n| {name} | {' | '.join(scores)} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
