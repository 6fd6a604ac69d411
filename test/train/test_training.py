import json
import re
import shlex
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from edapseg_core import InputError, Segmenter
from edapseg_core.data.crops import Window
from edapseg_core.evaluation.dataset import Dataset, DatasetSettings
from edapseg_core.media.images import write_image
from edapseg_core.media.street import Street
from edapseg_core.methods.anchoring import Anchored, drift
from edapseg_core.methods.eda_pseg import sam, self_training
from edapseg_core.methods.supervised import LossSettings, OptimiserSettings, Supervised
from edapseg_core.networks.network import Network, NetworkSettings
from edapseg_core.training.assembly import make_batches, make_method
from edapseg_core.training.checkpoints import read_checkpoint
from edapseg_core.training.deployed import Deployed
from edapseg_core.training.export import agreement
from edapseg_core.training.recipe import RECIPES, load_recipe

ROOT = Path(__file__).parents[2]
TRAIN = [sys.executable, str(ROOT / "training/train.py")]
SMALL_TARGET = "data.target.size=[512,100]"


def state(run):
    return torch.load(Path(run, "last.ckpt"), weights_only=True)["state_dict"]


@pytest.mark.parametrize(
    ("recipe", "scored"),
    [
        ("c2d", "densepass:data/DensePASS"),
        ("s2d", "densepass:data/DensePASS"),
        ("g2s", "synpass:data/SynPASS"),
        ("s2a", "acdc:data/ACDC"),
    ],
)
def test_the_papers_recipes_train_export_and_evaluate(edapseg, in_trees, tiny, recipe, scored):
    status, out, _ = edapseg("train", recipe, *tiny, SMALL_TARGET, "--out", "run")
    assert status == 0
    assert re.findall(r"Step (\d): mIoU", out) == ["0", "3"]
    logged = EventAccumulator("run/tensorboard").Reload().Tags()
    assert {"loss/source", "loss/mixed", "loss/matching", "score/H-score"} <= set(logged["scalars"])
    assert {"graph", "prediction over label/0"} <= set(logged["images"])
    assert edapseg("export", "run", "--out", "m.edapseg")[0] == 0
    scores = json.loads(edapseg("evaluate", scored, "--model", "m.edapseg", "--json")[1])
    assert len(scores["iou"]) == 14
    assert 0 <= scores["h_score"] <= 100


def test_a_killed_run_ends_like_an_unbroken_one(edapseg, in_trees, tiny):
    settings = ["c2d", *tiny, SMALL_TARGET, "steps=14", "checkpoint_every=3", "validate_every=5"]
    assert edapseg("train", *settings, "--out", "whole")[0] == 0
    with subprocess.Popen([*TRAIN, *settings, "--out", "killed"], stdout=subprocess.DEVNULL) as run:
        while not Path("killed/last.ckpt").exists() and run.poll() is None:
            time.sleep(0.01)
        run.kill()
    assert 0 < read_checkpoint(Path("killed")).step < 14
    assert "seed=0, not 1" in edapseg("train", *settings, "seed=1", "--out", "killed")[2]
    assert edapseg("train", *settings, "--out", "killed")[0] == 0
    assert {"adapter.memory", "teacher.network.classifier.1.bias"} <= state("whole").keys()
    torch.testing.assert_close(state("killed"), state("whole"), rtol=0, atol=0)
    assert "has finished" in edapseg("train", *settings, "--out", "killed")[2]


@pytest.mark.parametrize("launcher", ["lightning", "torchrun"])
def test_two_processes_train_together(edapseg, in_trees, tiny, launcher):
    settings = ["camvid360", *tiny, "warm_up={steps: 2, data: {batch: 2}}"]
    torchrun = [
        sys.executable,
        "-m",
        "torch.distributed.run",
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=2",
        TRAIN[1],
    ]
    command = [*torchrun, *settings] if launcher == "torchrun" else [*TRAIN, *settings, "devices=2"]
    done = subprocess.run([*command, "--out", "two"], capture_output=True, text=True, timeout=280)
    assert done.returncode == 0, done.stderr
    assert "Training on 2 x CPU" in done.stderr
    assert json.loads(Path("two/scores.json").read_text())["step"] == 3
    assert edapseg("train", *settings, "--out", "one")[0] == 0
    # The second process drew other crops, and its gradients reached the first.
    assert not state("two")["network.classifier.1.weight"].equal(
        state("one")["network.classifier.1.weight"]
    )


