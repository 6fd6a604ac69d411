"""TensorRT 10.3 and later: building an FP16 engine once, and keeping it in the cache."""

import hashlib
import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from edapseg_core.errors import BackendError
from edapseg_core.runtime.backends.base import Backend, Engine, Shape
from edapseg_core.runtime.backends.cuda import CudaEngine, describe_gpu
from edapseg_core.runtime.model_file import ModelFile
from edapseg_core.storage import cache_folder, write_cache

try:
    import tensorrt as trt
except ModuleNotFoundError:
    import tensorrt_rtx as trt

log = logging.getLogger(__name__)

_LOGGER = trt.Logger(trt.Logger.ERROR)  # TensorRT takes one a process, and does not keep it alive
_CHECKSUM_BYTES = hashlib.sha256().digest_size
_LOADING_SECONDS = 2  # a process that holds the lock for longer is building


class TensorRTBackend(Backend):
    name = "tensorrt"
    precision = "fp16"

    def __init__(self, model: ModelFile, threads: int | None, streams: int) -> None:
        super().__init__(model, threads, streams=1)  # an engine has one set of buffers
        if trt.__name__ == "tensorrt" and int(trt.__version__.split(".")[0]) < 10:
            raise BackendError(f"TensorRT {trt.__version__} is too old; install 10.3 or later.")
        self._gpu = describe_gpu()
        self._runtime = trt.Runtime(_LOGGER)

    def compile(self, shape: Shape) -> Engine:
        path = plan_path(self.model, shape, self._gpu)
        with one_builder(path):
            plan = read_plan(path)
            engine = self._runtime.deserialize_cuda_engine(plan) if plan else None
            if engine is None:
                plan = self._build(shape)
                write_plan(path, plan)
                engine = self._runtime.deserialize_cuda_engine(plan)
        if engine is None:
            raise BackendError("TensorRT cannot load the engine it built; free some GPU memory.")
        return CudaEngine(engine, self._runtime)

    def _build(self, shape: Shape) -> bytes:
        log.info(
            "Building a TensorRT engine for %dx%d on %s. This happens once and can take "
            "several minutes.",
            *shape[::-1],
            self._gpu,
        )
        start = time.monotonic()
        plan = build_plan(self.model, shape)
        log.info("Built the engine in %.0f s.", time.monotonic() - start)
        return plan


@contextmanager
def one_builder(path: Path) -> Iterator[None]:
    """Waits for any other process that is at work on this plan, or until that one dies."""
    lock = FileLock(path.with_name(f".{path.name}.lock"))
    # A cache that is read-only, or has no locks, must not stop the robot.
    with suppress(OSError, NotImplementedError):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=_LOADING_SECONDS)
        except Timeout:
            log.info("Waiting for another process, which is building the same TensorRT engine.")
            lock.acquire()
    try:
        yield
    finally:
        lock.release()


def build_plan(model: ModelFile, shape: Shape) -> bytes:
    """Strongly typed, as TensorRT 11 always is: the graph says what runs in FP16."""
    builder = trt.Builder(_LOGGER)
    network = builder.create_network(1 << int(trt.NetworkDefinitionCreationFlag.STRONGLY_TYPED))
    parser = trt.OnnxParser(network, _LOGGER)
    with model.graph("fp16") as graph:
        if not parser.parse_from_file(str(graph)):
            raise BackendError(f"TensorRT cannot read {model.path}: {parser.get_error(0).desc()}")
        network.get_input(0).shape = (1, *shape, 3)
        plan = builder.build_serialized_network(network, builder.create_builder_config())
    if plan is None:
        raise BackendError("TensorRT could not build an engine; its reason is printed above.")
    return bytes(plan)


def plan_path(model: ModelFile, shape: Shape, gpu: str) -> Path:
    key = hashlib.sha256(f"{model.digest} {gpu} {trt.__name__} {trt.__version__}".encode())
    return cache_folder("engines") / f"{shape[1]}x{shape[0]}-{key.hexdigest()[:24]}.engine"


def read_plan(path: Path) -> bytes | None:
    """None if it is missing or damaged. TensorRT itself may crash on a damaged plan."""
    content = path.read_bytes() if path.is_file() else b""
    checksum, plan = content[:_CHECKSUM_BYTES], content[_CHECKSUM_BYTES:]
    return plan if hashlib.sha256(plan).digest() == checksum else None


def write_plan(path: Path, plan: bytes) -> None:
    write_cache(path, hashlib.sha256(plan).digest() + plan)
