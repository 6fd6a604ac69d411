"""A whole run: its stages in order, each in its own folder, skipping those that are done."""

import logging
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from filelock import FileLock

from edapseg_core.data.census import take_census
from edapseg_core.errors import InputError
from edapseg_core.evaluation.dataset import Dataset, DatasetSettings
from edapseg_core.geometry.views import Band
from edapseg_core.methods.distillation import label_with_teacher, render_streets
from edapseg_core.runtime import Segmenter
from edapseg_core.storage import atomic
from edapseg_core.training.checkpoints import LAST, read_checkpoint
from edapseg_core.training.export import export
from edapseg_core.training.fit import fit, make_batches, make_method
from edapseg_core.training.recipe import DistillationSettings, Recipe

log = logging.getLogger(__name__)

# These may change when a run resumes: they do not make it another experiment.
_FREE = (
    "accelerator", "checkpoint_every", "data.workers", "devices", "export.",
    "precision", "sam_weights", "steps", "validate_every",
)  # fmt: skip


def train(recipe: Recipe, out: Path) -> None:
    """Train `recipe` into `out/last.ckpt`, resuming if that exists."""
    resuming = (out / LAST).is_file()
    if resuming:
        checkpoint = read_checkpoint(out)
        _refuse_another_recipe(checkpoint.recipe, recipe, out)
        if checkpoint.step >= recipe.steps:
            log.info("%s has finished its %d steps.", out, checkpoint.step)
            return
        log.info("Resuming %s at step %d.", out, checkpoint.step)
    warm_up = recipe.stage(recipe.warm_up) if recipe.warm_up and not recipe.start_from else None
    if not resuming and (warm_up or recipe.distillation):
        _check_before_earlier_stages(recipe)
    if warm_up:
        train(warm_up, out / "warm_up")
        recipe = recipe.changed({"start_from": str(out / "warm_up")})
    if recipe.distillation:
        fit(recipe, out, *_distil(recipe, recipe.distillation, out))
    else:
        fit(recipe, out)


def _distil(
    recipe: Recipe, settings: DistillationSettings, out: Path
) -> tuple[list[tuple[Dataset, float]], str]:
    """The datasets that the teacher and the renderer label, and a note that describes them."""
    assert recipe.data.target
    names, teacher = recipe.class_names(), recipe.stage(settings.teacher)
    target = Dataset(recipe.data.target, names, "target")
    train(teacher, out / "teacher")

    def label(folder: Path) -> None:
        export(out / "teacher", model := out / "teacher" / "teacher.edapseg")
        label_with_teacher(Segmenter(model), target, folder, settings.min_confidence)

    folders = {_make_once(out / "model_labelled", label): settings.share}
    note = f"{target}, model-labelled by {teacher.network.encoder}"
    if settings.streets:
        streets = _make_once(
            out / "streets", lambda folder: render_streets(settings.streets, Band(), folder)
        )
        folders[streets] = settings.street_share
        note += f"; {settings.streets} rendered streets"
    return [
        (Dataset(DatasetSettings(path=p), names, "source"), share) for p, share in folders.items()
    ], note


def _make_once(folder: Path, make: Callable[[Path], None]) -> Path:
    """Of several processes, one makes the folder while the others wait."""
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if not folder.is_dir():
            with atomic(folder) as scratch:
                make(scratch)
    return folder


def _check_before_earlier_stages(recipe: Recipe) -> None:
    """So that a bad file or missing weights stop the run now, and not after those stages."""
    names, data = recipe.class_names(), recipe.data
    if data.target:
        take_census(Dataset(data.target, names, "target"))
    make_method(recipe, make_batches(recipe))


def _refuse_another_recipe(saved: Recipe, wanted: Recipe, out: Path) -> None:
    if wanted.warm_up and not wanted.start_from:
        wanted = wanted.model_copy(update={"start_from": saved.start_from})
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
