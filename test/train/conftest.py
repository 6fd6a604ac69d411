"""Small trees in the datasets' real layouts, cut from a rendered street."""

import numpy as np
import pytest
from PIL import Image

from edapseg_core.evaluation.conditions import in_weather
from edapseg_core.media.images import write_image
from edapseg_core.media.street import Street

pytest.importorskip("lightning")

# The street's classes in each encoding. Its boxes become trucks, or SynPASS's "static".
RAW = [23, 11, 17, 7, 8, 21, 20, 13, 26, 24, 25, 27]
TRAIN = [10, 2, 5, 0, 1, 8, 7, 4, 13, 11, 12, 14]
SYNPASS = [13, 1, 5, 7, 8, 9, 12, 2, 10, 4, 4, 19]

WEATHERS = {
    "cloudy": "day",
    "rainy": "night",
    "snowy": "fog",
    "overcast": "rain",
}  # and their looks
TREES = [
    (
        "cityscapes/leftImg8bit/train/ulm/ulm_{}_leftImg8bit.png",
        "cityscapes/gtFine/train/ulm/ulm_{}_gtFine_labelIds.png",
        RAW,
    ),
    ("DensePASS/leftImg8bit/val/cs/{}_.png", "DensePASS/gtFine/val/cs/{}_labelTrainIds.png", TRAIN),
    ("WildPASS2K/leftImg8bit/Lima/{}.jpg", None, None),
    ("WildPASS2K/leftImg8bit/Lima/Lima_00000{}_leftImg8bit.png", None, None),
    ("GTA5/images/0000{}.png", "GTA5/labels/0000{}.png", RAW),
    *(
        (
            f"SynPASS/img/{part}/MAP_1_point2/{{}}.jpg",
            f"SynPASS/semantic/{part}/MAP_1_point2/{{}}_trainID.png",
            SYNPASS,
        )
        for part in ("sun/train", "fog/train", "sun/test", "fog/test")
    ),
    *(
        (
            f"ACDC/rgb_anon/{part}/GP01/{{}}_rgb_anon.png",
            f"ACDC/gt/{part}/GP01/{{}}_gt_labelTrainIds.png",
            TRAIN,
        )
        for part in ("night/train", "snow/val")
    ),
    ("ACDC/rgb_anon/night/train_ref/GP01/{}_rgb_ref_anon.png", None, None),
    *(
        (f"own/{part}/images/{{}}.jpg", f"own/{part}/masks/{{}}.png", range(12))
        for part in ("train", "val")
    ),
    *(
        (f"camvid/{split}/{drive}_{{}}.png", f"camvid/{split}annot/{drive}_{{}}.png", range(12))
        for split, drive in [
            ("train", "0001TP"),
            ("train", "0006R0"),
            ("val", "0016E5"),
            ("test", "Seq05VD"),
        ]
    ),
]


@pytest.fixture(scope="session")
def trees(tmp_path_factory):
    root = tmp_path_factory.mktemp("datasets")
    for number in (1, 2):
        view = Street(number).render(512)
        for image, label, ids in TREES:
            (path := root / image.format(number)).parent.mkdir(parents=True, exist_ok=True)
            Image.fromarray(view.rgb[80:180]).save(path)
            if label:
                (path := root / label.format(number)).parent.mkdir(parents=True, exist_ok=True)
                mask = Image.fromarray(np.uint8(ids)[view.labels[80:180]])
                if "GTA5" in label:  # a palette, and now and then another size
                    mask.putpalette(bytes(range(256))[::-1] * 3)
                    mask = mask.resize((510 + number, 100))
                mask.save(path)
        for weather, look in WEATHERS.items():
            rgb = in_weather(str(number), look, view.rgb[80:180], None)[0]
            for split in (
                ("val/open",) if weather == "overcast" else ("train/compound", "val/compound")
            ):
                write_image(
                    path := root / f"C-Driving/{split}/{weather}/{weather}{number}.jpg", rgb
                )
                if "val" in split:
                    write_image(
                        path.with_name(f"{path.stem}_train_id.png"),
                        np.uint8(TRAIN)[view.labels[80:180]],
                    )
    (root / "own/train/classes.txt").write_text(
        "\n".join(
            [
                "sky",
                "house",
                "pole",
                "road",
                "sidewalk",
                "tree",
                "sign",
                "fence",
                "car",
                "person",
                "rider",
                "box",
            ]
        )
    )
    return root


@pytest.fixture
def in_trees(trees, tmp_path, monkeypatch):
    """A scratch folder where the recipes' own paths hold."""
    (tmp_path / "data").symlink_to(trees)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def tiny():
    """Overrides that shrink a recipe to seconds."""
    return [
        "steps=3",
        "network.encoder=mobile",
        "network.width=16",
        "network.pretrained=false",
        "data.batch=2",
        "data.crop.size=64",
        "data.source.size=[512,100]",
        "data.scored.size=[512,100]",
        "sam=none",
        "hints=null",
        "accelerator=cpu",
        "precision=32-true",
    ]
