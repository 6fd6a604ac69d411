"""The figures of a model's card, through `Segmenter` with default settings.

    python benchmarks/model_card.py DATA --model accurate

With `--validation`, CamVid's calibration frames stand in for its test set, for making choices.
"""

import sys
from pathlib import Path

import cv2
import numpy as np
import typer

from edapseg_core import Segmenter
from edapseg_core.data.viewpoints import warp_pair
from edapseg_core.evaluation.conditions import in_weather
from edapseg_core.evaluation.dataset import Dataset, DatasetSettings
from edapseg_core.evaluation.metrics import Tally
from edapseg_core.labels import membership
from edapseg_core.media.images import list_files, read_image, read_label

sys.path.append(str(Path(__file__).parents[1] / "test"))
from cameras import simulate


def rolled(rgb, ids):
    turn = cv2.getRotationMatrix2D((180, 180), 12, 1) + np.array([[0, 0, 60], [0, 0, 0]])
    return warp_pair(rgb, ids, np.vstack([turn, (0, 0, 1)]), 360)


def lowered(rgb, ids):
    """From half the height, flat ground looks half as tall. What stands on it is squashed too."""
    return tuple(
        np.vstack([image[:180], cv2.resize(image[180:], (480, 92), interpolation=method)])
        for image, method in ((rgb, cv2.INTER_AREA), (ids, cv2.INTER_NEAREST))
    )


def compressed(rgb, ids):
    return cv2.imdecode(cv2.imencode(".jpg", rgb, (cv2.IMWRITE_JPEG_QUALITY, 15))[1], 1), ids


CONDITIONS = {
    "as it is": lambda rgb, ids: (rgb, ids),
    "rolled 12°": rolled,
    "lowered": lowered,
    "night": lambda rgb, ids: in_weather("", "night", rgb, ids),
    "fog": lambda rgb, ids: in_weather("", "fog", rgb, ids),
    "blurred, σ 1.5 px": lambda rgb, ids: (cv2.GaussianBlur(rgb, (0, 0), 1.5), ids),
    "JPEG quality 15": compressed,
}


def camvid(segmenter: Segmenter, frames: Dataset) -> None:
    names, alarms = segmenter.class_names, []
    road, sidewalk, person = map(names.index, ("road", "sidewalk", "person"))
    tallies = {name: Tally(names) for name in ("all", "day", "dusk")}
    for index, sample in enumerate(frames.samples):
        rgb, label = frames.load(index)
        result = segmenter(rgb)
        for name in ("all", sample.domain):
            tallies[name].add(label, result.semantic)
        alarms.append(result.unknown[label == road].any())
    print("CamVid mIoU:", {name: round(tally.scores().miou, 1) for name, tally in tallies.items()})
    print("IoU:", {name: round(iou) for name, iou in tallies["all"].scores().iou.items() if iou})
    counts = tallies["all"].confusion
    print(f"Person recall: {counts[person, person] / counts[person].sum():.1%}")
    print(f"Road called sidewalk: {counts[road, sidewalk] / counts[road].sum():.1%}")
    print(f"Frames with any unknown-obstacle pixel on the road: {np.mean(alarms):.1%}")


def conditions(segmenter: Segmenter, frames: Dataset) -> None:
    by_day = [index for index, sample in enumerate(frames.samples) if sample.domain == "day"]
    for name, change in CONDITIONS.items():
        tally = Tally(segmenter.class_names)
        for index in by_day[::16]:
            rgb, label = change(*frames.load(index))
            tally.add(label, segmenter(rgb).semantic)
        print(f"Every 16th daytime frame, {name}: {tally.scores().miou:.1f}")


def road_obstacles(segmenter: Segmenter, folder: Path) -> None:
    names = segmenter.class_names
    frames = Dataset(DatasetSettings(layout="road_obstacles", path=folder), names, "scored")
    tally, marked = Tally(names), []
    for rgb, label in map(frames.load, range(len(frames))):
        result = segmenter(rgb)
        tally.add(label, result.semantic, result.unknown_score)
        count, objects = cv2.connectedComponents((label == len(names) - 1).view(np.uint8))
        marked += [np.mean(result.unknown[objects == n] > 0) >= 0.25 for n in range(1, count)]
    scores = tally.scores()
    print(f"RoadObstacle21 AP: {scores.ap:.1f}; FPR95: {scores.fpr95:.1f}")
    print(f"Obstacles marked: {sum(marked)} of {len(marked)}, {np.mean(marked):.0%}")


def amsterdam(segmenter: Segmenter, folder: Path) -> None:
    """Everything observed that is no container counts against it, other odd objects included."""
    names = segmenter.class_names
    tally, unknown = Tally(names), len(names) - 1
    for path in list_files(folder / "images"):
        result = segmenter(read_image(path))
        label = np.where(read_label(folder / f"containers/{path.stem}.png") == 1, unknown, 0)
        label[result.semantic == 255] = 255
        tally.add(label.astype(np.uint8), result.semantic, result.unknown_score)
    called = tally.confusion[unknown] / tally.confusion[unknown].sum()
    ground = called[membership(names, segmenter.model.info.ground)].sum()
    print(f"Container pixels called ground: {ground:.1%}; unknown: {called[unknown]:.0%}")
    print(f"Container AP: {tally.scores().ap:.1f}")


def consistency(segmenter: Segmenter, folder: Path) -> None:
    panoramas = [cv2.resize(read_image(path), (2048, 1024)) for path in list_files(folder)[::2]]
    masks = [segmenter(rgb).semantic for rgb in panoramas]

    def agreeing(others, columns=np.s_[:]):
        pairs = ((a[:, columns], b[:, columns]) for a, b in zip(others, masks, strict=True))
        return f"{np.mean([(a == b)[a != 255].mean() for a, b in pairs]):.1%}"

    turned = (np.roll(segmenter(np.roll(rgb, 1024, 1)).semantic, 1024, 1) for rgb in panoramas)
    print("Half a turn, within 64 px of the seam:", agreeing(turned, np.arange(-64, 64)))
    for name in ("dual_fisheye", "rig"):
        other = Segmenter(segmenter.model.path, simulate(name, panoramas[0])[0])
        print(f"Through {name}:", agreeing(other(simulate(name, p)[1]).semantic for p in panoramas))


def main(data: Path, model: str = "fast", validation: bool = False, brief: bool = False) -> None:
    segmenter, splits = Segmenter(model), ("held_out", "val") if validation else ("test",)
    settings = DatasetSettings(layout="camvid", path=data / "camvid", splits=splits)
    frames = Dataset(settings, segmenter.class_names, "scored")
    print(f"{model}, {segmenter.backend}, threshold {segmenter.unknown_threshold}, on {frames}")
    road_obstacles(segmenter, data / "road_obstacles")
    amsterdam(segmenter, data / "amsterdam")
    camvid(segmenter, frames)
    if not brief:
        conditions(segmenter, frames)
        consistency(segmenter, data / "amsterdam/images")


if __name__ == "__main__":
    typer.run(main)
