"""Choosing a backend. Each library is imported only once chosen: some abort on other hardware."""

import importlib
import logging
from importlib.util import find_spec
from pathlib import Path

from edapseg_core.errors import BackendError, InputError, suggest
from edapseg_core.runtime.backends.base import ON_X86, Backend
from edapseg_core.runtime.model_file import ModelFile

log = logging.getLogger(__name__)

# Name: class, and how to get its library.
BACKENDS = {
    "tensorrt": ("TensorRTBackend", "install TensorRT and cuda-bindings as in docs/setup.md"),
    "openvino": ("OpenVINOBackend", "pip install openvino"),
    "onnxruntime": ("OnnxRuntimeBackend", "install it as in docs/setup.md"),
}


def has_nvidia_gpu() -> bool:
    """By the driver's device files on a desktop, a Jetson and WSL."""
    marks = ("/dev/nvidiactl", "/dev/nvhost-gpu", "/dev/nvgpu", "/usr/lib/wsl/lib/libcuda.so")
    return any(Path(mark).exists() for mark in marks)


def open_backend(
    name: str, model: ModelFile, threads: int | None = None, streams: int = 1
) -> Backend:
    if name == "auto":
        backend = _fastest(model, threads, streams)
        log.info("backend=auto chose %s.", backend)
        return backend
    if name not in BACKENDS:
        raise InputError(f"Unknown backend '{name}'. {suggest(name, ['auto', *BACKENDS])}")
    class_name, remedy = BACKENDS[name]
    try:
        return getattr(importlib.import_module(f"{__name__}.{name}"), class_name)(
            model, threads, streams
        )
    except ImportError as error:
        raise BackendError(f"The {name} backend cannot run ({error}); {remedy}.") from None


def _fastest(model: ModelFile, threads: int | None, streams: int) -> Backend:
    if has_nvidia_gpu():
        try:
            return open_backend("tensorrt", model)
        except BackendError as error:
            log.warning("An NVIDIA GPU is present but unused. %s", error)
    first, second = ("openvino", "onnxruntime") if ON_X86 else ("onnxruntime", "openvino")
    return open_backend(
        first if find_spec(first) or not find_spec(second) else second, model, threads, streams
    )
