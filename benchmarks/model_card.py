"""The figures of the model card that `edapseg evaluate` does not give.

python benchmarks/model_card.py DATA
"""

import sys
import zipfile
from pathlib import Path

import cv2
import numpy as np
import safetensors.torch
import typer

from edapseg_core import Segmenter
from edapseg_core.evaluation.dataset import Dataset, DatasetSettings
from edapseg_core.evaluation.metrics import Tally
from edapseg_core.labels import membership
from edapseg_core.media.images import list_files, read_image, read_label
from edapseg_core.networks.network import Network, NetworkSettings
from edapseg_core.runtime.model_file import TRAINABLE
from edapseg_core.training.export import agreement
from edapseg_core.training.graphs import Deployed

sys.path.append(str(Path(__file__).parents[1] / "test"))
from cameras import simulate


def main(data: Path, model: str = "fast") -> None:
    segmenter, paths = Segmenter(model), list_files(data / "amsterdam/images")
    info, names = segmenter.model.info, segmenter.class_names
    panoramas = [cv2.resize(read_image(path), (2048, 1024)) for path in paths]
    results = list(map(segmenter, panoramas))

    network = Network(NetworkSettings(**info.network, pretrained=False), len(names))
    network.load_state_dict(
        safetensors.torch.load(zipfile.ZipFile(segmenter.model.path).read(TRAINABLE))
    )
    inputs = [results[0].view.network_input([rgb]) for rgb in panoramas]
    for name, precision in [("onnxruntime", "fp32"), ("openvino", "fp32"), ("openvino", "int8")]:
        backend = Segmenter(model, backend=name).backend
        backend.precision = precision
        print(
            f"{backend} agrees with PyTorch: "
            f"{agreement(backend, Deployed(network, len(names), info.unknown_rule), inputs):.2%}"
        )

    def agreeing(others, columns=np.s_[:]):
        pairs = (
            (other[:, columns], result.semantic[:, columns])
            for other, result in zip(others, results, strict=True)
        )
        return f"{np.mean([(a == b)[a != 255].mean() for a, b in pairs]):.2%}"

    rolled = (np.roll(segmenter(np.roll(rgb, 1024, 1)).semantic, 1024, 1) for rgb in panoramas)
    print("Half a turn, within 64 px of the seam:", agreeing(rolled, np.arange(-64, 64)))
    for name in ("dual_fisheye", "rig"):
        other = Segmenter(model, simulate(name, panoramas[0])[0])
        print(
            f"Through {name}:",
            agreeing(other(simulate(name, rgb)[1]).semantic for rgb in panoramas),
        )

    containers = [read_label(data / f"amsterdam/containers/{path.stem}.png") for path in paths]
    marked = np.array([cv2.resize(mask, (2048, 1024)) == 1 for mask in containers])
    on_containers = np.array([result.semantic for result in results])[marked]
    print(
        f"Container pixels called ground: "
        f"{membership(names, info.ground)[on_containers].mean():.1%}"
    )

    test, tally, alarms = (
        Dataset(DatasetSettings(layout="camvid", path=data / "camvid"), names, "scored"),
        Tally(names),
        [],
    )
    road, sidewalk, person = map(names.index, ("road", "sidewalk", "person"))
    for index in range(len(test)):
        rgb, label = test.load(index)
        tally.add(label, (result := segmenter(rgb)).semantic)
        alarms.append(result.unknown[label == road].any())
    shares = tally.confusion / np.maximum(tally.confusion.sum(axis=1, keepdims=True), 1)
    print(
        f"CamVid test: person recall {shares[person, person]:.1%}, "
        f"road called sidewalk {shares[road, sidewalk]:.1%}"
    )
    print(f"CamVid test frames with an unknown obstacle on the road: {np.mean(alarms):.1%}")


if __name__ == "__main__":
    typer.run(main)
