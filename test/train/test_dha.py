import csv
import json
import math
import re
import shlex
import shutil
from pathlib import Path

import numpy as np
import pytest
import safetensors.torch
import torch
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from torch.testing import assert_close

from edapseg_core import Segmenter
from edapseg_core.evaluation.conditions import in_weather
from edapseg_core.media.images import write_image
from edapseg_core.methods.dha import adapt, hallucinate
from edapseg_core.methods.dha.discover import Style
from edapseg_core.methods.dha.discriminators import frozen, patch_discriminator
from edapseg_core.methods.eda_pseg.method import EdaPseg
from edapseg_core.networks.generator import Generator, match_colours
from edapseg_core.training.assembly import make_batches, make_method
from edapseg_core.training.checkpoints import KeepLast, read_checkpoint
from edapseg_core.training.recipe import load_recipe

SMALL = [
    "data.batch=3",
    "data.target.size=[512,100]",
    "warm_up.steps=2",
    "hallucinate={steps: 3, width: 4, blocks: 1}",
    "adapt.width=4",
]


@pytest.fixture(scope="module")
def vgg(tmp_path_factory):
    """Random weights for VGG's first two layers, which tell these styles apart well enough."""
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("vgg")
    layers = {0: torch.nn.Conv2d(3, 64, 3), 2: torch.nn.Conv2d(64, 64, 3)}
    weights = {
        f"features.{i}.{k}": v for i, layer in layers.items() for k, v in layer.state_dict().items()
    }
    safetensors.torch.save_file(weights, folder / "model.safetensors")
    return folder


@pytest.fixture
def small(tiny, vgg):
    return [*tiny, *SMALL, f"discover.vgg_weights={vgg}"]


def mean_log(judge, images, true):
    """E[log D] or E[log(1 - D)], patch by patch."""
    scores = [score for image in images for score in judge(image[None]).flatten().tolist()]
    return np.mean([math.log(1 / (1 + math.exp(-score if true else score))) for score in scores])


def mean_square(judge, images, wanted):
    return np.mean(
        [(s - wanted) ** 2 for image in images for s in judge(image[None]).flatten().tolist()]
    )


def test_the_gan_loss():
    judge, (real, fake) = patch_discriminator(3, 4, 3), torch.randn(2, 2, 3, 16, 16)
    expected = (
        mean_square(judge, fake, 1),
        mean_square(judge, real, 1) + mean_square(judge, fake, 0),
    )
    assert [
        loss.item() for loss in hallucinate.gan_losses(judge, frozen(judge), real, fake)
    ] == pytest.approx(expected, 1e-4)


@pytest.mark.parametrize("domains", [[0, 1, 1], [2, 2, 2]])
def test_equation_1(domains):
    judge, (exemplars, targets, fakes) = patch_discriminator(6, 4, 3), torch.randn(3, 3, 3, 16, 16)
    alike, translated = (
        [torch.cat([exemplars[i], other[i]]) for i in range(3)] for other in (targets, fakes)
    )
    unlike = [
        torch.cat([exemplars[i], targets[i - 1]]) for i in range(3) if domains[i] != domains[i - 1]
    ]
    value = (
        mean_log(judge, alike, True)
        + mean_log(judge, translated, False)
        + (mean_log(judge, unlike, False) if unlike else 0)
    )
    losses = hallucinate.style_losses(
        judge, frozen(judge), exemplars, targets, torch.tensor(domains), fakes
    )
    assert [loss.item() for loss in losses] == pytest.approx(
        [-mean_log(judge, translated, True), -value], 1e-4
    )


@pytest.mark.parametrize("least_squares", [False, True])
def test_equation_2_and_that_each_side_trains_only_itself(least_squares):
    judge = patch_discriminator(3, 4, 3)
    source = torch.rand(2, 3, 16, 16)
    target = torch.rand(2, 3, 16, 16, requires_grad=True)
    cost = mean_square if least_squares else lambda *given: -mean_log(*given)
    fooling, judging = adapt.output_losses(judge, source, target, least_squares)
    expected = cost(judge, target, True), cost(judge, source, True) + cost(judge, target, False)
    assert (fooling.item(), judging.item()) == pytest.approx(expected, 1e-4)
    for loss, reached in ((fooling, [True, False]), (judging, [False, True])):
        gradients = torch.autograd.grad(loss, [target, judge[0].weight], allow_unused=True)
        assert [gradient is not None for gradient in gradients] == reached


def test_the_two_output_spaces():
    p = torch.tensor([0.2, 0.8]).view(1, 2, 1, 1)
    assert_close(adapt.output_space(p.log() + 3, "adaptseg"), p)
    assert_close(adapt.output_space(p.log() + 3, "advent"), -p * p.log())


def naive_cross_entropy(network, pixels, labels):
    logits = torch.nn.functional.interpolate(network(pixels), labels.shape[1:], mode="bilinear")
    log, labels = logits.log_softmax(1).permute(0, 2, 3, 1).detach().numpy(), labels.numpy()
    return (
        -sum(log[at][labels[at]] for at in np.ndindex(labels.shape) if labels[at] != 255)
        / labels.size
    )


