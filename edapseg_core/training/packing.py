"""From ONNX graphs to a model file's members, with no weight stored twice."""

import copy
import hashlib
from collections.abc import Mapping

import numpy as np
import onnx
from onnx import external_data_helper, helper, numpy_helper

from edapseg_core.runtime.backbone import Backbone, download, join
from edapseg_core.runtime.model_file import BACKBONE, WEIGHTS
from edapseg_core.training.graphs import LARGE, large_floats

_ALIGNMENT = 64


def pack(
    graphs: Mapping[str, onnx.ModelProto], repository: str | None = None
) -> tuple[dict[str, bytes], Backbone | None]:
    """Weights that `repository` on Hugging Face holds are left out; the `Backbone` lists them."""
    stored = download(repository) if repository else {}
    borrowable = {
        content: (name, transposed)
        for name in stored
        for transposed in (True, False)
        if len(content := join(stored, [(name, transposed)])) % _ALIGNMENT == 0
    }
    offsets: dict[str, dict[bytes, int]] = {WEIGHTS: {}, BACKBONE: {}}
    sizes, members = dict.fromkeys(offsets, 0), {}
    for precision, original in graphs.items():
        model = copy.deepcopy(original)
        _store_as_fp16(model)
        graph = model.graph
        for entry in (graph, *graph.node, *graph.value_info, *graph.initializer):
            del entry.metadata_props[:]  # stack traces, with this machine's paths
        for tensor in graph.initializer:
            if len(content := tensor.raw_data) >= LARGE:
                file = BACKBONE if content in borrowable else WEIGHTS
                if content not in offsets[file]:
                    offsets[file][content] = sizes[file]
                    sizes[file] += len(_aligned(content))
                external_data_helper.set_external_data(
                    tensor, file, offsets[file][content], len(content)
                )
                tensor.ClearField("raw_data")
        members[f"{precision}.onnx"] = model.SerializeToString()
    members[WEIGHTS] = b"".join(map(_aligned, offsets[WEIGHTS]))
    if not repository:
        return members, None
    tensors = tuple(borrowable[content] for content in offsets[BACKBONE])
    digest = hashlib.sha256(join(stored, tensors)).hexdigest()
    return members, Backbone(repository=repository, tensors=tensors, sha256=digest)


def _aligned(content: bytes) -> bytes:
    return content + bytes(-len(content) % _ALIGNMENT)


def _store_as_fp16(model: onnx.ModelProto) -> None:
    """Where that loses nothing, store a weight in FP16 and cast it when the graph is loaded."""
    for tensor in large_floats(model):
        values, name = numpy_helper.to_array(tensor), tensor.name
        if np.array_equal(half := values.astype(np.float16), values):
            tensor.CopyFrom(numpy_helper.from_array(half, f"{name}.fp16"))
            model.graph.node.insert(
                0, helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            )