def test_a_loss_that_is_not_finite_keeps_the_last_checkpoint(edapseg, in_trees, tiny, monkeypatch):
    losses = Supervised.losses
    monkeypatch.setattr(
        Supervised,
        "losses",
        lambda self, batch: {"source": losses(self, batch)["source"] / (self.global_step < 3)},
    )
    status, _, errors = edapseg(
        "train", "custom", *tiny, "steps=9", "checkpoint_every=2", "--out", "run"
    )
    assert status == 1
    assert "not finite at step 3" in errors
    assert read_checkpoint(Path("run")).step == 2
    assert all(tensor.isfinite().all() for tensor in state("run").values())


def test_own_labels_become_a_model_that_has_learnt(edapseg, in_trees, tiny, street):
    settings = [
        "steps=60",
        "data.batch=8",
        "optimiser.warm_up_steps=2",
        "optimiser.learning_rate=4e-3",
        "export.int8=false",
    ]
    out = edapseg("train", "custom", *tiny, *settings, "--out", "run")[1]
    before, after = map(float, re.findall(r"Step \d+: mIoU ([\d.]+)", out))
    assert after > before + 5
    assert edapseg("export", "run", "--out", "own.edapseg")[0] == 0
    segmenter = Segmenter("own.edapseg")
    assert segmenter.class_names[-3:] == ["rider", "box", "unknown"]
    assert segmenter.unknown_threshold is not None
    assert segmenter(street.rgb).semantic.shape == (960, 1920)


def test_the_shipped_recipes_from_teacher_to_student(edapseg, in_trees, tiny):
    settings = [*tiny, "data.target=data/WildPASS2K", "data.scored.splits=[val]", "export.zoom=1"]
    settings += ["warm_up.steps=2", "streets.count=1"]
    teacher = ["network.bank=64", "network.detail=8", "export.whole=true"]
    assert edapseg("train", "accurate", *settings, *teacher, "--out", "large")[0] == 0
    entries = state("large")["network.bank.entries"]
    assert entries.norm(dim=1).tolist() == pytest.approx([1] * 64, abs=1e-4)
    assert "frozen DINOv2" in edapseg("export", "large", "export.whole=false")[2]
    # After five steps everything is suspect, and the teacher would label nothing.
    assert edapseg("export", "large", "export.threshold_limits=[255,255]")[0] == 0

    student = [
        "network.encoder=mobile_lite",
        "distillation={teacher: large.edapseg, min_confidence: 0}",
        "hints={encoder: mobile, pretrained: false, scale: 1}",
    ]
    assert edapseg("train", "fast", *settings, *student, "--out", "run")[0] == 0
    assert len(list(Path("run/model_labelled/masks").iterdir())) == 4
    assert "loss/hints" in EventAccumulator("run/tensorboard").Reload().Tags()["scalars"]
    trained_on = read_checkpoint(Path("run")).training_data
    assert "model-labelled by large; 1 rendered streets" in trained_on


def test_keep_start_ends_between_the_old_weights_and_the_new(edapseg, in_trees, tiny):
    runs = {"old": [], "new": ["start_from=old"], "kept": ["start_from=old", "keep_start=0.25"]}
    for name, changes in runs.items():
        assert edapseg("train", "camvid360", *tiny, "warm_up=null", *changes, "--out", name)[0] == 0
    old, new, kept = (state(name)["network.classifier.1.weight"] for name in runs)
    assert not torch.allclose(old, new)
    assert torch.allclose(kept, 0.25 * old + 0.75 * new, atol=1e-7)


def test_keep_statistics_outlasts_validation(edapseg, in_trees, tiny):
    kept = ["start_from=old", "keep_statistics=true", "validate_every=1"]
    for name, changes in {"old": [], "new": kept}.items():
        assert edapseg("train", "camvid360", *tiny, "warm_up=null", *changes, "--out", name)[0] == 0
    old, new = state("old"), state("new")
    norm = "network.head.lateral.0.1"
    assert torch.equal(old[f"{norm}.running_mean"], new[f"{norm}.running_mean"])
    assert not torch.equal(old[f"{norm}.weight"], new[f"{norm}.weight"])


def test_the_anchor_leaves_the_labelled_class_free_and_holds_the_others():
    old, labels = torch.randn(2, 4, 3, 3), torch.full((2, 3, 3), 1, dtype=torch.uint8)
    raised, none = old + 5 * torch.eye(4)[..., None, None, None].movedim(1, 2), torch.zeros(4) > 0
    assert drift(raised[1], old, labels, none) == pytest.approx(0, abs=1e-5)
    assert drift(raised[2], old, labels, none) > 1
    assert drift(raised[1], old, torch.full_like(labels, 255), none) > 1


