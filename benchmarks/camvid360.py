"""The ablation of EDA-PSeg on `camvid360`: five variants from one warm-up, for each seed.

    python benchmarks/camvid360.py DATA OUT

Training watches val only. Each last checkpoint is exported, and scored once on test through
`Segmenter`. It resumes; to use two cores, run `--seed 0` and `--seed 1` side by side first.
"""

import json
import time
from dataclasses import asdict
from pathlib import Path

import numpy as np
import typer

from edapseg_core import Segmenter
from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.evaluation.evaluate import evaluate
from edapseg_core.training.export import export
from edapseg_core.training.recipe import Recipe, load_recipe
from edapseg_core.training.stages import train

VARIANTS = {
    "source-only": ["method=supervised", "graph=null", "network.attention=null"],
    "self-training": ["graph=null", "network.attention=null"],
    "+GMA": ["network.attention=null"],
    "+EMA": ["graph=null"],
    "both": [],
}
RULES = ("arg-max", "threshold")


def run(recipe: Recipe, out: Path) -> dict:
    if not (saved := out / "test.json").is_file():
        start = time.monotonic()
        train(recipe.changed({"data": {"scored": {"splits": ["val"]}}}), out)
        results = {"minutes": (time.monotonic() - start) / 60}
        export(out, model := out / "model.edapseg")
        test = Dataset(recipe.data.scored, recipe.class_names(), "scored")
        thresholds = (None, round(255 * (1 - recipe.self_training.unknown_threshold)))
        for rule, threshold in zip(RULES, thresholds, strict=True):
            results[rule] = asdict(
                evaluate(Segmenter(model, unknown_threshold=threshold), test).scores.overall
            )
        saved.write_text(json.dumps(results))
    return json.loads(saved.read_text())


def main(data: Path, out: Path, seed: list[int] = (0, 1)) -> None:
    paths = [f"data.{role}={data / 'camvid'}" for role in ("source", "target", "scored")]
    results = {name: [] for name in VARIANTS}
    for number in seed:
        folder, common = out / f"seed{number}", [*paths, f"seed={number}"]
        recipe = load_recipe("camvid360", [*common, "data.scored.splits=[val]"])
        train(recipe.stage(recipe.warm_up), folder / "warm_up")
        for name, overrides in VARIANTS.items():
            recipe = load_recipe(
                "camvid360", [*common, f"start_from={folder / 'warm_up'}", *overrides]
            )
            results[name].append(run(recipe, folder / name))

    print("| Variant | Rule | Common | Private | H-score | H-score by seed | Minutes |")
    for rule in RULES:
        for name, runs in results.items():
            means = (
                np.mean([r[rule][key] for r in runs]) for key in ("common", "private", "h_score")
            )
            seeds = ", ".join(f"{r[rule]['h_score']:.1f}" for r in runs)
            minutes = f"{np.mean([r['minutes'] for r in runs]):.0f}"
            print("", name, rule, *(f"{mean:.1f}" for mean in means), seeds, minutes, "", sep=" | ")


if __name__ == "__main__":
    typer.run(main)
