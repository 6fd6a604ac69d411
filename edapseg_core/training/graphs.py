"""From a network to the ONNX graphs of a model file, one for each precision."""

import copy
import logging
import os
import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper
from onnxruntime.transformers.float16 import DEFAULT_OP_BLOCK_LIST, convert_float_to_float16
from onnxruntime.transformers.onnx_model import OnnxModel

from edapseg_core.geometry.views import MIN_INPUT
from edapseg_core.networks.euler_margin import EulerProjection
from edapseg_core.networks.feature_bank import FeatureBank
from edapseg_core.networks.network import PIXEL_SCALE, Normalise
from edapseg_core.runtime.backends.base import OUTPUTS, block_telemetry
from edapseg_core.training.deployed import Decoder, Deployed

_OPSET = 18  # from 17, LayerNorm is one operator, which TensorRT keeps from overflowing
_EXAMPLE = (
    MIN_INPUT[0],
    1184,
)  # so wide that DINOv2 has several tiles; one would be traced as fixed
LARGE = 1024  # elements; smaller tensors stay in the graph, and in FP32


def trace(deployed: Deployed, multiple: int) -> onnx.ModelProto:
    """The FP32 graph for any height and width that are multiples of `multiple`.

    Its weights are rounded to FP16, so that the FP16 graph can share them.
    """
    rows, columns = (torch.export.Dim(name, min=2) for name in ("rows", "columns"))
    logging.getLogger("torch.onnx").setLevel(logging.ERROR)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        program = torch.onnx.export(
            deployed,
            (torch.zeros(1, *_EXAMPLE, 3, dtype=torch.uint8),),
            input_names=["pixels"],
            output_names=list(OUTPUTS),
            dynamic_shapes=[{1: multiple * rows, 2: multiple * columns}],
            opset_version=_OPSET,
            verbose=False,
        )
    assert program
    model = program.model_proto
    for tensor in large_floats(model):
        rounded = numpy_helper.to_array(tensor).astype(np.float16).astype(np.float32)
        tensor.CopyFrom(numpy_helper.from_array(rounded, tensor.name))
    return model


def to_fp16(model: onnx.ModelProto) -> onnx.ModelProto:
    """Norms, the Euler projection, the feature bank and the decoder stay in FP32."""
    blocked = [*DEFAULT_OP_BLOCK_LIST, "LayerNormalization", "Softmax"]
    delicate = _nodes_of(model, EulerProjection, FeatureBank, Decoder)
    half = OnnxModel(
        convert_float_to_float16(
            copy.deepcopy(model), op_block_list=blocked, node_block_list=delicate
        )
    )
    half.remove_cascaded_cast_nodes()  # between two FP32 nodes, nothing may pass through FP16
    half.topological_sort(is_deterministic=True)
    del half.model.graph.value_info[:]  # its types are those from before
    return half.model


def import_nncf() -> Any:
    """With its telemetry off."""
    os.environ["NNCF_DEV"] = "1"
    block_telemetry()
    import nncf

    nncf.set_log_level(logging.ERROR)
    return nncf


def to_int8(model: onnx.ModelProto, inputs: Sequence[np.ndarray], centred: bool) -> onnx.ModelProto:
    """Calibrated on `inputs`, each 1 x H x W x 3 uint8. `centred` is as in `Normalise`."""
    nncf = import_nncf()
    quantised = nncf.quantize(
        copy.deepcopy(model),
        nncf.Dataset([{"pixels": pixels} for pixels in inputs]),
        subset_size=len(inputs),
        preset=nncf.QuantizationPreset.MIXED,
        ignored_scope=nncf.Scope(
            names=_nodes_of(model, Normalise, EulerProjection, FeatureBank, Decoder), validate=False
        ),
    )
    return quantised if centred else _fed_with_bytes(quantised)


def _fed_with_bytes(model: onnx.ModelProto) -> onnx.ModelProto:
    """Pixels are quantised already, so the first convolution can take them as they are."""
    graph = model.graph
    graph.initializer.append(
        numpy_helper.from_array(np.array(1 / PIXEL_SCALE, np.float32), "pixel_step")
    )
    next(node for node in graph.node if node.op_type == "Conv").input[0] = "pixel_planes"
    graph.node.insert(
        0, helper.make_node("DequantizeLinear", ["pixels", "pixel_step"], ["pixel_values"])
    )
    graph.node.insert(
        1, helper.make_node("Transpose", ["pixel_values"], ["pixel_planes"], perm=(0, 3, 1, 2))
    )
    pruned = OnnxModel(model)
    pruned.prune_graph()
    return pruned.model


def large_floats(model: onnx.ModelProto) -> list[onnx.TensorProto]:
    floats = (t for t in model.graph.initializer if t.data_type == onnx.TensorProto.FLOAT)
    return [tensor for tensor in floats if np.prod(tensor.dims) >= LARGE]


def _nodes_of(model: onnx.ModelProto, *kinds: type) -> list[str]:
    """The names of the nodes that were traced inside modules of these kinds."""
    marks = [f"{kind.__module__}.{kind.__name__}" for kind in kinds]
    return [
        node.name
        for node in model.graph.node
        if any(mark in entry.value for entry in node.metadata_props for mark in marks)
    ]
