"""A model file's FP16 graph against its FP32 graph, on real frames at full size.

    python benchmarks/fp16.py DATA --model accurate

PyTorch's kernels stand in for TensorRT's: each node runs in the type that the graph gives it.
"""

import functools
from pathlib import Path

import numpy as np
import onnx
import torch
import torch.nn.functional as F
import typer

from edapseg_core import Segmenter
from edapseg_core.media.images import list_files, read_image
from edapseg_core.runtime.backends.base import OUTPUTS, Backend

FOLDERS = ("camvid/val", "road_obstacles/images", "amsterdam/images")


def cast(x, to):
    return x.to(torch.from_numpy(np.zeros(1, onnx.helper.tensor_dtype_to_np_dtype(to))).dtype)


def cut(x, starts, ends, axes=None, steps=None):
    index = [slice(None)] * x.ndim
    for n, axis in enumerate(range(len(starts)) if axes is None else axes):
        end = min(int(ends[n]), x.shape[axis])
        index[axis] = slice(int(starts[n]), end, None if steps is None else int(steps[n]))
    return x[tuple(index)]


def convolution(function):
    def run(x, weight, bias=None, *, strides, pads, dilations, group, **_):
        return function(x, weight, bias, strides, pads[:2], groups=group, dilation=dilations)

    return run


def reduction(function):
    return lambda x, axes, keepdims, **_: function(x, dim=axes.tolist(), keepdim=bool(keepdims))


def resize(x, region=None, scales=None, sizes=None, *, mode, **_):
    size = sizes[2:] if sizes is not None else scales[2:] * scales.new_tensor(x.shape[2:])
    return F.interpolate(x, size.int().tolist(), mode=f"bi{mode.decode()}")


OPERATORS = {
    **{name: getattr(torch, name.lower()) for name in ("Add", "Sub", "Mul", "Pow")},
    **{name: getattr(torch, name.lower()) for name in ("Relu", "Sqrt", "Log", "Exp", "Erf")},
    "Where": torch.where,
    "Clip": torch.clamp,
    "Max": torch.maximum,
    "MatMul": lambda a, b: (a.float() @ b.float()).to(a.dtype),  # summed in FP32, as on a GPU
    "Less": torch.lt,
    "Div": lambda a, b: a / b if a.is_floating_point() else a // b,
    "Cast": cast,
    "Slice": cut,
    "Resize": resize,
    "Conv": convolution(F.conv2d),
    "ConvTranspose": convolution(F.conv_transpose2d),
    "ReduceMax": reduction(torch.amax),
    "ReduceSum": reduction(torch.sum),
    "ReduceMean": reduction(torch.mean),
    "ReduceL2": reduction(torch.linalg.vector_norm),
    "Shape": lambda x, start=0, end=None: torch.tensor(x.shape[start:end]),
    "Range": lambda *limits: torch.arange(*map(int, limits)),
    "Transpose": lambda x, perm: x.permute(perm),
    "Squeeze": lambda x, axes=None: x.squeeze() if axes is None else x.squeeze(axes.tolist()),
    "Unsqueeze": lambda x, axes: functools.reduce(torch.unsqueeze, axes.tolist(), x),
    "Reshape": lambda x, shape, **_: x.reshape(shape.tolist()),
    "Expand": lambda x, shape: x.expand(torch.broadcast_shapes(x.shape, shape.tolist())),
    "Tile": lambda x, repeats: x.repeat(repeats.tolist()),
    "Concat": lambda *parts, axis: torch.cat(parts, axis),
    "Gather": lambda x, index, axis=0: x[(slice(None),) * axis + (index,)],
    "Softmax": lambda x, axis: x.softmax(axis),
    "ArgMax": lambda x, axis, keepdims, **_: x.argmax(axis, bool(keepdims)),
    "AveragePool": lambda x, kernel_shape, strides, pads, count_include_pad, **_: F.avg_pool2d(
        x, kernel_shape, strides, pads[:2], count_include_pad=bool(count_include_pad)
    ),
    "LayerNormalization": lambda x, scale, bias, epsilon, **_: F.layer_norm(
        x, scale.shape, scale, bias, epsilon
    ),
    "BatchNormalization": lambda x, scale, bias, mean, variance, epsilon, **_: F.batch_norm(
        x, mean, variance, scale, bias, eps=epsilon
    ),
}


class NodeByNode(Backend):
    name = "pytorch"

    def __init__(self, model, precision):
        super().__init__(model, None, 1)
        self.precision, self.largest = precision, 0.0
        with model.graph(precision) as path:
            self.graph = onnx.load(path).graph
        self.weights = {
            tensor.name: torch.tensor(onnx.numpy_helper.to_array(tensor))
            for tensor in self.graph.initializer
        }

    def compile(self, shape):
        return self.evaluate

    def evaluate(self, pixels):
        values = {**self.weights, "": None, "pixels": torch.tensor(pixels)}
        for node in self.graph.node:
            attributes = {a.name: onnx.helper.get_attribute_value(a) for a in node.attribute}
            value = OPERATORS[node.op_type](*(values[name] for name in node.input), **attributes)
            values[node.output[0]] = value
            if value.dtype == torch.float16 and value.ndim > 1:
                self.largest = np.maximum(self.largest, value.abs().max().item())
        return [values[name].numpy() for name in OUTPUTS]


def main(data: Path, model: str = "fast", frames: int = 2) -> None:
    half, single = (Segmenter(model, backend="onnxruntime") for _ in range(2))
    half.backend = NodeByNode(half.model, "fp16")
    single.backend = NodeByNode(single.model, "fp32")
    for folder in FOLDERS:
        paths = list_files(data / folder)
        pairs = [
            (half(rgb), single(rgb))
            for rgb in map(read_image, paths[:: len(paths) // frames][:frames])
        ]
        agreed = min(np.mean(a.cell_classes == b.cell_classes) for a, b in pairs)
        apart = max(
            np.abs(a.cell_scores.astype(int) - b.cell_scores)[..., 0].max() for a, b in pairs
        )
        print(
            f"{folder}, {len(pairs)} frames: at least {agreed:.2%} of the cells agree; "
            f"unknown scores are at most {apart} apart."
        )
    print(f"The largest FP16 value was {half.backend.largest:.0f}, of the 65504 that it holds.")


if __name__ == "__main__":
    typer.run(main)
