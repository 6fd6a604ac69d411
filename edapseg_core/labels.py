"""Class tables, colours, and which classes are ground."""

import json
import zlib
from collections.abc import Iterable, Sequence

import numpy as np

UNOBSERVED = 255  # in a result: the camera did not see it; in a label: ignore it
UNKNOWN = "unknown"
GROUND = ("road", "sidewalk", "terrain")
ROAD_USERS = ("car", "truck", "bus", "train", "motorcycle", "bicycle", "person", "rider", "cyclist")

CAMVID = (
    "sky", "building", "pole", "road", "sidewalk", "vegetation", "sign", "fence", "car", "person",
    "cyclist",
)  # fmt: skip
CITYSCAPES = (
    "road", "sidewalk", "building", "wall", "fence", "pole", "traffic light", "traffic sign",
    "vegetation", "terrain", "sky", "person", "rider", "car", "truck", "bus", "train",
    "motorcycle", "bicycle",
)  # fmt: skip


def _without(names: Sequence[str], *hidden: str) -> tuple[str, ...]:
    return tuple(name for name in names if name not in hidden)


CLASS_TABLES = {
    "camvid": CAMVID,
    "cityscapes": CITYSCAPES,
    "c2d": _without(CITYSCAPES, "pole", "traffic sign", "person", "rider", "truck", "train"),
    "synpass": _without(CITYSCAPES, "rider", "truck", "bus", "train", "motorcycle", "bicycle"),
    "camvid360": _without(CAMVID, "pole", "sign", "person", "cyclist"),
}

# Cityscapes' colours, which people in the field read without a legend.
_COLOURS = {
    "road": (128, 64, 128), "sidewalk": (244, 35, 232), "building": (70, 70, 70),
    "wall": (102, 102, 156), "fence": (190, 153, 153), "pole": (153, 153, 153),
    "traffic light": (250, 170, 30), "traffic sign": (220, 220, 0), "sign": (220, 220, 0),
    "vegetation": (107, 142, 35), "terrain": (152, 251, 152), "sky": (70, 130, 180),
    "person": (220, 20, 60), "rider": (255, 0, 0), "cyclist": (255, 0, 0), "car": (0, 0, 142),
    "truck": (0, 0, 70), "bus": (0, 60, 100), "train": (0, 80, 100), "motorcycle": (0, 0, 230),
    "bicycle": (119, 11, 32), UNKNOWN: (255, 128, 0),
}  # fmt: skip


def colour(name: str) -> tuple[int, ...]:
    """RGB, 0 to 255. A class of the user's own gets a colour from its name."""
    return _COLOURS.get(name) or tuple(zlib.crc32(name.encode()).to_bytes(4, "big")[:3])


def palette(class_names: Sequence[str]) -> np.ndarray:
    """256 x 3 uint8 RGB by class id; black for ids that name no class."""
    colours = np.zeros((256, 3), np.uint8)
    colours[: len(class_names)] = [colour(name) for name in class_names]
    return colours


def membership(class_names: Sequence[str], members: Iterable[str]) -> np.ndarray:
    """256 bool by class id: whether the class is one of `members`."""
    table, chosen = np.zeros(256, bool), set(members)
    table[: len(class_names)] = [name in chosen for name in class_names]
    return table


def legend(class_names: Sequence[str], ground: Sequence[str]) -> str:
    """The JSON of `labels.json` and of the `labels` topic."""
    classes = [
        {"id": index, "name": name, "color": colour(name), "ground": name in ground}
        for index, name in enumerate(class_names)
    ]
    return json.dumps({"classes": classes, "unobserved": UNOBSERVED})


def split_names(text: str) -> list[str]:
    """`road,sidewalk` or `[road, sidewalk]`, as people type it in a shell."""
    return [name for part in text.strip("[] ").split(",") if (name := part.strip(" '\""))]
