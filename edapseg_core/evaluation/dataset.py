"""A dataset on disk, read in a model's class ids."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any, Literal

import numpy as np
from pydantic import Field, PositiveInt, field_validator, model_validator

from edapseg_core.errors import InputError, suggest
from edapseg_core.evaluation.layouts import LAYOUTS, Sample
from edapseg_core.geometry.views import enlarge
from edapseg_core.labels import UNKNOWN, UNOBSERVED
from edapseg_core.media.images import read_image, read_label
from edapseg_core.settings import Settings

# Labels of classes that the model lacks are ignored in a source and unknown in a scored set.
# A target's labels are never read.
Role = Literal["source", "target", "scored"]


class DatasetSettings(Settings):
    """Written in full, or as `LAYOUT:PATH`, or as a path alone."""

    layout: str = "folder"
    path: Path
    splits: tuple[str, ...] = ()  # each `split` or `split/domain`; by default the layout's own
    size: tuple[PositiveInt, PositiveInt] | None = None  # images are scaled to fit it
    lists: dict[str, Path] = Field(default_factory=dict)  # more domains: files of image names

    @model_validator(mode="before")
    @classmethod
    def _expand(cls, values: Any) -> Any:
        return parse_location(values) if isinstance(values, str) else values

    @field_validator("layout")
    @classmethod
    def _check_layout(cls, layout: str) -> str:
        if layout not in LAYOUTS:
            raise ValueError(f"unknown layout '{layout}'. {suggest(layout, LAYOUTS)}")
        return layout


def parse_location(text: str) -> dict[str, str]:
    layout, colon, path = text.partition(":")
    return {"layout": layout, "path": path} if colon and "/" not in layout else {"path": text}


def _read_lines(path: Path) -> tuple[str, ...]:
    try:
        return tuple(line.strip() for line in path.read_text("utf-8-sig").strip().splitlines())
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8; save it again as UTF-8.") from None


def read_class_list(path: Path) -> tuple[str, ...]:
    """One name a line, in order of id."""
    names = _read_lines(path)
    if not all(names):
        raise InputError(f"{path} has an empty line between classes; a line's number is its id.")
    return names


class Dataset:
    def __init__(self, settings: DatasetSettings, class_names: Sequence[str], role: Role) -> None:
        self.settings, self.class_names, self.role = settings, tuple(class_names), role
        self.layout, self.root = LAYOUTS[settings.layout], settings.path.expanduser()
        if not self.root.is_dir():
            raise InputError(f"The {role} folder {self.root} does not exist.")
        default = self.layout.scored_split if role == "scored" else self.layout.training_split
        self.splits = settings.splits or (default,)
        self.samples = [sample for split in self.splits for sample in self._find(split)]
        self.lists = {name: self._listed(name, path) for name, path in settings.lists.items()}

        names = self.layout.names
        if names is None:
            listed = self.root / "classes.txt"
            names = dict(enumerate(read_class_list(listed) if listed.is_file() else class_names))
        self.private = sorted({n for n in names.values() if n and n not in (*class_names, UNKNOWN)})
        ids = {name: index for index, name in enumerate(class_names)}
        private_id = ids.get(UNKNOWN, UNOBSERVED) if role == "scored" else UNOBSERVED
        self._ids = np.full(256, -1, np.int16)
        for raw, name in {UNOBSERVED: None, **names}.items():
            self._ids[raw] = UNOBSERVED if name is None else ids.get(name, private_id)

    def __len__(self) -> int:
        return len(self.samples)

    def __str__(self) -> str:
        splits = "" if self.settings.layout == "folder" else f" ({', '.join(self.splits)})"
        return f"{len(self)} images of {self.root.resolve().name}{splits}"

    def load(self, index: int) -> tuple[np.ndarray, np.ndarray]:
        """The image (H x W x 3 uint8 RGB) and its class ids (H x W uint8; 255 = ignore).

        A target's ids are 0, and 255 only where the image is empty.
        """
        sample = self.samples[index]
        rgb = read_image(sample.image)
        unlabelled = self.role == "target"
        ids = np.zeros(rgb.shape[:2], np.uint8) if unlabelled else self._label(sample, rgb)
        if self.layout.synthesise:
            return self.layout.synthesise(sample.image.stem, sample.domain, rgb, ids)
        return rgb, ids

    def picture(self, index: int, at_least: tuple[int, int]) -> np.ndarray:
        """The image alone, decoded no larger than it must be to cover `at_least`."""
        return (
            self.load(index)[0]
            if self.layout.synthesise
            else read_image(self.samples[index].image, at_least)
        )

    def _find(self, selector: str) -> list[Sample]:
        split, _, domain = selector.partition("/")
        samples = [s for s in self.layout.find(self.root, split) if domain in ("", s.domain)]
        if not samples:
            raise InputError(
                f"{self.root} has no '{selector}' images; the {self.settings.layout} layout "
                f"expects {self.layout.expects} there."
            )
        return samples

    def _listed(self, name: str, path: Path) -> set[str]:
        if not path.is_file():
            raise InputError(f"The domain '{name}' needs a file with an image's name on each line.")
        listed = {Path(line).name for line in _read_lines(path)}
        stems = {s.image.stem for s in self.samples if {s.image.name, s.image.stem} & listed}
        if not stems:
            raise InputError(f"{path} names none of the {self}.")
        return stems

    def _label(self, sample: Sample, rgb: np.ndarray) -> np.ndarray:
        if not sample.label.is_file():
            raise InputError(f"{sample.image} has no label; it should be {sample.label}.")
        raw, (height, width) = read_label(sample.label), rgb.shape[:2]
        if raw.shape != (height, width):
            if self.layout.labels_match_images:
                raise InputError(
                    f"{sample.label} is {raw.shape[1]}x{raw.shape[0]}, but its image is "
                    f"{width}x{height}; resize it."
                )
            raw = enlarge(raw, (width, height))
        ids = self._ids.take(raw)
        if ids.min() < 0:
            raise InputError(
                f"{sample.label} holds the id {raw[ids < 0][0]}, which is not in the class list; "
                "add that class, or use 255 to ignore it."
            )
        return ids.astype(np.uint8)
