import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image
from sklearn import metrics

from edapseg_core import InputError
from edapseg_core.data.batches import DataSettings, TrainingBatches
from edapseg_core.data.census import take_census
from edapseg_core.data.crops import (
    CropSampler,
    CropSettings,
    RareClassSettings,
    fit,
    rare_class_probabilities,
)
from edapseg_core.evaluation.dataset import Dataset, DatasetSettings
from edapseg_core.evaluation.metrics import Tally
from edapseg_core.labels import CLASS_TABLES, GROUND, membership
from edapseg_core.media.street import CLASSES, Street
from edapseg_core.training.recipe import load_recipe

RENAMED = {"sign": "traffic sign", "unknown": "a private class"}


def dataset(location, role="source", names=CLASSES, **settings):
    layout, path = location.split(":")
    return Dataset(DatasetSettings(layout=layout, path=path, **settings), names, role)


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("c2d", [2, 2, 2]), ("s2d", [2, 2, 2]), ("g2s", [2, 4, 4]), ("s2a", [4, 2, 2])],
)
def test_private_classes_are_ignored_in_the_source_and_unknown_when_scored(in_trees, name, sizes):
    recipe, street = load_recipe(name), Street(2).render(512).labels[80:180]
    names = recipe.class_names()
    sets = {
        role: Dataset(getattr(recipe.data, role), names, role)
        for role in ("source", "target", "scored")
    }
    assert len(names) == 14
    assert list(map(len, sets.values())) == sizes
    for role, private in (("source", 255), ("scored", 13)):
        ids = {name: index for index, name in enumerate(names)}
        expected = np.array([ids.get(RENAMED.get(name, name), private) for name in CLASSES])
        assert np.array_equal(sets[role].load(1)[1], expected[street])


def test_the_class_tables_are_the_papers():
    assert [
        CLASS_TABLES["c2d"].index(name) for name in ("traffic light", "car", "bus", "bicycle")
    ] == [5, 9, 10, 12]
    assert [CLASS_TABLES["synpass"].index(name) for name in ("pole", "person", "car")] == [
        5,
        11,
        12,
    ]


def test_wildpass_is_enlarged_to_the_crop():
    assert fit((400, 2048), (2048, 400), least=512) == (2621, 512)


def test_camvid360_leaves_its_corners_out_of_labels_and_targets(in_trees):
    rgb, label = dataset("camvid360:data/camvid", "scored").load(0)
    assert label[0, 0] == 255
    assert not rgb[0, 0].any()
    target = dataset("camvid360:data/camvid", "target", splits=["test"]).load(0)[1]
    assert np.array_equal(
        target == 255,
        ~dataset("camvid360:data/camvid", "target", splits=["test"]).load(0)[0].any(2),
    )


def test_held_out_blocks_are_no_part_of_fit(data):
    fit_part, held, whole = (
        {*dataset(f"camvid:{data}/camvid", splits=[s]).samples}
        for s in ("fit", "held_out", "train")
    )
    assert fit_part | held == whole
    assert (len(whole), len(fit_part), len(held)) == (367, 327, 40)
    assert {sample.domain for sample in held} == {"day", "dusk"}


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (Path.unlink, r"2\.jpg has no label"),
        (
            lambda path: Image.new("L", (40, 40)).save(path),
            r"2\.png is 40x40, but its image is 512x100",
        ),
        (lambda path: Image.new("L", (512, 100), 77).save(path), r"2\.png holds the id 77"),
        (lambda path: Image.new("RGB", (512, 100)).save(path), r"2\.png is RGB"),
        (lambda path: path.write_bytes(path.read_bytes()[:200]), r"2\.png is damaged"),
    ],
)
def test_a_bad_label_is_named_even_after_a_clean_census(trees, tmp_path, spoil, message):
    shutil.copytree(trees / "own/val", tmp_path / "set")
    assert take_census(dataset(f"folder:{tmp_path}/set")).sum() == 2 * 512 * 100
    spoil(tmp_path / "set/masks/2.png")
    with pytest.raises(InputError, match=message):
        take_census(dataset(f"folder:{tmp_path}/set"))


def test_rare_class_sampling(trees):
    counts = np.array([[9000, 4000, 10, 0], [5000, 0, 20, 0]])
    odds = np.exp((1 - counts.sum(0) / counts.sum())[:2] / 0.5)
    assert np.allclose(
        rare_class_probabilities(counts, RareClassSettings(temperature=0.5)),
        [*odds / odds.sum(), 0, 0],
    )

    rare = {"temperature": 1e-6, "image_pixels": 5, "crop_pixels": 5}
    images, random = dataset(f"folder:{trees}/own/val"), np.random.default_rng(0)
    plain, seeking = (
        CropSampler(images, CropSettings(size=64, rare_classes=r)) for r in (None, rare)
    )
    rarest = rare_class_probabilities(plain.counts, RareClassSettings(**rare)).argmax()
    assert np.mean([rarest in plain.draw(random)[1] for _ in range(50)]) < 0.5
    assert np.mean([rarest in seeking.draw(random)[1] for _ in range(50)]) > 0.7


def test_crops_with_little_ground_are_drawn_again(trees):
    images = dataset(f"folder:{trees}/own/val")

    def share_without_ground(least):
        settings = DataSettings(
            classes=CLASSES,
            source=images.settings,
            batch=200,
            crop={"size": 64},
            least_ground=least,
        )
        ids = TrainingBatches(settings, [(images, 1)], None, 0)[0, 0]["labels"].numpy()
        return np.mean(membership(CLASSES, GROUND)[ids].mean(axis=(1, 2)) < 0.2)

    assert share_without_ground(0.25) < share_without_ground(0) / 3


def test_metrics_equal_scikit_learns():
    random, tally = np.random.default_rng(0), Tally(["a", "b", "absent", "unknown"])
    label = random.choice(np.uint8([0, 1, 3, 255]), (3, 40, 50))
    prediction = np.where(
        random.random(label.shape) < 0.6,
        label,
        random.choice(np.uint8([0, 1, 2, 3, 255]), label.shape),
    )
    score = np.clip(random.normal(100 + 50 * (label == 3), 30), 0, 255).astype(np.uint8)
    for frame in zip(label, prediction, score, strict=True):
        tally.add(*frame)
    scores, kept = tally.scores(), label != 255
    a, b, unknown = 100 * metrics.jaccard_score(
        label[kept], prediction[kept], labels=[0, 1, 3], average=None
    )
    assert scores.iou == pytest.approx({"a": a, "b": b, "absent": None, "unknown": unknown})
    assert (scores.miou, scores.common) == pytest.approx(((a + b + unknown) / 3, (a + b) / 2))
    assert scores.h_score == pytest.approx(2 / (1 / scores.common + 1 / unknown))
    assert scores.ap == pytest.approx(
        100 * metrics.average_precision_score(label[kept] == 3, score[kept])
    )
    false, true, _ = metrics.roc_curve(label[kept] == 3, score[kept], drop_intermediate=False)
    assert scores.fpr95 == pytest.approx(100 * false[true >= 0.95][0])
