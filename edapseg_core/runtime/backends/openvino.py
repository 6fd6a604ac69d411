"""OpenVINO on x86 CPUs."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from edapseg_core.runtime.backends.base import ON_X86, Backend, Engine, Shape, block_telemetry
from edapseg_core.runtime.model_file import ModelFile

block_telemetry()
import openvino  # noqa: E402


class OpenVINOBackend(Backend):
    name = "openvino"

    def __init__(self, model: ModelFile, threads: int | None, streams: int) -> None:
        super().__init__(model, threads, streams)
        # Export keeps an INT8 graph only where it is faster and agrees with PyTorch.
        self.precision = "int8" if ON_X86 and "int8" in model.info.precisions else "fp32"

    def compile(self, shape: Shape) -> Engine:
        with self.model.graph(self.precision) as graph:
            return compile_graph(graph, shape, self.threads, self.precision == "int8", self.streams)


def compile_graph(
    graph: Path, shape: Shape, threads: int | None, exact: bool, streams: int = 1
) -> Engine:
    """An engine for an ONNX file whose input is 1 x H x W x 3.

    Unless `exact`, floats are bfloat16 where the CPU has it. Around INT8 layers, that is slower.
    """
    core = openvino.Core()
    network = core.read_model(graph)
    network.reshape([1, *shape, 3])
    # Pinned threads stall whenever the camera's driver happens to use their core.
    config: dict[str, object] = {"ENABLE_CPU_PINNING": False}
    config |= {"INFERENCE_NUM_THREADS": threads or 0, "NUM_STREAMS": str(streams)}
    if exact:
        config["INFERENCE_PRECISION_HINT"] = "f32"
    compiled = core.compile_model(network, "CPU", config)
    idle = [compiled.create_infer_request() for _ in range(streams)]

    def run(pixels: np.ndarray) -> Sequence[np.ndarray]:
        request = idle.pop()
        try:
            return request.infer([pixels], share_inputs=True).to_tuple()
        finally:
            idle.append(request)

    return run
