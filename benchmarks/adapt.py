"""`edapseg adapt` on a place that neither model has seen, scored against real labels.

    python benchmarks/adapt.py DATA SCRATCH

The first half of a CamVid drive is the unlabelled recording, and the second half is scored.
CamVid's val, with its many cyclists, and the obstacles show what the model forgets. `Seq05VD`
belongs to CamVid's test set, so the adapted model is for this measurement only. With
`--weather fog` or `night`, the whole drive is in that synthetic weather.
"""

import subprocess
import sys
import time
from pathlib import Path

import typer

from edapseg_core import Segmenter
from edapseg_core.evaluation.dataset import Dataset, DatasetSettings
from edapseg_core.evaluation.evaluate import evaluate
from edapseg_core.media.images import write_image


def main(data: Path, scratch: Path, minutes: float = 10, weather: str = "day") -> None:
    names, layout = Segmenter().class_names, "camvid" if weather == "day" else "camvid_compound"
    drive, elsewhere, obstacles = (
        Dataset(DatasetSettings(**settings), names, "scored")
        for settings in (
            {"layout": layout, "path": data / "camvid", "splits": [f"test/{weather}"]},
            {"layout": "camvid", "path": data / "camvid", "splits": ["val"]},
            {"layout": "road_obstacles", "path": data / "road_obstacles"},
        )
    )
    half = len(drive) // 2
    (recording := scratch / "recording").mkdir(parents=True)
    for index in range(half):
        write_image(recording / f"{index:03}.png", drive.load(index)[0])
    del drive.samples[:half]

    start, site = time.monotonic(), scratch / "site.edapseg"
    arguments = ["adapt", recording, "--camera", "pinhole", "--minutes", minutes, "--out", site]
    subprocess.run([sys.executable, "-m", "edapseg_core.cli", *map(str, arguments)], check=True)
    print(f"It took {(time.monotonic() - start) / 60:.1f} minutes.")
    print("| | mIoU there | AP | val mIoU | cyclist | person |")
    mious = []
    for model in ("fast", site, "accurate"):
        segmenter = Segmenter(model)
        mious.append(evaluate(segmenter, drive).scores.overall.miou)
        ap = evaluate(segmenter, obstacles).scores.overall.ap
        kept = evaluate(segmenter, elsewhere).scores.overall
        figures = (mious[-1], ap, kept.miou, kept.iou["cyclist"], kept.iou["person"])
        print(f"| {Path(model).stem} | {' | '.join(f'{figure:.1f}' for figure in figures)} |")
    print(f"Share of the gap closed: {(mious[1] - mious[0]) / (mious[2] - mious[0]):.0%}")


if __name__ == "__main__":
    typer.run(main)
