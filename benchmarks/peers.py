"""A 2048x400 uint8 frame to full-size masks: `fast` against its peers, interleaved in one run.

    python benchmarks/peers.py

The peers have random weights, which does not change their speed. They get every advantage: uint8
input, arg-max at their own coarse scale along OpenVINO's fastest axis, and no wrapped margin.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import cv2
import numpy as np
import onnx
import torch
import typer
from timing import interleaved
from torchvision.models.segmentation import lraspp_mobilenet_v3_large
from transformers import SegformerConfig, SegformerForSemanticSegmentation

from edapseg_core import Segmenter
from edapseg_core.geometry.views import enlarge
from edapseg_core.media.street import Street
from edapseg_core.networks.network import Normalise
from edapseg_core.runtime.backends.openvino import compile_graph
from edapseg_core.training.graphs import to_int8

CLASSES = 12


class Peer(torch.nn.Module):
    def __init__(self, network, coarse_logits):
        super().__init__()
        self.network, self.coarse_logits = network, coarse_logits
        self.normalise = Normalise(centred=False)

    def forward(self, pixels):
        logits = self.coarse_logits(self.network, self.normalise(pixels))
        return logits.permute(0, 2, 3, 1).argmax(dim=3).byte()


def forms(name: str, peer: Peer, frame: np.ndarray, threads: int):
    program = torch.onnx.export(
        peer.eval(),
        (torch.from_numpy(frame[None]),),
        input_names=["pixels"],
        opset_version=18,
        verbose=False,
    )
    int8 = to_int8(program.model_proto, [frame[None]], centred=False)
    graphs = {"default precision": program.model_proto, "INT8": int8, "INT8 with FP32": int8}
    for precision, graph in graphs.items():
        with TemporaryDirectory() as folder:
            onnx.save(graph, path := Path(folder, "peer.onnx"))
            engine = compile_graph(path, frame.shape[:2], threads, exact="FP32" in precision)

        def masks(engine=engine):
            semantic = enlarge(engine(frame[None])[0][0], frame.shape[1::-1])
            return semantic, cv2.compare(semantic, CLASSES - 1, cv2.CMP_EQ)

        yield f"{name}, {precision}", masks


def main(threads: int = 2, rounds: int = 12) -> None:
    frame = np.ascontiguousarray(Street().render(2048).rgb[312:712])
    segmenter = Segmenter(backend="openvino", threads=threads)

    def ours():
        result = segmenter(frame)
        return result.semantic, result.unknown

    lraspp = lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=CLASSES)
    segformer = SegformerForSemanticSegmentation(SegformerConfig(num_labels=CLASSES))
    contenders = {f"edapseg fast, {segmenter.backend.precision.upper()}": ours}
    for name, peer in {
        "LR-ASPP MobileNetV3": Peer(lraspp, lambda net, x: net.classifier(net.backbone(x))),
        "SegFormer-B0": Peer(segformer, lambda net, x: net(x).logits),
    }.items():
        contenders.update(forms(name, peer, frame, threads))

    interleaved(contenders, rounds, calls=10)


if __name__ == "__main__":
    typer.run(main)
