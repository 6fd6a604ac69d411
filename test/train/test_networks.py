import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import pytest
import torch
from onnx.reference import ReferenceEvaluator

from edapseg_core import Segmenter
from edapseg_core.media.images import list_files, read_image
from edapseg_core.networks.encoders import make_encoder
from edapseg_core.networks.network import Network, NetworkSettings
from edapseg_core.runtime.model_file import ModelFile
from edapseg_core.training.assembly import read_network
from edapseg_core.training.deployed import Deployed
from edapseg_core.training.export import agreement

ENCODERS = {
    "mobile": {},
    "mobile_lite": {},
    "mit_b0": {},
    "dinov2_small": {},
    "resnet18": {},
    "vgg16_dilated": {},
    "convnext_atto": {},
    "vit_tiny_patch16_224": {"dynamic_img_size": True},
    "swin_tiny_patch4_window7_224": {"strict_img_size": False},
}


@pytest.mark.parametrize(
    ("head", "attention"),
    [("light", None), ("light", {}), ("daformer", {"layers": 2}), ("deeplab_v2", None)],
)
@pytest.mark.parametrize("encoder", ENCODERS)
def test_every_encoder_trains_under_every_head(encoder, head, attention):
    options = {"encoder_options": ENCODERS[encoder], "pretrained": False, "width": 16}
    network = Network(
        NetworkSettings(encoder=encoder, head=head, attention=attention, **options), 5
    )
    logits = network(torch.randint(256, (2, 64, 96, 3), dtype=torch.uint8))
    assert logits.shape in [(2, 5, 64 // stride, 96 // stride) for stride in (4, 8, 16, 32)]
    logits.square().mean().backward()
    assert all(
        p.grad.isfinite().all()
        for p in (*network.head.parameters(), *network.attention.parameters())
    )
    assert any(p.grad is not None and p.grad.any() for p in network.encoder.parameters())


def test_pretrained_weights_come_from_a_folder(tmp_path):
    first = Network(NetworkSettings(encoder="mit_b0", pretrained=False), 2).encoder
    first.model.save_pretrained(tmp_path)
    second = Network(NetworkSettings(encoder="mit_b0", pretrained=tmp_path), 2).encoder
    torch.testing.assert_close(first.state_dict(), second.state_dict())


def in_pytorch(model):
    return Deployed(read_network(model.path), model.info)


@pytest.fixture(scope="module")
def shipped():
    return in_pytorch(ModelFile("fast"))


@pytest.mark.parametrize(
    ("backend", "precision", "least"),
    [("onnxruntime", "fp32", 0.99), ("openvino", "fp32", 0.99), ("openvino", "int8", 0.97)],
)
def test_each_backend_agrees_with_pytorch(shipped, data, backend, precision, least):
    segmenter = Segmenter(backend=backend)
    segmenter.backend.precision = precision
    frames = map(read_image, list_files(data / "amsterdam/images")[::3])
    inputs = [segmenter(frame).view.network_input([frame]) for frame in frames]
    assert agreement(segmenter.backend, shipped, inputs) >= least


def fp16_agreement(model, deployed):
    """In NumPy's own FP16, so an overflow shows; it is not TensorRT."""
    with model.graph("fp16") as path:
        graph = onnx.load(path)
    onnx.checker.check_model(graph, full_check=True)
    pixels = model.probe.pixels[None, 32:128, :128].copy()
    with np.errstate(all="ignore"):
        classes = ReferenceEvaluator(graph).run(["classes"], {"pixels": pixels})[0]
    return np.mean(classes == deployed(torch.from_numpy(pixels))[0].numpy())


def test_the_fp16_graph_agrees_with_pytorch(shipped):
    assert fp16_agreement(ModelFile("fast"), shipped) >= 0.99


def test_accurate_holds_up_in_fp16_and_builds(accurate):
    assert fp16_agreement(accurate.model, in_pytorch(accurate.model)) >= 0.99
    tensorrt = pytest.importorskip("edapseg_core.runtime.backends.tensorrt")
    assert tensorrt.build_plan(accurate.model, (192, 256))


@pytest.mark.parametrize(("encoder", "head"), [("mit_b0", "daformer"), ("dinov2_small", "light")])
def test_transformers_export_to_a_file_that_runs_and_builds(
    edapseg, in_trees, tiny, street, encoder, head
):
    settings = [
        *tiny,
        "data.target.size=[512,100]",
        f"network.encoder={encoder}",
        f"network.head={head}",
    ]
    assert edapseg("train", "c2d", *settings, "steps=1", "--out", "run")[0] == 0
    assert edapseg("export", "run/last.ckpt", "--out", "m.edapseg")[0] == 0
    segmenter = Segmenter("m.edapseg")
    assert segmenter(street.rgb[300:600, :400]).semantic.max() < 14
    assert Path("m.edapseg").stat().st_size < 4.1 * segmenter.model.info.parameters + 3e6
    tensorrt = pytest.importorskip("edapseg_core.runtime.backends.tensorrt")
    assert tensorrt.build_plan(segmenter.model, (192, 256))


def test_quantising_loads_no_telemetry():
    script = """
import sys
sys.addaudithook(lambda event, _: event in ("socket.connect", "urllib.Request") and print(event))
from edapseg_core.training.graphs import import_nncf
import_nncf()
reporter = sys.modules["nncf.telemetry.wrapper"].telemetry
print(type(reporter).__name__, sys.modules["openvino_telemetry"])
"""
    assert (
        subprocess.check_output([sys.executable, "-c", script], text=True).strip()
        == "MagicMock None"  # NNCF's own stand-in for its reporter
    )


@torch.no_grad()
def test_dinov2_is_the_published_network_until_a_frame_is_twice_as_wide_as_tall():
    encoder = make_encoder("dinov2_small", False, {}).eval()

    def difference(rows, columns):
        image = torch.randn(2, 3, 16 * rows, 16 * columns)
        shrunk = torch.nn.functional.interpolate(image, scale_factor=14 / 16, mode="bilinear")
        published = encoder.model(shrunk).last_hidden_state[:, 1:]
        return (encoder(image)[-1].flatten(2).mT - published).abs().max()

    assert difference(4, 47) < 1e-3 < difference(4, 49)


@torch.no_grad()
def test_dinov2s_tiles_keep_each_patch_in_its_place():
    encoder, image = make_encoder("dinov2_small", False, {}).eval(), torch.zeros(1, 3, 32, 16 * 77)
    plain = encoder(image)
    image[..., 16:, 16 * 50 : 16 * 51] = 3
    for before, after in zip(plain[1:], encoder(image)[1:], strict=True):
        assert (after - before).abs().sum(dim=1).argmax() == 77 + 50