def test_the_semantic_loss_and_equation_3(in_trees, small):
    for kind, term, weight in (("hallucinate", "semantic", 10), ("dha", "source", 1)):
        recipe = load_recipe("dha", [*small, f"method={kind}"])
        batches = make_batches(recipe)
        method, batch = make_method(recipe, batches).eval(), batches[0, 0]
        pixels = batch["source"]
        if kind == "hallucinate":
            method.generator.draw.weight.data.normal_()
            pixels = match_colours(method.generator(pixels, batch["exemplars"]), pixels)
        expected = weight * naive_cross_entropy(method.network, pixels, batch["labels"])
        assert method.losses(batch)[term].item() == pytest.approx(expected, 1e-3)


def test_discriminator_j_sees_no_domain_but_j(in_trees, small):
    recipe = load_recipe("dha", [*small, "data.batch=4"])
    assignment = np.array([2, 2, 0, 0, 1, 1])
    batches = make_batches(recipe, assignment=assignment)
    method, seen = make_method(recipe, batches).eval(), []
    for j, judge in enumerate(method.judges):
        judge.register_forward_pre_hook(
            lambda _, inputs, j=j: seen.extend((j, image) for image in inputs[0])
        )
    drawn = []
    for step in range(3):
        seen.clear()
        method.losses(batch := batches[step, 0])
        drawn += (domains := [assignment[window.index] for window in batch["windows"]])
        outputs = adapt.output_space(
            adapt.resize(method.network(batch["target"]), (64, 64)), "adaptseg"
        )
        for domain, output in zip(domains, outputs, strict=True):
            assert {j for j, image in seen if image.equal(output)} == {domain}
    assert np.bincount(drawn).tolist() == [4, 4, 4]


@pytest.mark.parametrize("size", [(37, 53), (5, 300), (128, 128)])
def test_the_generator_starts_as_colour_matching_at_any_size(size):
    source = torch.randint(256, (2, *size, 3), dtype=torch.uint8)
    exemplar = torch.randn(2, 40, 24, 3) * 20 + torch.tensor([90, 120, 150])
    for image, style, actual in zip(
        source.numpy(), exemplar.numpy(), Generator(4, 1)(source, exemplar), strict=True
    ):
        expected = (image - image.mean((0, 1))) / image.std((0, 1)) * style.std(
            (0, 1)
        ) + style.mean((0, 1))
        assert np.allclose(actual.detach(), expected, atol=0.1)


