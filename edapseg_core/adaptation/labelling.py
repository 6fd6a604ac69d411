"""The teacher labels a survey's frames, the most useful first, for as long as the budget allows."""

import logging
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import cv2
import numpy as np

from edapseg_core.adaptation.body import find_body
from edapseg_core.adaptation.budget import Budget
from edapseg_core.adaptation.selection import Pick, Use, pick_frames
from edapseg_core.adaptation.survey import LEAST_FRAMES, Survey
from edapseg_core.geometry.camera import Camera
from edapseg_core.geometry.view_choice import make_view
from edapseg_core.geometry.views import Band, Size, enlarge, resample
from edapseg_core.labels import UNOBSERVED
from edapseg_core.media.images import read_image, read_label, write_image
from edapseg_core.media.pipeline import progress, stride_for
from edapseg_core.methods.dha.discover import THUMBNAIL, Style
from edapseg_core.methods.distillation import trusted_labels
from edapseg_core.runtime import Segmenter
from edapseg_core.runtime.model_file import ModelFile
from edapseg_core.settings import Settings
from edapseg_core.storage import make_once, write_atomically

log = logging.getLogger(__name__)

_BODY_FRAMES = 120
_LOOK = (16, 8)


class _Picks(Settings):
    picks: tuple[Pick, ...]


@dataclass(frozen=True)
class Labelled:
    """`root` holds a `folder` dataset for each use, the picks that were labelled, and the body."""

    root: Path
    survey: Survey

    def folder(self, use: Use) -> Path:
        return self.root / use

    @cached_property
    def picks(self) -> tuple[Pick, ...]:
        return _Picks.model_validate_json((self.root / "picks.json").read_bytes()).picks

    def count(self, use: Use) -> int:
        return sum(pick.use == use for pick in self.picks)

    @cached_property
    def body(self) -> np.ndarray:
        """Bool, over the cells of the usual view."""
        return read_label(self.root / "body.png") > 0

    @property
    def camera(self) -> Camera:
        return self.survey.plain_camera(self.survey.usual_sizes)

    def seen_size(self, band: Band) -> Size:
        """Of a stored picture, when it reaches the network of a model with `band`."""
        return make_view(self.camera, band, [self.survey.view(self.survey.usual_sizes).size]).size


def label_site(
    frames: Path, teacher: str, backend: str, work: Path, budget: Budget, share: float
) -> Labelled:
    """Labelling stops when `share` of the budget is spent."""
    survey, answers = Survey.read(frames), work / "teacher"

    def label(folder: Path) -> None:
        picks = _pick(survey, frames)
        done: list[Pick] = []
        segmenter = Segmenter(teacher, backend=backend)
        for pick in progress(picks, "Labelling"):
            candidate = survey.candidates[pick.frame]
            if not (path := (answers / candidate.file).with_suffix(".png")).is_file():
                if len(done) >= LEAST_FRAMES and budget.spent > share * budget.seconds:
                    break
                segmenter.camera = survey.plain_camera(candidate.sizes)
                result = segmenter(read_image(frames / candidate.file))
                write_image(path, np.vstack([result.semantic, trusted_labels(result)]))
                budget.book()
            done.append(pick)
        log.info("The teacher labelled %d of %d frames.", len(done), len(survey.candidates))
        _write_datasets(survey, frames, answers, done, segmenter.model, folder)

    return Labelled(make_once(work / "model_labelled", label), survey)


def _pick(survey: Survey, frames: Path) -> list[Pick]:
    style, styles, looks = Style(), [], []
    for candidate in progress(survey.candidates, "Styles"):
        picture = read_image(frames / candidate.file, at_least=THUMBNAIL)
        styles.append(style(picture))
        looks.append(cv2.resize(picture, _LOOK, interpolation=cv2.INTER_AREA).ravel())
    return pick_frames(np.array(styles), np.array(looks, np.float32))


def _write_datasets(
    survey: Survey, frames: Path, answers: Path, picks: list[Pick], teacher: ModelFile, out: Path
) -> None:
    """The report is against all of the teacher's answer; training takes the trusted part."""

    def answer(pick: Pick) -> list[np.ndarray]:
        file = survey.candidates[pick.frame].file
        return np.vsplit(read_label((answers / file).with_suffix(".png")), 2)

    view = survey.view(survey.usual_sizes)
    body = np.zeros_like(view.observed)
    one_view = all(survey.view(other.sizes).size == view.size for other in survey.candidates)
    if one_view and not any(survey.camera.body_masks):
        pictures = [
            resample(read_image(frames / candidate.file, view.cells), view.cells)
            for candidate in survey.candidates[:: stride_for(len(survey.candidates), _BODY_FRAMES)]
        ]
        classes = [enlarge(answer(pick)[0], view.cells) for pick in picks[:_BODY_FRAMES]]
        info = teacher.info
        body = find_body(
            np.array(pictures), np.array(classes), info.classes, info.ground, view.observed
        )
    write_image(out / "body.png", body * np.uint8(255))

    for pick in picks:
        candidate = survey.candidates[pick.frame]
        ids = answer(pick)[pick.use != "report"].copy()
        for hidden in (~survey.view(candidate.sizes).observed, body):
            ids[enlarge(hidden.view(np.uint8), ids.shape[::-1]).view(bool)] = UNOBSERVED
        write_atomically(
            out / pick.use / "images" / candidate.file, (frames / candidate.file).read_bytes()
        )
        write_image((out / pick.use / "masks" / candidate.file).with_suffix(".png"), ids)
    write_atomically(out / "picks.json", _Picks(picks=tuple(picks)).model_dump_json().encode())
