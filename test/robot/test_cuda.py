"""The buffers, stream and CUDA graph around a TensorRT engine, which is a stand-in here."""

import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from edapseg_core.runtime.backends import has_nvidia_gpu

cuda = pytest.importorskip("edapseg_core.runtime.backends.cuda")

needs_gpu = pytest.mark.skipif(not has_nvidia_gpu(), reason="needs an NVIDIA GPU")
BAND = (1, 448, 2272, 3)


class CopyingEngine:
    """Real work on the real stream: the outputs are the input's first and second half."""

    def __init__(self, capturable=True):
        self.capturable, self.addresses, self.runs = capturable, {}, 0

    def create_execution_context(self):
        return self

    def get_tensor_shape(self, name):
        return BAND if name == "pixels" else (np.prod(BAND) // 2,)

    def set_tensor_address(self, name, address):
        self.addresses[name] = address

    def execute_async_v3(self, stream):
        self.runs += 1
        cudart, half, at = cuda.cudart, int(np.prod(BAND)) // 2, self.addresses
        kind = cudart.cudaMemcpyKind.cudaMemcpyDeviceToDevice
        statuses = [
            cudart.cudaMemcpyAsync(at[name], at["pixels"] + offset, half, kind, stream)
            for name, offset in (("classes", 0), ("scores", half))
        ]
        if not self.capturable:  # as some layers do; it spoils a capture
            statuses.append(cudart.cudaStreamSynchronize(stream))
        return all(status == cudart.cudaError_t.cudaSuccess for (status,) in statuses)


@needs_gpu
@pytest.mark.parametrize("capturable", [True, False])
def test_each_frame_gets_its_own_answer_on_a_gpu(capturable):
    copying, random = CopyingEngine(capturable), np.random.default_rng(0)
    engine, frames = cuda.CudaEngine(copying, None), 50
    with ThreadPoolExecutor(1) as worker:  # the node builds on one thread and runs on another
        for _ in range(frames):
            pixels = random.integers(256, size=BAND, dtype=np.uint8)
            assert np.array_equal(np.hstack(worker.submit(engine, pixels).result()), pixels.ravel())
    assert copying.runs == 2 + (0 if capturable else frames)


@needs_gpu
def test_dropped_engines_give_their_gpu_memory_back():
    def free_after(engines):
        for _ in range(engines):
            cuda.CudaEngine(CopyingEngine(), None)
        gc.collect()
        return cuda.cudart.cudaMemGetInfo()[1]

    assert free_after(1) - free_after(100) < 10 * np.prod(BAND)


@needs_gpu
def test_the_gpu_is_named_with_its_architecture():
    assert " (sm_" in cuda.describe_gpu()


class StandInGpu:
    """Not a GPU: a stream that works in host memory, only when it is synchronised.

    It checks the order of the calls and who owns what, and nothing about CUDA itself.
    """

    def __init__(self, monkeypatch, capturable):
        self.live, self.queue, self.captured, self.addresses = {}, [], None, {}
        self.capturable, self.launches, status = capturable, 0, cuda.cudart.cudaError_t.cudaSuccess
        calls = {
            "cudaMalloc cudaMallocHost cudaStreamCreateWithFlags": self.allocate,
            "cudaFree cudaFreeHost cudaStreamDestroy": self.live.pop,
            "cudaGraphDestroy cudaGraphExecDestroy": self.live.pop,
            "cudaMemcpyAsync": lambda to, source, size, *_: self.enqueue(
                lambda: ctypes.memmove(to, source, size)
            ),
            "cudaStreamSynchronize": lambda _: [self.queue.pop(0)() for _ in self.queue[:]],
            "cudaStreamBeginCapture": lambda *_: setattr(self, "captured", []),
            "cudaStreamEndCapture": self.end_capture,
            "cudaGraphInstantiate": lambda *_: self.allocate(1),
            "cudaGraphLaunch": self.launch,
            "cudaGetLastError": lambda: None,
        }
        for names, call in calls.items():
            for name in names.split():
                monkeypatch.setattr(
                    cuda.cudart, name, lambda *given, call=call: (status, call(*given))
                )

    def allocate(self, size):
        memory = np.zeros(int(size), np.uint8)
        self.live[memory.ctypes.data] = memory
        return memory.ctypes.data

    def enqueue(self, work):
        (self.queue if self.captured is None else self.captured).append(work)

    def end_capture(self, _):
        self.graph, self.captured = self.captured, None
        return self.allocate(1)

    def launch(self, *_):
        self.launches += 1
        self.queue += self.graph

    def create_execution_context(self):
        return self

    def get_tensor_shape(self, name):
        return (1, 4)

    def set_tensor_address(self, name, address):
        self.addresses[name] = address

    def execute_async_v3(self, stream):
        pixels, classes, scores = (
            self.live[self.addresses[n]] for n in ("pixels", "classes", "scores")
        )
        self.enqueue(lambda: (np.add(pixels, 1, out=classes), np.add(pixels, 2, out=scores)))
        return self.capturable or self.captured is None


@pytest.mark.parametrize("capturable", [True, False])
def test_the_order_of_cuda_calls_on_a_stand_in(monkeypatch, capturable):
    gpu = StandInGpu(monkeypatch, capturable)
    engine = cuda.CudaEngine(gpu, None)
    for value in (5, 9):
        outputs = engine(np.full((1, 4), value, np.uint8))
        assert [output[0, 0] for output in outputs] == [value + 1, value + 2]
    assert gpu.launches == 2 * capturable
    del engine
    gc.collect()
    assert not gpu.live
