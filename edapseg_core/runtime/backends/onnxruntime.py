"""ONNX Runtime on the CPU, for machines that are not x86."""

import onnxruntime

from edapseg_core.runtime.backends.base import CORES, OUTPUTS, Backend, Engine, Shape


class OnnxRuntimeBackend(Backend):
    name = "onnxruntime"
    precision = "fp32"

    def compile(self, shape: Shape) -> Engine:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # The other streams' callers work too, beside the one that this number counts.
        threads = self.threads or (CORES if self.streams > 1 else 0)
        options.intra_op_num_threads = threads and max(1, threads - self.streams + 1)
        options.log_severity_level = 3
        # Spinning threads would take the cores from decoding and publishing between frames.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        with self.model.graph(self.precision) as graph:
            session = onnxruntime.InferenceSession(str(graph), options, ["CPUExecutionProvider"])
        return lambda pixels: session.run(OUTPUTS, {"pixels": pixels})
