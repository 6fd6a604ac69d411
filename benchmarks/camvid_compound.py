"""DHA's experiment on `camvid_compound`. Fog, night and rain are synthetic; dusk is real.

    python benchmarks/camvid_compound.py scores DATA OUT         six variants, for each seed
    python benchmarks/camvid_compound.py translations DATA OUT   Discover and Hallucinate

With `--held-out` they train on `fit` and score the held-out blocks, for debugging. Otherwise
training watches nothing, and each last checkpoint is scored once on test. Both resume.
"""

import json
import time
from pathlib import Path

import numpy as np
import torch
import typer

from edapseg_core import Segmenter
from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.evaluation.evaluate import evaluate
from edapseg_core.evaluation.metrics import Tally
from edapseg_core.media.images import write_image
from edapseg_core.methods.dha.discover import Style, cluster, measure_styles
from edapseg_core.networks.generator import match_colours
from edapseg_core.training.checkpoints import read_checkpoint
from edapseg_core.training.export import export
from edapseg_core.training.recipe import load_recipe
from edapseg_core.training.stages import train

app = typer.Typer()

NEITHER = ["discover=null", "hallucinate=null"]
VARIANTS = {
    "DHA": [],  # first: the others share its warm-up and generator
    "source-only": ["method=supervised"],
    "one discriminator": NEITHER,
    "hallucination only": ["adapt=null"],
    "self-training": ["method=eda_pseg", *NEITHER],
    "combined": ["method=eda_pseg"],
}
HELD_OUT = [
    "data.source.splits=[fit/day]",
    "data.target.splits=[fit/dusk,val/fog,val/night]",
    "data.scored.splits=[held_out]",
]


def recipe_for(data: Path, held_out: bool, *overrides: str):
    paths = [f"data.{role}={data / 'camvid'}" for role in ("source", "target", "scored")]
    return load_recipe("camvid_compound", [*paths, *HELD_OUT * held_out, *overrides])


def unwatched(recipe):
    return recipe.changed({"data": {"scored": None}})


@app.command()
def scores(data: Path, out: Path, seed: list[int] = (0, 1), held_out: bool = False) -> None:
    results = {name: [] for name in VARIANTS}
    for number in seed:
        first = out / f"seed{number}" / "DHA"
        shared = [
            f"start_from={first / 'warm_up'}",
            f"hallucinate.generator={first / 'hallucinate'}",
        ]
        for name, overrides in VARIANTS.items():
            run = first.with_name(name)
            recipe = recipe_for(
                data, held_out, f"seed={number}", *shared * (run != first), *overrides
            )
            if not (saved := run / "test.json").is_file():
                train(unwatched(recipe), run)
                export(run, model := run / "model.edapseg")
                scored = Dataset(recipe.data.scored, recipe.class_names(), "scored")
                saved.write_text(evaluate(Segmenter(model), scored).scores.to_json())
            report = json.loads(saved.read_text())
            results[name].append(
                {k: v["miou"] for k, v in report["domains"].items()} | report["compound"]
            )
    columns = list(results["DHA"][0])
    print("", "Variant", *columns, "C by seed", "", sep=" | ")
    for name, runs in results.items():
        means = (f"{np.mean([run[column] for run in runs]):.1f}" for column in columns)
        print("", name, *means, ", ".join(f"{run['C']:.1f}" for run in runs), "", sep=" | ")


def on_arrays(translate):
    def call(*images):
        return translate(*(torch.tensor(image)[None] for image in images))[0].clamp(0, 255).numpy()

    return call


def generated(run: Path):
    return on_arrays(read_checkpoint(run / "hallucinate").generator())


@app.command()
def translations(data: Path, out: Path, held_out: bool = False) -> None:
    """After `scores`. Also writes OUT/translations.jpg, to be looked at."""
    recipe, first = recipe_for(data, held_out), out / "seed0/DHA"
    plain = ["hallucinate.style=0", f"start_from={first / 'warm_up'}", "adapt=null", "steps=1"]
    train(unwatched(recipe_for(data, held_out, *plain)), first.with_name("no style loss"))

    target, style = Dataset(recipe.data.target, (), "target"), Style()
    start, styles = time.monotonic(), measure_styles(target, style)
    clusters = cluster(styles, 3)
    truth = np.array([sample.domain for sample in target.samples])
    pure = sum(
        np.unique(truth[clusters.labels_ == j], return_counts=True)[1].max() for j in range(3)
    )
    print(
        f"Discover: purity {pure / len(truth):.1%}, "
        f"{len(truth) / (time.monotonic() - start):.0f} images a second"
    )

    # The shipped model did not guide the generator, and has not trained on these frames.
    judge, methods = Segmenter(), {"none": lambda source, _: source, "DHA": generated(first)}
    methods |= {
        "no style loss": generated(first.with_name("no style loss")),
        "colour matching": on_arrays(match_colours),
    }
    splits = ["held_out/day" if held_out else "test/day"]
    sources = Dataset(
        recipe.data.source.model_copy(update={"splits": splits}), judge.class_names, "scored"
    )
    hits = {name: [] for name in methods}
    tallies = {name: Tally(judge.class_names) for name in methods}
    random, rows = np.random.default_rng(0), []
    for index in range(0, len(sources), 1 if held_out else 3):
        source, label = sources.load(index)
        for domain in np.unique(truth):
            chosen = random.choice(np.flatnonzero(truth == domain))
            row = [exemplar := target.load(chosen)[0]]
            for name, translate in methods.items():
                row.append(picture := np.rint(translate(source, exemplar)).astype(np.uint8))
                hits[name].append(
                    clusters.predict(style(picture)[None])[0] == clusters.labels_[chosen]
                )
                if domain == "dusk":
                    tallies[name].add(label, judge(picture).semantic)
            rows += [np.hstack(row)] * (index in (0, 24))
    write_image(out / "translations.jpg", np.vstack(rows))
    print("| Translation | In the exemplar's cluster | mIoU at dusk | Kept |")
    for name in methods:
        miou = tallies[name].scores().miou
        print(
            f"| {name} | {np.mean(hits[name]):.1%} | {miou:.1f} "
            f"| {miou / tallies['none'].scores().miou:.0%} |"
        )


if __name__ == "__main__":
    app()
