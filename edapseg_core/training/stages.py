"""A whole run: its stages in order, each in its own folder, skipping those that are done."""

import logging
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from edapseg_core.data.census import take_census
from edapseg_core.errors import InputError
from edapseg_core.evaluation.dataset import Dataset, DatasetSettings
from edapseg_core.media.pipeline import stride_for
from edapseg_core.methods.dha.discover import discover, read_assignment
from edapseg_core.methods.distillation import label_with_teacher, render_streets
from edapseg_core.runtime import Segmenter
from edapseg_core.storage import make_once
from edapseg_core.training.assembly import make_batches, make_method
from edapseg_core.training.checkpoints import LAST, read_checkpoint
from edapseg_core.training.fit import fit
from edapseg_core.training.recipe import Recipe

log = logging.getLogger(__name__)


# These may change when a run resumes: they do not make it another experiment.
_FREE = (
    "accelerator", "checkpoint_every", "data.workers", "devices", "export.",
    "hallucinate.generator",
    "precision", "sam_weights", "start_from", "steps", "validate_every",
)  # fmt: skip


def train(recipe: Recipe, out: Path) -> None:
    """Train `recipe` into `out/last.ckpt`, resuming at the stage and step where it stopped."""
    _train(recipe, out, assignment=None)
    if torch.distributed.is_initialized():
        # A process that exits while Gloo's threads still hold its tensors aborts.
        torch.distributed.barrier()
        torch.distributed.destroy_process_group()


def _train(recipe: Recipe, out: Path, assignment: np.ndarray | None) -> None:
    """An earlier stage gets its run's latent domains."""
    final, earlier = _plan(recipe, out)
    if (out / LAST).is_file():
        checkpoint = read_checkpoint(out)
        _refuse_another_recipe(checkpoint.recipe, final, out)
        if checkpoint.step >= recipe.steps:
            log.info("%s has finished its %d steps.", out, checkpoint.step)
            return
        log.info("Resuming %s at step %d.", out, checkpoint.step)
    elif earlier or recipe.distillation:
        _check_before_earlier_stages(recipe)
    if assignment is None:
        assignment = _discover(recipe, out / "discover")
    for folder, stage in earlier.items():
        _train(stage, folder, assignment)
    extra_sources, note = _extra_sources(recipe, out)
    fit(final, out, make_batches(final, extra_sources, assignment), note)


def _plan(recipe: Recipe, out: Path) -> tuple[Recipe, dict[Path, Recipe]]:
    """The recipe with the earlier stages' results filled in, and those stages by folder."""
    earlier = {}
    if recipe.warm_up and not recipe.start_from:
        earlier[out / "warm_up"] = recipe.stage(recipe.warm_up)
        recipe = recipe.changed({"start_from": str(out / "warm_up")})
    settings = recipe.hallucinate
    if settings and not settings.generator and recipe.method in ("dha", "eda_pseg"):
        earlier[out / "hallucinate"] = recipe.changed(
            {
                "method": "hallucinate",
                "steps": settings.steps,
                "data": {"batch": settings.batch, "scored": None},
                "network": {"attention": _trained_attention(recipe, earlier)},
                "unknown": "none" if recipe.unknown == "none" else "argmax",
                "validate_every": stride_for(settings.steps, 10),
            }
        )
        recipe = recipe.changed({"hallucinate": {"generator": str(out / "hallucinate")}})
    return recipe, earlier


def _trained_attention(recipe: Recipe, earlier: Mapping[Path, Recipe]) -> dict[str, Any] | None:
    """The semantic loss uses the source-trained network as it is, which may lack the attention."""
    assert recipe.start_from
    attention = (
        earlier.get(recipe.start_from) or read_checkpoint(recipe.start_from).recipe
    ).network.attention
    return attention.model_dump() if attention else None


def _discover(recipe: Recipe, folder: Path) -> np.ndarray | None:
    """It comes first: it is quick, and a cluster that is too small must not end a run hours in."""
    settings = recipe.discover
    if not settings or not recipe.data.target or recipe.method == "supervised":
        return None
    target = Dataset(recipe.data.target, recipe.class_names(), "target")
    make_once(folder, lambda scratch: discover(target, settings, scratch, recipe.seed))
    assignment = read_assignment(folder, target)
    if settings.domains not in (None, assignment.max() + 1):
        raise InputError(
            f"{folder} holds {assignment.max() + 1} domains, not {settings.domains}; "
            "choose another --out."
        )
    return assignment


def _extra_sources(recipe: Recipe, out: Path) -> tuple[list[tuple[Dataset, float]], str]:
    """What the teacher and the renderer label, with its shares, and a note that describes it."""
    names, shares, notes = recipe.class_names(), {}, []
    if (taught := recipe.distillation) and recipe.data.target:
        target = Dataset(recipe.data.target, names, "target")

        def label(folder: Path) -> None:
            label_with_teacher(Segmenter(taught.teacher), target, folder, taught.min_confidence)

        shares[make_once(out / "model_labelled", label)] = taught.share
        notes.append(f"{target}, model-labelled by {Path(taught.teacher).stem}")
    if streets := recipe.streets:
        shares[make_once(out / "streets", partial(render_streets, streets.count))] = streets.share
        notes.append(f"{streets.count} rendered streets")
    datasets = [Dataset(DatasetSettings(path=folder), names, "source") for folder in shares]
    return list(zip(datasets, shares.values(), strict=True)), "; ".join(notes)


def _check_before_earlier_stages(recipe: Recipe) -> None:
    """So that a bad file or missing weights stop the run now, and not after those stages."""
    names, data = recipe.class_names(), recipe.data
    if data.target:
        take_census(Dataset(data.target, names, "target"))
    make_method(recipe, make_batches(recipe))


def _refuse_another_recipe(saved: Recipe, wanted: Recipe, out: Path) -> None:
    before, after = (dict(_flatten(recipe.model_dump(mode="json"))) for recipe in (saved, wanted))
    for key in {**before, **after}:
        if before.get(key) != after.get(key) and not key.startswith(_FREE):
            raise InputError(
                f"{out} holds a run with {key}={before.get(key)}, not {after.get(key)}. "
                "Repeat its settings to resume it, or choose another --out."
            )


def _flatten(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in values.items():
        if isinstance(value, Mapping):
            yield from _flatten(value, f"{prefix}{key}.")
        else:
            yield prefix + key, value