def test_the_anchor_holds_a_scarce_class_to_its_probability():
    labels, scarce = torch.ones(1, 1, 1, dtype=torch.uint8), torch.arange(4) == 3
    old, mended, robbed = torch.tensor(
        [[0.4, 0.1, 0.2, 0.3], [0.02, 0.67, 0.01, 0.3], [0.04, 0.91, 0.02, 0.03]]
    ).log()[:, None, :, None, None]
    assert drift(mended, old, labels, scarce) == pytest.approx(0, abs=1e-5)
    assert drift(robbed, old, labels, scarce) > 1


def test_labels_count_neither_for_a_scarce_class_nor_against_it():
    network, old = (Network(NetworkSettings(pretrained=False), 3) for _ in range(2))
    presence = np.array([1, 0.9, 0.1])
    common = (network, ("road", "person", "cyclist"), presence / 2)
    method = Anchored(
        *common, OptimiserSettings(), LossSettings(), old=old, weight=1, presence=presence
    )
    pixels, bias = torch.zeros(1, 64, 64, 3, dtype=torch.uint8), network.classifier[-1].bias

    def push(label):
        batch = {"source": pixels, "labels": torch.full((1, 64, 64), label, dtype=torch.uint8)}
        return -torch.autograd.grad(method.losses(batch)["source"], bias)[0]

    assert push(1).sign().tolist() == [-1, 1, 0]
    assert not push(2).any()


def test_a_resumed_run_is_anchored_to_its_start(edapseg, in_trees, tiny):
    settings = [*tiny, "warm_up=null", "method=supervised"]
    assert edapseg("train", "camvid360", *settings, "--out", "old")[0] == 0
    recipe = load_recipe("camvid360", [*settings, "start_from=old", "anchor=1"])
    batches = make_batches(recipe)
    fresh, resuming = (make_method(recipe, batches, flag).eval() for flag in (False, True))
    assert fresh.losses(batches[0, 0])["anchor"].item() == pytest.approx(0, abs=1e-5)
    resuming.network.load_state_dict(fresh.network.state_dict())
    assert resuming.losses(batches[0, 0])["anchor"].item() == pytest.approx(0, abs=1e-5)


def test_equation_6(in_trees, tiny, monkeypatch):
    recipe = load_recipe(
        "camvid360",
        [
            *tiny,
            "loss.stride=1",
            "self_training={unknown_threshold: 0.15, quality_threshold: 0.16}",
        ],
    )
    batches = make_batches(recipe)
    method, batch = make_method(recipe, batches), batches[0, 0]
    method.network.classifier[0].p = 0
    method.network.attention.eval()
    batch["filled"][:, :9] = False
    pasted, terms = batch["labels"] == 2, {"matching": torch.tensor(3.0)}
    pasted[:, :, :20] = True
    monkeypatch.setattr(self_training, "class_mix_mask", lambda _: pasted)
    monkeypatch.setattr(self_training, "strong_augmentation", lambda pixels: pixels)
    monkeypatch.setattr(type(method), "progress", 0.175 / 2)
    monkeypatch.setattr(method, "graph_losses", lambda *_: terms)
    monkeypatch.setattr(method, "log_dict", lambda *_, **__: None)
    losses = method.losses(batch)

    def probabilities(network, pixels):
        return (
            F.interpolate(network(pixels), (64, 64), mode="bilinear")
            .softmax(1)
            .permute(0, 2, 3, 1)
            .detach()
            .numpy()
        )

    labels, filled, pasted = batch["labels"].numpy(), batch["filled"].numpy(), pasted.numpy()
    teacher = probabilities(method.teacher.network, batch["target"])
    source = probabilities(method.network, batch["source"])
    mixed = probabilities(
        method.network,
        torch.from_numpy(np.where(pasted[..., None], batch["source"], batch["target"])),
    )
    quality, seg, mixup = np.mean(teacher.max(-1)[filled] >= 0.16), 0, 0
    for at in np.ndindex(labels.shape):
        if labels[at] != 255:
            seg -= np.log(source[at][labels[at]])
            mixup -= pasted[at] * np.log(mixed[at][labels[at]])
        if filled[at] and not pasted[at]:
            mixup -= quality * np.log(
                mixed[at][teacher[at].argmax() if teacher[at].max() > 0.15 else -1]
            )
    assert quality > 0
    expected = {
        "source": seg / labels.size,
        "mixed": mixup / (filled | pasted).sum(),
        "matching": 0.1 / 2 * 3,
    }
    assert {name: value.item() for name, value in losses.items()} == pytest.approx(expected, 1e-3)


