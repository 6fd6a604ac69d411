"""Before and after, against the teacher, on frames that nothing was fitted to."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from edapseg_core.adaptation.labelling import Labelled
from edapseg_core.evaluation import page
from edapseg_core.evaluation.dataset import Dataset, DatasetSettings
from edapseg_core.evaluation.metrics import Tally
from edapseg_core.geometry.views import enlarge
from edapseg_core.labels import UNKNOWN, membership
from edapseg_core.media.overlay import tint
from edapseg_core.media.pipeline import stride_for
from edapseg_core.runtime import Segmenter

_FRAMES_SHOWN = 6
_NOISE = 0.5  # points of mIoU that are no evidence of a gain
_MORE_RISK = 1.2  # how much more often obstacles may be called ground
_LEAST_SHARE = 2e-4  # of the pixels, for a class to count in the mean


@dataclass(frozen=True)
class Agreement:
    """With the teacher, in percent."""

    iou: dict[str, float]
    miou: float
    pixels: float
    obstacles_as_ground: float

    @classmethod
    def of(cls, tally: Tally, ground: Sequence[str]) -> "Agreement":
        counts, is_ground = tally.confusion, membership(tally.class_names, ground)
        common = counts.sum(axis=1) > _LEAST_SHARE * counts.sum()
        scores = zip(tally.scores().iou.items(), common, strict=True)
        iou = {name: value or 0.0 for (name, value), counted in scores if counted}
        obstacles = counts[~is_ground[: len(counts)] & (np.array(tally.class_names) != "sky")]
        return cls(
            iou,
            float(np.mean(list(iou.values()) or 0)),
            100 * (1 - tally.error_rate()),
            float(100 * obstacles[:, is_ground].sum() / max(1, obstacles.sum())),
        )


@dataclass(frozen=True)
class Comparison:
    before: Agreement
    after: Agreement
    frames: int
    class_names: Sequence[str]
    examples: list[tuple[str, list[np.ndarray]]]  # a name; the teacher's, before and after

    @property
    def better(self) -> bool:
        return self.after.miou > self.before.miou + _NOISE and not self.riskier

    @property
    def riskier(self) -> bool:
        return self.after.obstacles_as_ground > _MORE_RISK * self.before.obstacles_as_ground + 0.1

    def verdict(self) -> str:
        change = (
            f"Agreement with the teacher went from {self.before.miou:.1f} to {self.after.miou:.1f} "
            f"mIoU on {self.frames} frames that were not trained on."
        )
        if self.better:
            return f"The adapted model is better. {change}"
        risk = " It calls more obstacles ground." * self.riskier
        return (
            f"The adapted model is no better; keep the one you have. {change}{risk} "
            "A longer, more varied recording or more --minutes may help."
        )


def compare(before: Path, after: Path, labelled: Labelled, backend: str) -> Comparison:
    segmenters = [Segmenter(model, labelled.camera, backend) for model in (before, after)]
    info, names = segmenters[0].model.info, segmenters[0].class_names
    frames = Dataset(DatasetSettings(path=labelled.folder("report")), names, "scored")
    titles = {candidate.file: candidate.name for candidate in labelled.survey.candidates}
    tallies, examples = [Tally(names), Tally(names)], []
    for index, sample in enumerate(frames.samples):
        rgb, taught = frames.load(index)
        answers = [segmenter(rgb).semantic for segmenter in segmenters]
        for tally, answer in zip(tallies, answers, strict=True):
            tally.add(taught, answer)
        if index % stride_for(len(frames), _FRAMES_SHOWN) == 0:
            pictures = [tint(rgb, ids, names) for ids in (taught, *answers)]
            examples.append((titles[sample.image.name], pictures))
    was, now = (Agreement.of(tally, info.ground) for tally in tallies)
    return Comparison(was, now, len(frames), names, examples)


def write_report(
    path: Path, comparison: Comparison, labelled: Labelled, to_copy: Sequence[Path]
) -> None:
    both = (comparison.before, comparison.after)
    rows = {
        "mIoU": [agreement.miou for agreement in both],
        "pixels that agree": [agreement.pixels for agreement in both],
        "obstacle pixels called ground": [agreement.obstacles_as_ground for agreement in both],
        **{f"IoU of {name}": [agreement.iou[name] for agreement in both] for name in both[0].iou},
    }
    unscored = [name for name in comparison.class_names if name not in both[0].iou]
    styles = len({pick.style for pick in labelled.picks})
    arguments = " ".join(
        f"{key}:={file.name}" for key, file in zip(("model", "camera"), to_copy, strict=False)
    )
    page.write(
        path,
        f"{to_copy[0].name}, before and after",
        page.paragraph(comparison.verdict()),
        page.paragraph(
            "These figures measure agreement with the teacher, not accuracy: nobody labelled these "
            "frames, and a mistake of the teacher's counts as right. Look at the pictures."
        ),
        page.table(
            [
                ["%", "before", "after"],
                *([name, *(f"{v:.1f}" for v in values)] for name, values in rows.items()),
            ]
        ),
        page.paragraph(f"Too rare in these frames to be scored: {', '.join(unscored) or 'none'}."),
        page.paragraph(
            f"Of {len(labelled.survey.candidates)} frames in {styles} style{'s' * (styles > 1)}, "
            f"{labelled.count('train')} were trained on and {labelled.count('calibrate')} set the "
            "threshold. The report's come from other stretches of the recording."
        ),
        page.heading("Files to copy to the robot"),
        page.table([[file.name] for file in to_copy]),
        page.paragraph(f"Keep them in one folder, and launch with their paths: {arguments}"),
        page.heading("The robot's body"),
        _body(labelled),
        page.heading("Teacher, before, after"),
        page.legend(comparison.class_names),
        *(page.figure(name, pictures) for name, pictures in comparison.examples),
    )


def _body(labelled: Labelled) -> str:
    if any(labelled.survey.camera.body_masks):
        return page.paragraph("Your camera file has a body mask, which was used as it is.")
    if not labelled.body.any():
        return page.paragraph("None was found. If the camera does see the robot, paint a mask.")
    frames = Dataset(DatasetSettings(path=labelled.folder("report")), [UNKNOWN], "target")
    rgb = frames.load(0)[0].copy()
    body = enlarge(labelled.body.view(np.uint8), rgb.shape[1::-1]).view(bool)
    rgb[body] = rgb[body] // 2 + np.array([127, 0, 0], np.uint8)
    return page.figure("Nothing in the red part will be seen; check it before you drive.", [rgb])