def test_the_style_is_the_mean_and_deviation_of_relu1_2(vgg, street):
    weights, rgb = safetensors.torch.load_file(vgg / "model.safetensors"), street.rgb[400:512, :160]
    features = (torch.tensor(rgb) / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor(
        [0.229, 0.224, 0.225]
    )
    features = features.permute(2, 0, 1)
    for i in (0, 2):
        features = torch.conv2d(
            features, weights[f"features.{i}.weight"], weights[f"features.{i}.bias"]
        ).relu()
    assert np.allclose(
        Style(vgg)(rgb), torch.cat([features.mean((1, 2)), features.std((1, 2))]), atol=1e-3
    )


@pytest.fixture
def mixed(street, tmp_path):
    for number in range(5):
        rgb = street.rgb[300:700, 300 * number :][:, : 500 + 20 * number]
        for weather in ("day", "fog", "night"):
            write_image(
                tmp_path / f"mixed/{weather} {number}.JPG",
                in_weather(str(number), weather, rgb, None)[0],
            )
    return tmp_path / "mixed"


@pytest.mark.parametrize("count", [["-k", "3"], []])
def test_discover_finds_the_weathers(edapseg, mixed, vgg, count):
    for _ in range(2):  # the second run meets the first one's sheets
        assert (
            edapseg("discover", mixed, "--vgg-weights", vgg, "--out", mixed / "out", *count)[0] == 0
        )
    rows = list(csv.DictReader((mixed / "out/domains.csv").read_text().splitlines()))
    assert len(rows) == 15
    assert (
        len({(row["image"].split()[0], row["domain"]) for row in rows})
        == len({row["domain"] for row in rows})
        == 3
    )
    assert Image.open(mixed / "out/domain_2.jpg").size == (1280, 112)


def test_discover_explains_bad_input(edapseg, mixed, vgg):
    def error(*options):
        status, _, errors = edapseg("discover", mixed, "--vgg-weights", vgg, *options)
        assert status == 1
        return errors

    assert "at least 16 different images, and there are 15" in error("-k", "8")
    Image.new("RGB", (64, 64), "magenta").save(mixed / "odd.png")
    assert "odd.png is alone" in error("-k", "4")
    (mixed / "odd.png").write_text("no image")
    assert "odd.png is not a JPEG" in error()
    (mixed / "odd.png").unlink()
    for path in mixed.iterdir():
        if path.name != "day 0.JPG":
            shutil.copy(mixed / "day 0.JPG", path)
    assert "there are 1;" in error("-k", "2")


def test_dha_runs_every_stage_resumes_and_reaches_the_node(
    edapseg, in_trees, small, street, monkeypatch, robot
):
    settings = [
        "dha",
        *small,
        "steps=4",
        "checkpoint_every=2",
        "validate_every=2",
        "adapt.form=advent",
    ]
    assert edapseg("train", *settings, "--out", "whole")[0] == 0
    assert Path("whole/hallucinate/samples.jpg").is_file()
    curves = EventAccumulator("whole/tensorboard").Reload()
    assert [event.step for event in curves.Scalars("domain/snowy")] == [0, 2, 4]

    save = KeepLast.on_train_batch_end
    for stage in ("broken/hallucinate", "broken"):

        def fail(self, trainer, *given, stage=stage):
            if self.path.parent == Path(stage) and trainer.global_step == 3:
                raise OSError("the power went")
            save(self, trainer, *given)

        monkeypatch.setattr(KeepLast, "on_train_batch_end", fail)
        assert edapseg("train", *settings, "--out", "broken")[0] == 1
        assert read_checkpoint(Path(stage)).step == 2
    monkeypatch.setattr(KeepLast, "on_train_batch_end", save)
    assert "Resuming broken at step 2" in edapseg("train", *settings, "--out", "broken")[2]
    assert_close(*(read_checkpoint(Path(run)).state for run in ("broken", "whole")), rtol=0, atol=0)

    assert edapseg("export", "whole", "--out", "dha.edapseg")[0] == 0
    robot.start(model="dha.edapseg").listen("semantic")
    mask = robot.answer(robot.camera(), lambda: robot.frame(street.rgb[::4, ::4]), "semantic")[1]
    assert max(set(mask.data) - {255}) < len(Segmenter("dha.edapseg").class_names) == 19
    Path("dawn.txt").write_text("val/compound/rainy/rainy1.jpg\r\nsnowy2\r\n")
    options = ["cdriving:data/C-Driving", "--model", "dha.edapseg", "--domain", "dawn=dawn.txt"]
    scores = json.loads(edapseg("evaluate", *options, "--json")[1])
    by_domain = {name: domain["miou"] for name, domain in scores["domains"].items()}
    assert list(by_domain) == ["cloudy", "overcast", "rainy", "snowy", "dawn"]
    assert scores["compound"]["C+O"] == pytest.approx(np.mean(list(by_domain.values())[:4]))
    assert scores["compound"]["Worst domain"] == min(by_domain.values())
    compound = [f"--split=val/{name}" for name in ("cloudy", "rainy", "snowy")]
    assert (
        scores["compound"]["C"]
        == json.loads(edapseg("evaluate", *options, *compound, "--json")[1])["miou"]
    )


def test_the_combined_recipe_feeds_eda_pseg_translations(edapseg, in_trees, small, monkeypatch):
    batches, losses = [], EdaPseg.losses
    monkeypatch.setattr(
        EdaPseg, "losses", lambda self, batch: batches.append(dict(batch)) or losses(self, batch)
    )
    changes = [
        "data.target=cdriving:data/C-Driving",
        "hallucinate.learning_rate=0.02",
        "discover.domains=3",
    ]
    assert (
        edapseg(
            "train", "eda_dha", *small, *changes, "warm_up.network.attention=null", "--out", "run"
        )[0]
        == 0
    )
    recipe = read_checkpoint(Path("run")).recipe
    assert [sorted(batch["domains"].tolist()) for batch in batches] == [[0, 1, 2]] * 3
    raw = make_batches(recipe)[0, 0]
    translated = read_checkpoint(Path("run/hallucinate")).generator()(
        raw["source"], batches[0]["exemplars"]
    )
    assert not batches[0]["source"].equal(raw["source"])
    assert (batches[0]["source"] - translated).abs().max() <= 0.51


def test_each_documented_ablation_is_a_valid_override():
    text = (Path(__file__).parents[2] / "docs/dha.md").read_text()
    rows = re.findall(r"^\| [12][ab][^|]*\|[^|]*\| `([^`]*)`", text, re.MULTILINE)
    assert len(rows) >= 10
    assert all(load_recipe("dha_long", shlex.split(row)) != load_recipe("dha_long") for row in rows)


@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs an NVIDIA GPU")
@pytest.mark.parametrize("precision", ["bf16-mixed", "16-mixed"])
@pytest.mark.parametrize("recipe", ["dha", "eda_dha"])
def test_both_papers_train_and_resume_on_a_gpu(edapseg, in_trees, small, recipe, precision):
    settings = [recipe, *small, "data.target=cdriving:data/C-Driving", "discover.domains=3"]
    settings += ["accelerator=cuda", f"precision={precision}", "data.workers=1", "--out", "run"]
    status, _, said = edapseg("train", *settings)
    assert status == 0, said
    assert f"1 x GPU in {precision}" in said
    before = read_checkpoint(Path("run")).network().classifier[1].weight
    assert "Resuming run at step 3" in edapseg("train", *settings, "steps=12")[2]
    after = read_checkpoint(Path("run"))
    assert after.step == 12
    assert not after.network().classifier[1].weight.equal(before)