def test_sam_refines_late_in_each_quarter_and_once_a_tile(edapseg, in_trees, tiny, monkeypatch):
    tiles, steps, vote = [], [], self_training.vote

    def halves(rgb):  # stands in for SAM, which the next test runs
        tiles.append(rgb.tobytes())
        return [np.ones((64, 64), bool), np.arange(64 * 64).reshape(64, 64) % 64 < 20]

    monkeypatch.setattr(sam, "_sam", lambda *_: (torch.nn.Linear(1, 1), halves))
    monkeypatch.setattr(self_training, "vote", lambda *given: steps.append(1) or vote(*given))
    settings = ["c2d", *tiny, SMALL_TARGET, "sam=sam", "sam_grid=1", "steps=16", "graph=null"]
    assert edapseg("train", *settings, "--out", "cold")[0] == 0
    assert len(steps) == 4
    assert len(tiles) == len(set(tiles)) > 4
    tiles.clear()
    assert edapseg("train", *settings, "--out", "warm")[0] == 0
    assert not tiles
    torch.testing.assert_close(state("cold"), state("warm"), rtol=0, atol=0)

    segments = sam.SamSegments(
        Dataset(load_recipe("c2d").data.target, ["a"], "target"), "sam", None, 1
    )
    row = segments(Window(0, (512, 100), left=50, top=0, side=64, flipped=True))[0]
    assert np.flatnonzero(np.diff(row[::-1])).tolist() == [13, 33]  # a tile's edge, then its mask's


def test_the_real_sam_finds_the_street(in_trees):
    view = Street(1).render(2048)
    write_image(Path("big/street.png"), view.rgb[350:750, :400])
    target = Dataset(DatasetSettings(path="big"), ["a"], "target")
    try:
        segments = sam.SamSegments(target, "sam", None, grid=3)
    except InputError as error:
        pytest.skip(f"needs Hugging Face: {error}")
    found = segments(Window(0, (400, 400), 0, 0, 400, False))
    road = view.labels[350:750, :400] == 3
    best = np.bincount(found[road]).argmax()
    assert best > 0
    assert np.mean((found == best) == road) > 0.8


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        (
            ["optimiser.lerning_rate=1"],
            "optimiser: unknown setting 'lerning_rate'. Did you mean 'learning_rate'",
        ),
        (["steps=many"], "steps: Input should be a valid integer"),
        (["steps"], "write key=value"),
        (["data.target=data/absent"], "target folder data/absent does not exist"),
        (["network.encoder=mit_b6"], "Did you mean 'mit_b"),
        (
            ["network.encoder=mit_b0", "network.pretrained=data"],
            "Cannot load the pretrained weights",
        ),
        (["network.pretrained=data/absent"], "Cannot load the pretrained weights"),
        (["sam=mobile_sam", "sam_weights=absent.pt"], "Cannot load mobile_sam"),
        (["data.classes=[road, road]"], "each once"),
    ],
)
def test_a_mistake_stops_the_run_before_step_one(edapseg, in_trees, tiny, overrides, message):
    status, _, errors = edapseg("train", "camvid360", *tiny, *overrides, "--out", "run")
    assert status == 1
    assert message in errors
    assert not Path("run").exists()


def test_overrides():
    recipe = load_recipe(
        "s2d", ["data.source=/my data/#1", "data.target=folder:x", "optimiser.learning_rate=1e-4"]
    )
    assert (recipe.data.source.layout, recipe.data.source.splits) == ("synpass", ("train/sun",))
    assert recipe.data.source.path == Path("/my data/#1")
    assert (recipe.data.target.layout, recipe.data.target.size) == ("folder", (2048, 400))
    assert recipe.optimiser.learning_rate == 1e-4
    assert all(load_recipe(path.stem).steps for path in RECIPES.iterdir())


def test_each_documented_ablation_is_a_valid_override():
    rows = re.findall(
        r"^\| \d[^|]*\|[^|]*\| `([^`]*)`", (ROOT / "docs/eda_pseg.md").read_text(), re.MULTILINE
    )
    assert len(rows) >= 20
    assert all(load_recipe("c2d", shlex.split(row)) != load_recipe("c2d") for row in rows)


def test_a_run_can_start_from_a_model_that_leaves_its_encoder_out(accurate, in_trees):
    trees = ["data.source=cityscapes:data/cityscapes", "data.source.splits=[train]"]
    recipe = load_recipe("accurate", [*trees, "start_from=accurate"])
    network = make_method(recipe, make_batches(recipe)).network.eval()
    pixels = accurate.model.probe.pixels
    assert agreement(accurate.backend, Deployed(network, accurate.model.info), [pixels]) > 0.97
