"""From a recording to a site's model, in stages that each survive an interruption."""

import logging
from collections.abc import Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from edapseg_core.adaptation.budget import Budget, Pace
from edapseg_core.adaptation.camera_file import write_camera_file
from edapseg_core.adaptation.labelling import Labelled, label_site
from edapseg_core.adaptation.report import Comparison, compare, write_report
from edapseg_core.adaptation.survey import take_survey
from edapseg_core.errors import InputError
from edapseg_core.geometry.camera import Camera
from edapseg_core.labels import UNKNOWN
from edapseg_core.media.recordings import sample_frames
from edapseg_core.media.sources import find_sources
from edapseg_core.runtime.model_file import ModelFile, check_model_name
from edapseg_core.settings import Settings
from edapseg_core.storage import make_once, refuse_existing, write_atomically
from edapseg_core.training.assembly import make_batches
from edapseg_core.training.checkpoints import LAST, read_checkpoint
from edapseg_core.training.export import export
from edapseg_core.training.fit import fit
from edapseg_core.training.recipe import Recipe, load_recipe

log = logging.getLogger(__name__)

_CANDIDATES_A_MINUTE, _MOST_CANDIDATES = 40, 2000
_LABELLING_ENDS = 0.3  # as a share of the budget
_EXPORT_SECONDS = 40
_EPOCHS = 600  # crops for each frame; more would only learn them by heart
_THRESHOLD_LEEWAY = 16


class Job(Settings):
    """What makes it the same job when it is run again."""

    recordings: tuple[Path, ...]
    topic: str | None
    camera: Camera
    model: str
    teacher: str


class Outputs:
    def __init__(self, model: Path) -> None:
        check_model_name(model)
        self.model = model
        self.work, self.report, self.camera = (
            model.with_name(f"{model.stem}_{ending}")
            for ending in ("work", "report.html", "camera.yaml")
        )


def adapt(
    job: Job, out: Outputs, minutes: float, backend: str, started: float, overrides: Sequence[str]
) -> Comparison:
    student, teacher = ModelFile(job.model), ModelFile(job.teacher)
    _check_models(student, teacher)
    load_recipe("site", overrides)  # a typing error must not wait for the labelling
    sources = find_sources(job.recordings, out.work)
    with _claim(job, out):
        budget = Budget(minutes, out.work / "seconds_spent", started)
        most = min(_MOST_CANDIDATES, max(100, round(minutes * _CANDIDATES_A_MINUTE)))
        shots = sample_frames(sources, job.camera, job.topic, most)
        frames = make_once(
            out.work / "frames", lambda folder: take_survey(shots, student.info.band, folder)
        )
        labelled = label_site(frames, job.teacher, backend, out.work, budget, _LABELLING_ENDS)
        to_copy = [out.model, *write_camera_file(labelled.survey, labelled.body, out.camera)]
        if not out.model.is_file():
            _train(_recipe(student, labelled, overrides), labelled, student, teacher, out, budget)
            export(out.work / "run", out.model)
        comparison = compare(student.path, out.model, labelled, backend)
        write_report(out.report, comparison, labelled, to_copy)
    return comparison


def _check_models(student: ModelFile, teacher: ModelFile) -> None:
    if student.info.backbone:
        raise InputError(f"{student.path.stem} can teach, but not be adapted; use --model fast.")
    if student.info.classes != teacher.info.classes:
        raise InputError(
            f"{student.path.name} and its teacher {teacher.path.name} have different classes; "
            "give a --teacher that was trained on the same list."
        )


def _claim(job: Job, out: Outputs) -> FileLock:
    """The work folder, locked, if it is new or holds this same job."""
    record = out.work / "job.json"
    if not record.is_file():
        refuse_existing(out.model, out.work, out.report, out.camera)
        write_atomically(record, job.model_dump_json().encode())
    elif record.read_bytes() != job.model_dump_json().encode():
        if (out.work / "frames").is_dir():
            raise InputError(
                f"{out.work} holds another recording, camera or model. Repeat that command to "
                "resume it, or choose another --out."
            )
        write_atomically(record, job.model_dump_json().encode())  # the last try read nothing
    lock = FileLock(out.work / ".lock")
    try:
        return lock.acquire(blocking=False)  # type: ignore[return-value]
    except Timeout:
        raise InputError(f"Another `edapseg adapt` is at work in {out.work}.") from None


def _recipe(student: ModelFile, labelled: Labelled, overrides: Sequence[str]) -> Recipe:
    info, recipe = student.info, load_recipe("site", overrides)
    changes = {
        "start_from": str(student.path),
        "unknown": info.unknown_rule,
        "network": info.network,
        "data": {
            "classes": info.classes,
            "ground": info.ground,
            "source": {"path": labelled.folder("train"), "size": labelled.seen_size(info.band)},
            "scored": {"path": labelled.folder("calibrate"), "size": labelled.seen_size(info.band)},
            "outliers": recipe.data.outliers * (UNKNOWN in info.classes),
        },
        "export": {
            "margin": info.band.margin,
            "zoom": info.band.zoom,
            "doubt": info.doubt,
            "licence": info.licence,
        },
    }
    if (threshold := info.unknown_threshold) is not None:
        # A few frames cannot pin a rate down, and one obstacle that the teacher missed in them
        # must not blind the robot.
        limits = (max(0, threshold - _THRESHOLD_LEEWAY), min(254, threshold + _THRESHOLD_LEEWAY))
        changes["export"]["threshold_limits"] = limits  # type: ignore[index]
    return recipe.changed(changes)


def _train(
    recipe: Recipe,
    labelled: Labelled,
    student: ModelFile,
    teacher: ModelFile,
    out: Outputs,
    budget: Budget,
) -> None:
    run = out.work / "run"
    if (run / LAST).is_file():
        if (checkpoint := read_checkpoint(run)).step >= checkpoint.recipe.steps:
            return
        log.info("Resuming at step %d.", checkpoint.step)
    most = min(recipe.steps, _EPOCHS * labelled.count("train") // recipe.data.batch)
    earlier = student.info.training_data
    note = f"those are model-labelled by {teacher.path.stem}; before them, {earlier}"
    pace = Pace(budget, budget.seconds - _EXPORT_SECONDS, most)
    fit(recipe, run, make_batches(recipe), note, [pace])
