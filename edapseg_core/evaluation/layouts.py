"""The public datasets as they are downloaded: where their files lie and what their ids mean."""

import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from edapseg_core.evaluation.conditions import WEATHER, in_weather, to_equirect
from edapseg_core.labels import CAMVID, CITYSCAPES, UNKNOWN
from edapseg_core.media.images import list_files


@dataclass(frozen=True)
class Sample:
    image: Path
    label: Path  # where it would be; it need not exist in an unlabelled set
    domain: str = ""


@dataclass(frozen=True)
class Layout:
    find: Callable[[Path, str], Iterator[Sample]]  # from the root and a split
    expects: str
    names: Mapping[int, str | None] | None  # by label id, None for void; None: a class list's own
    training_split: str = "train"
    scored_split: str = "val"
    scored_size: tuple[int, int] | None = None  # the network's input in the benchmark's protocol
    labels_match_images: bool = True
    open_domains: tuple[str, ...] = ()  # scored, and never trained on
    # From a frame's name, domain, image and ids to the image and ids that are used.
    synthesise: (
        Callable[[str, str, np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]] | None
    ) = None


def _cityscapes(root: Path, split: str) -> Iterator[Sample]:
    for image in list_files(images := root / "leftImg8bit" / split):
        name = image.name.replace("_leftImg8bit", "_gtFine_labelIds")
        yield Sample(image, root / "gtFine" / split / image.relative_to(images).with_name(name))


def _densepass(root: Path, split: str) -> Iterator[Sample]:
    for image in list_files(images := root / "leftImg8bit" / split):
        name = f"{image.stem.rstrip('_')}_labelTrainIds.png"
        yield Sample(image, root / "gtFine" / split / image.relative_to(images).with_name(name))


def _wildpass(root: Path, split: str) -> Iterator[Sample]:
    nested = [root / "leftImg8bit" / split, root / "leftImg8bit"]
    images = list_files(next((folder for folder in nested if folder.is_dir()), root))
    # EDA-PSeg's preparation leaves a renamed copy beside each panorama, and blank labels.
    for image in images:
        if (
            not image.stem.endswith("_leftImg8bit")
            and "gtFine" not in image.relative_to(root).parts
        ):
            yield Sample(image, root / "unlabelled")


def _synpass(root: Path, split: str) -> Iterator[Sample]:
    for folder in sorted(root.glob(f"img/*/{split}")):
        for image in list_files(folder):
            label = root / "semantic" / image.relative_to(root / "img")
            yield Sample(image, label.with_name(f"{image.stem}_trainID.png"), folder.parent.name)


def _gta5(root: Path, split: str) -> Iterator[Sample]:
    for image in list_files(root / "images"):
        yield Sample(image, root / "labels" / image.relative_to(root / "images"))


def _acdc(root: Path, split: str) -> Iterator[Sample]:
    for folder in sorted(root.glob(f"rgb_anon/*/{split}")):
        for image in list_files(folder):
            label = root / "gt" / image.relative_to(root / "rgb_anon")
            name = image.name.replace("_rgb_anon", "_gt_labelTrainIds")
            yield Sample(image, label.with_name(name), folder.parent.name)


def _camvid(root: Path, split: str) -> Iterator[Sample]:
    """`fit` and `held_out` divide `train`: ten frames in every hundred of a drive are held out."""
    folder = "train" if split in ("fit", "held_out") else split
    seen: Counter[str] = Counter()
    for image in list_files(root / folder):
        drive = image.stem.split("_")[0]
        held_out = seen[drive] % 100 in range(25, 35)
        seen[drive] += 1
        if split == folder or held_out == (split == "held_out"):
            label = root / f"{folder}annot" / f"{image.stem}.png"
            yield Sample(image, label, "dusk" if drive == "0001TP" else "day")


def _camvid_compound(root: Path, split: str) -> Iterator[Sample]:
    """The real dusk frames, and each daytime frame in every synthetic weather."""
    for sample in _camvid(root, split):
        yield from (
            [sample]
            if sample.domain == "dusk"
            else (replace(sample, domain=name) for name in WEATHER)
        )


def _cdriving(root: Path, split: str) -> Iterator[Sample]:
    for part in ("compound",) if split == "train" else ("compound", "open", "open_not_used"):
        for image in list_files(root / split / part, {".jpg"}):
            yield Sample(image, image.with_name(f"{image.stem}_train_id.png"), image.parent.name)


def _folder(root: Path, split: str) -> Iterator[Sample]:
    """Sub-folders of the images are domains."""
    images = root / "images" if (root / "images").is_dir() else root
    masks = root / "labels" if (root / "labels").is_dir() else root / "masks"
    for image in list_files(images):
        relative = image.relative_to(images)
        if masks not in image.parents:
            domain = relative.parts[0] if len(relative.parts) > 1 else ""
            yield Sample(image, masks / relative.with_suffix(".png"), domain)


def _table(names: str) -> dict[int, str | None]:
    """Names in order of id, separated by commas; a dash is void."""
    return {i: None if name == "-" else name for i, name in enumerate(re.split(r",\s*", names))}


_TRAIN_IDS = dict(enumerate(CITYSCAPES))
_RAW_IDS: dict[int, str | None] = dict.fromkeys(range(35)) | dict(
    zip((7, 8, 11, 12, 13, 17, *range(19, 29), 31, 32, 33), CITYSCAPES, strict=True)
)
_SYNPASS_IDS = _table(
    """-, building, fence, other, person, pole, road, road, sidewalk, vegetation, car, wall,
    traffic sign, sky, ground, bridge, rail track, guard rail, traffic light, static, dynamic,
    water, terrain"""
)
_CAMVID = Layout(
    _camvid, "<split>/ and <split>annot/", dict(enumerate((*CAMVID, None))), scored_split="test"
)

LAYOUTS = {
    "cityscapes": Layout(
        _cityscapes, "leftImg8bit/<split>/ and gtFine/<split>/", _RAW_IDS, scored_size=(1024, 512)
    ),
    "densepass": Layout(
        _densepass, "leftImg8bit/val/ and gtFine/val/", _TRAIN_IDS, scored_size=(2048, 400)
    ),
    "wildpass": Layout(_wildpass, "leftImg8bit/<City>/", {}),
    "synpass": Layout(
        _synpass,
        "img/<weather>/<split>/ and semantic/",
        _SYNPASS_IDS,
        scored_split="test",
        scored_size=(1024, 512),
    ),
    "gta5": Layout(_gta5, "images/ and labels/", _RAW_IDS, labels_match_images=False),
    "acdc": Layout(
        _acdc, "rgb_anon/<condition>/<split>/ and gt/", _TRAIN_IDS, scored_size=(960, 540)
    ),
    "camvid": _CAMVID,
    "camvid360": replace(_CAMVID, synthesise=to_equirect),
    "camvid_compound": replace(
        _CAMVID, find=_camvid_compound, open_domains=("rain",), synthesise=in_weather
    ),
    "cdriving": Layout(
        _cdriving,
        "<split>/compound/<weather>/",
        _TRAIN_IDS,
        scored_size=(960, 540),
        open_domains=("overcast",),
    ),
    "road_obstacles": Layout(_folder, "images/ and labels/", {0: "road", 1: UNKNOWN}),
    "folder": Layout(_folder, "images/ and masks/", None),
}
