"""Engines are really built, which needs no GPU. Running one does."""

import subprocess
import sys
from contextlib import ExitStack, suppress
from types import SimpleNamespace
from unittest.mock import patch

import numpy as np
import pytest

from edapseg_core import BackendError, Segmenter
from edapseg_core.runtime.backends import has_nvidia_gpu
from edapseg_core.runtime.model_file import ModelFile

tensorrt = pytest.importorskip("edapseg_core.runtime.backends.tensorrt")
cuda = pytest.importorskip("edapseg_core.runtime.backends.cuda")

needs_gpu = pytest.mark.skipif(not has_nvidia_gpu(), reason="needs an NVIDIA GPU")


def test_an_engine_builds_and_is_cached_whole():
    model = ModelFile("fast")
    plan = tensorrt.build_plan(model, (448, 2176))
    path = tensorrt.plan_path(model, (448, 2176), "A")
    assert len(plan) > model.info.parameters
    assert tensorrt.read_plan(path) is None
    tensorrt.write_plan(path, plan)
    assert tensorrt.read_plan(path) == plan
    path.write_bytes(path.read_bytes()[:-1])
    assert tensorrt.read_plan(path) is None


def test_the_cache_tells_model_shape_gpu_and_version_apart(monkeypatch):
    one, other = SimpleNamespace(digest="1"), SimpleNamespace(digest="2")
    keys = [
        (one, (32, 32), "A"),
        (other, (32, 32), "A"),
        (one, (32, 64), "A"),
        (one, (32, 32), "B"),
    ]
    paths = {tensorrt.plan_path(*key) for key in keys}
    monkeypatch.setattr(tensorrt.trt, "__version__", "99")
    assert len(paths | {tensorrt.plan_path(*keys[0])}) == 5


def plan_in_use():
    """The plan that a backend ends up with, when nothing is loaded on a GPU."""
    with (
        patch.object(tensorrt, "describe_gpu", return_value="A"),
        patch.object(tensorrt, "CudaEngine", lambda engine, _: engine),
        patch.object(tensorrt.trt, "Runtime") as runtime,
    ):
        runtime.return_value.deserialize_cuda_engine = bytes
        return tensorrt.TensorRTBackend(
            SimpleNamespace(info=SimpleNamespace(backbone=None, macs=1), digest="1"), None, 1
        ).compile((32, 32))


SECOND_PROCESS = f"""
import logging, runpy
logging.basicConfig(level=logging.INFO)
tests = runpy.run_path({__file__!r})
tests["tensorrt"].build_plan = lambda *_: b"second"
print(tests["plan_in_use"]().decode())
"""


@pytest.mark.parametrize("first_fails", [False, True])
def test_a_second_process_waits_for_the_engine(monkeypatch, tmp_path, first_fails):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    second = None

    def build_until_the_second_waits(*_):
        nonlocal second
        command, pipe = [sys.executable, "-c", SECOND_PROCESS], subprocess.PIPE
        second = stack.enter_context(subprocess.Popen(command, stdout=pipe, stderr=pipe, text=True))
        stack.callback(second.kill)
        assert any("Waiting for another process" in line for line in second.stderr)
        if first_fails:
            raise BackendError("out of memory")
        return b"first"

    monkeypatch.setattr(tensorrt, "build_plan", build_until_the_second_waits)
    with ExitStack() as stack:
        with suppress(BackendError):
            assert plan_in_use() == b"first"
        assert second.communicate(timeout=60)[0].strip() == ("second" if first_fails else "first")


def test_a_cache_that_cannot_be_written_still_gives_an_engine(monkeypatch, tmp_path):
    """Permissions do not stop root, so other things stand where the files would go."""
    monkeypatch.setattr(tensorrt, "build_plan", lambda *_: b"built")
    (tmp_path / "file").touch()
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "file"))
    assert plan_in_use() == b"built"

    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    path = tensorrt.plan_path(SimpleNamespace(digest="1"), (32, 32), "A")
    tensorrt.write_plan(path, b"cached")
    path.with_name(f".{path.name}.lock").mkdir()
    assert plan_in_use() == b"cached"


@pytest.mark.skipif(has_nvidia_gpu(), reason="needs a machine without an NVIDIA GPU")
def test_without_a_gpu_it_says_so():
    with pytest.raises(BackendError, match="no GPU"):
        Segmenter(backend="tensorrt")


@needs_gpu
def test_it_agrees_with_onnxruntime_on_each_new_frame(street):
    fast, reference = Segmenter(backend="tensorrt"), Segmenter(backend="onnxruntime")
    for turn in range(3):
        frame = np.roll(street.rgb, 500 * turn, axis=1)
        assert np.mean(fast(frame).cell_classes == reference(frame).cell_classes) >= 0.99


@needs_gpu
def test_a_truncated_engine_is_rebuilt(street):
    first = Segmenter(backend="tensorrt")
    result = first(street.rgb)
    path = tensorrt.plan_path(first.model, result.view.input_shape, cuda.describe_gpu())
    path.write_bytes(path.read_bytes()[:1000])
    assert np.mean(Segmenter(backend="tensorrt")(street.rgb).semantic == result.semantic) >= 0.99
    assert tensorrt.read_plan(path)
