"""Running a TensorRT engine: pinned buffers, one stream, and one CUDA graph launch a frame."""

import ctypes
import logging
import weakref
from collections.abc import Sequence
from contextlib import ExitStack
from typing import Any

import numpy as np
from cuda.bindings import runtime as cudart

from edapseg_core.errors import BackendError
from edapseg_core.runtime.backends.base import OUTPUTS

log = logging.getLogger(__name__)


def describe_gpu() -> str:
    try:
        gpu = _call(cudart.cudaGetDeviceProperties, _call(cudart.cudaGetDevice))
    except RuntimeError as error:  # also when the bindings find no driver library
        raise BackendError(
            f"TensorRT has no GPU ({error}); check the NVIDIA driver, and that cuda-bindings has "
            "its major version."
        ) from None
    return f"{gpu.name.decode()} (sm_{gpu.major}{gpu.minor})"


class CudaEngine:
    """Every input and output of our graphs is uint8, so only bytes cross the bus."""

    def __init__(self, engine: Any, runtime: Any) -> None:
        self._resources = ExitStack()
        weakref.finalize(self, self._resources.close)
        self._owners = (engine, runtime)  # both must outlive the context
        self._context = engine.create_execution_context()
        if self._context is None:
            raise BackendError("TensorRT cannot start the engine; free some GPU memory.")
        self._stream = self._own(
            _call(cudart.cudaStreamCreateWithFlags, cudart.cudaStreamNonBlocking),
            cudart.cudaStreamDestroy,
        )
        self._input, *self._outputs = (self._bind(name) for name in ("pixels", *OUTPUTS))
        self._enqueue()  # TensorRT finishes its set-up in the first run, which cannot be captured
        _call(cudart.cudaStreamSynchronize, self._stream)
        self._graph = self._capture()

    def __call__(self, pixels: np.ndarray) -> Sequence[np.ndarray]:
        np.copyto(self._input[0], pixels)
        if self._graph is None:
            self._enqueue()
        else:
            _call(cudart.cudaGraphLaunch, self._graph, self._stream)
        _call(cudart.cudaStreamSynchronize, self._stream)
        return [host for host, _ in self._outputs]

    def _own(self, handle: Any, release: Any) -> Any:
        self._resources.callback(release, handle)
        return handle

    def _bind(self, name: str) -> tuple[np.ndarray, int]:
        """A tensor's pinned host array and its device address."""
        shape = tuple(self._context.get_tensor_shape(name))
        size = int(np.prod(shape))
        host = self._own(_call(cudart.cudaMallocHost, size), cudart.cudaFreeHost)
        device = self._own(_call(cudart.cudaMalloc, size), cudart.cudaFree)
        self._context.set_tensor_address(name, int(device))
        pinned = (ctypes.c_uint8 * size).from_address(int(host))
        return np.ctypeslib.as_array(pinned).reshape(shape), int(device)

    def _enqueue(self) -> None:
        kinds, copy = cudart.cudaMemcpyKind, cudart.cudaMemcpyAsync
        host, device = self._input
        _call(
            copy, device, host.ctypes.data, host.nbytes, kinds.cudaMemcpyHostToDevice, self._stream
        )
        if not self._context.execute_async_v3(int(self._stream)):
            raise BackendError("TensorRT could not run the engine; its reason is printed above.")
        for host, device in self._outputs:
            _call(
                copy,
                host.ctypes.data,
                device,
                host.nbytes,
                kinds.cudaMemcpyDeviceToHost,
                self._stream,
            )

    def _capture(self) -> Any:
        """The copies and kernels of one frame as a CUDA graph; None if they cannot be captured."""
        mode = cudart.cudaStreamCaptureMode.cudaStreamCaptureModeThreadLocal
        _call(cudart.cudaStreamBeginCapture, self._stream, mode)
        try:
            try:
                self._enqueue()
            finally:
                graph = self._own(
                    _call(cudart.cudaStreamEndCapture, self._stream), cudart.cudaGraphDestroy
                )
        except BackendError as error:
            cudart.cudaGetLastError()  # clears it
            log.warning("Running without a CUDA graph, which is a little slower: %s", str(error))
            return None
        return self._own(_call(cudart.cudaGraphInstantiate, graph, 0), cudart.cudaGraphExecDestroy)


def _call(function: Any, *arguments: Any) -> Any:
    """The bindings return a status, followed by the result if there is one."""
    status, *results = function(*arguments)
    if status != cudart.cudaError_t.cudaSuccess:
        raise BackendError(f"{function.__name__} failed with {status.name}")
    return results[0] if results else None
