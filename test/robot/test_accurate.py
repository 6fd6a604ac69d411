"""The model whose backbone comes from Hugging Face."""

import subprocess
import sys

import cv2
import numpy as np
import pytest

from edapseg_core import Segmenter
from edapseg_core.errors import EdapsegError
from edapseg_core.media.images import list_files, read_image, read_label
from edapseg_core.runtime import backbone
from edapseg_core.runtime.model_file import BACKBONE, ModelFile
from edapseg_core.storage import cache_folder


def offline(monkeypatch):
    def refuse(*_, **__):
        raise ConnectionError("no route")

    monkeypatch.setattr("huggingface_hub.hf_hub_download", refuse)


@pytest.fixture
def empty_cache(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))


def test_it_segments_the_street(accurate, street):
    result, band = accurate(street.rgb), np.s_[327:747]
    assert accurate.class_names == Segmenter().class_names
    assert (
        np.mean(np.isin(result.semantic, (3, 4))[band] == np.isin(street.labels, (3, 4))[band])
        > 0.95
    )
    assert np.mean(result.unknown[street.labels == 11] == 255) > 0.7


@pytest.mark.parametrize("size", [(16, 16), (4000, 60), (200, 900)])
def test_its_engines_pass_the_probe_at_odd_sizes(accurate, street, size):
    assert accurate(cv2.resize(street.rgb, size)).semantic.shape == size[::-1]


def test_padding_puts_no_car_on_the_road_at_the_lower_edge(accurate, data):
    image, label = (list_files(data / "camvid" / folder)[0] for folder in ("val", "valannot"))
    result = accurate(read_image(image))
    assert result.view.input_shape[0] > result.view.size[1]
    road = read_label(label)[-6:] == 3
    assert np.mean(result.semantic[-6:][road] == 3) > 0.95


def test_it_needs_no_pytorch(accurate):
    script = """
import sys, numpy
from edapseg_core import Segmenter
Segmenter("accurate")(numpy.zeros((64, 64, 3), "uint8"))
print([*filter(sys.modules.get, ["torch", "transformers", "onnx"])])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


def test_the_shipped_file_leaves_the_backbone_out():
    model = ModelFile("accurate")
    assert BACKBONE not in model.members
    assert model.path.stat().st_size < 6e6 < model.info.parameters


def test_an_exported_copy_works_offline(
    accurate, edapseg, empty_cache, monkeypatch, street, tmp_path
):
    assert edapseg("export", "accurate")[0] == 0
    assert "exists already" in edapseg("export", "accurate")[2]
    expected = accurate(frame := street.rgb[400:520, 900:1060]).semantic
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "another"))
    offline(monkeypatch)
    assert np.array_equal(Segmenter("accurate.edapseg")(frame).semantic, expected)
    with pytest.raises(EdapsegError, match=r"no route.*edapseg export accurate"):
        Segmenter("accurate")


def test_a_damaged_cache_is_filled_again_and_then_suffices(accurate, empty_cache, monkeypatch):
    weights = accurate.model.read(BACKBONE)
    (cached,) = cache_folder("backbones").iterdir()
    cached.write_bytes(weights[:-2])
    assert accurate.model.read(BACKBONE) == weights
    offline(monkeypatch)
    assert accurate.model.read(BACKBONE) == weights


def test_other_weights_under_the_same_name_are_refused(empty_cache, monkeypatch):
    listed = ModelFile("accurate").info.backbone
    monkeypatch.setattr(
        backbone, "download", lambda _: {name: np.ones(2) for name, _ in listed.tensors}
    )
    with pytest.raises(EdapsegError, match="not the one that this model was made with"):
        listed.weights()
