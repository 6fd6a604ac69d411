"""From a checkpoint to a model file that has been checked against PyTorch."""

import logging
import time
import timeit
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.utils.flop_counter import FlopCounterMode

from edapseg_core.errors import BackendError, InputError
from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.geometry.views import MIN_INPUT, Band
from edapseg_core.labels import UNOBSERVED
from edapseg_core.media.street import Street
from edapseg_core.networks.network import Network
from edapseg_core.runtime import Segmenter
from edapseg_core.runtime.backends import open_backend
from edapseg_core.runtime.backends.base import ON_X86, Backend, as_cells
from edapseg_core.runtime.model_file import (
    PROBE,
    TRAINABLE,
    ModelFile,
    ModelInfo,
    write_model_file,
)
from edapseg_core.runtime.probe import Probe
from edapseg_core.settings import validate
from edapseg_core.storage import atomic
from edapseg_core.training import graphs
from edapseg_core.training.calibration import calibrate_threshold
from edapseg_core.training.checkpoints import Checkpoint, read_checkpoint
from edapseg_core.training.deployed import Deployed
from edapseg_core.training.packing import pack
from edapseg_core.training.recipe import Recipe, overridden
from edapseg_core.training.typical_views import typical_views

log = logging.getLogger(__name__)

FLOAT_AGREEMENT, INT8_AGREEMENT = 0.99, 0.97
_CALIBRATION_IMAGES = (64, 64)  # from the source and the target
_PROBE_SURROUNDINGS = (MIN_INPUT, (448, 2240), (192, 2240), (1024, 256))
_STEADY_SCORE = 48  # of 255, between those surroundings


def export(run: Path, out: Path, overrides: Sequence[str] = ()) -> ModelInfo:
    """`overrides` change how the run is exported, or where its data now lies."""
    if fixed := [text for text in overrides if not text.startswith(("export.", "data."))]:
        raise InputError(
            f"'{fixed[0]}' was fixed by training; export takes export.* and data.* only."
        )
    checkpoint = read_checkpoint(run)
    recipe = validate(Recipe, overridden(checkpoint.recipe.model_dump(mode="json"), overrides), run)
    checkpoint, names = replace(checkpoint, recipe=recipe), checkpoint.class_names
    if checkpoint.step < recipe.steps:
        log.warning("This run stopped at step %d of %d.", checkpoint.step, recipe.steps)
    band = recipe.export.band()
    network = checkpoint.network()
    info = ModelInfo(
        classes=names,
        ground=tuple(name for name in recipe.data.ground if name in names),
        band=band,
        unknown_rule=recipe.unknown,
        doubt=recipe.export.doubt if recipe.unknown == "threshold" else 0,
        precisions=(),
        network=recipe.network.model_dump(mode="json", exclude={"pretrained"}),
        parameters=sum(parameter.numel() for parameter in network.parameters()),
        macs=count_macs(checkpoint, band),
        training_data=checkpoint.training_data,
        licence=recipe.export.licence,
    )
    repository = _borrowed_repository(recipe, network)
    deployed, street = Deployed(network, info), Street().render(1024).rgb
    probe = make_probe(deployed, street[165:, 550:][: MIN_INPUT[0], : MIN_INPUT[1]])
    trainable = safetensors.torch.save(
        {
            name: (tensor.half() if tensor.ndim > 1 else tensor).contiguous()
            for name, tensor in checkpoint.weights().items()
            if not (repository and name.startswith("encoder."))
        }
    )
    log.info("Tracing the network.")
    models = {
        "fp32": (traced := graphs.trace(deployed, band.multiple)),
        "fp16": graphs.to_fp16(traced),
    }

    with atomic(out) as scratch:

        def write() -> ModelFile:
            members, backbone = pack(models, repository)
            write_model_file(
                scratch,
                info.model_copy(update={"precisions": tuple(models), "backbone": backbone}),
                {**members, PROBE: probe.to_bytes(), TRAINABLE: trainable},
            )
            return ModelFile(scratch)

        model, checks = write(), [street[160:416, 200:840].copy()]
        agreed = agreement(open_backend("onnxruntime", model), deployed, checks)
        log.info("FP32 agrees with PyTorch on %.2f%% of the pixels.", 100 * agreed)
        if agreed < FLOAT_AGREEMENT:
            raise BackendError(f"The graph agrees with PyTorch on only {agreed:.1%} of the pixels.")
        if recipe.export.int8 and ON_X86:
            inputs = list(typical_views(recipe.data, names, band, *_CALIBRATION_IMAGES))
            # On one thread, so that other work on the machine does not decide it.
            float_seconds = _seconds(open_backend("openvino", model, threads=1), inputs[0])
            models["int8"] = graphs.to_int8(
                traced,
                [pixels[None] for pixels in inputs[1::2] or inputs],
                network.encoder.centred,
            )
            quantised = open_backend("openvino", write(), threads=1)
            if not _worth_keeping(quantised, deployed, inputs[::2], float_seconds):
                del models["int8"]
                write()
        if recipe.unknown == "threshold" and recipe.data.scored:
            scored = Dataset(recipe.data.scored, names, "scored")
            threshold = calibrate_threshold(Segmenter(scratch), scored, recipe.export.false_alarms)
            threshold = int(np.clip(threshold, *recipe.export.threshold_limits))
            log.info("Unknown threshold %d, from %s.", threshold, scored)
            info = info.model_copy(update={"unknown_threshold": threshold})
            write()
    return ModelFile(out).info


def _borrowed_repository(recipe: Recipe, network: Network) -> str | None:
    if recipe.export.whole:
        return None
    if not (network.frozen_encoder and network.encoder.repository):
        raise InputError("export.whole=false needs a frozen DINOv2 encoder; leave it out.")
    return network.encoder.repository


@torch.no_grad()
def make_probe(deployed: Deployed, pixels: np.ndarray) -> Probe:
    """For `pixels` (H x W x 3 uint8), keep the answers that are clear in any surroundings."""
    blank = Probe(pixels, np.empty(0), np.empty(0))
    answers, scores, corner = [], [], np.s_[: len(pixels) // 4, : pixels.shape[1] // 4]
    for shape in _PROBE_SURROUNDINGS:
        logits = deployed.network(torch.from_numpy(blank.picture(shape))[None])
        cells = (shape[0] // 4, shape[1] // 4)
        classes, score = as_cells(*(output.numpy() for output in deployed.decoder(logits, cells)))
        ranked = deployed.decoder.decode(logits, cells)[0][0].sort(dim=0).values
        clear = (ranked[-1] - ranked[-2 % len(ranked)] > 1).numpy()
        answers.append(np.where(clear, classes, UNOBSERVED)[corner])
        scores.append(score[corner])
    steady = (np.ptp(answers, axis=0) == 0) & (np.ptp(scores, axis=0).max(axis=2) < _STEADY_SCORE)
    settled = np.where(steady, answers[0], UNOBSERVED)
    return replace(
        blank, classes=settled.astype(np.uint8), scores=np.mean(scores, axis=0).astype(np.uint8)
    )


@torch.no_grad()
def agreement(backend: Backend, deployed: Deployed, inputs: Sequence[np.ndarray]) -> float:
    """The share of cells on which `backend` and PyTorch name the same class."""
    expected = (deployed(torch.from_numpy(pixels)[None])[0][0].numpy() for pixels in inputs)
    return float(
        np.mean([np.mean(backend.run(p)[0] == e) for p, e in zip(inputs, expected, strict=True)])
    )


def count_macs(checkpoint: Checkpoint, band: Band) -> int:
    """Multiply-accumulates for one band, counted on shapes alone."""
    settings = checkpoint.recipe.network.model_copy(update={"pretrained": False})
    network = Network(settings, len(checkpoint.class_names)).eval().to("meta")
    with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
        network(torch.zeros(1, round(band.pixels / band.width), band.width, 3, device="meta"))
    return counter.get_total_flops() // 2


def _seconds(backend: Backend, pixels: np.ndarray) -> float:
    return min(
        timeit.repeat(lambda: backend.run(pixels), timer=time.process_time, number=1, repeat=10)
    )


def _worth_keeping(
    int8: Backend, deployed: Deployed, inputs: Sequence[np.ndarray], float_seconds: float
) -> bool:
    try:
        agreed = agreement(int8, deployed, inputs)
        speed_up = float_seconds / _seconds(int8, inputs[0])
    except BackendError as error:
        log.warning("Leaving out INT8: %s", error)
        return False
    keep = agreed >= INT8_AGREEMENT and speed_up > 1
    verdict = "keeping it" if keep else "leaving it out"
    log.info(
        "INT8 agrees on %.2f%% of the pixels at %.2fx the speed; %s.",
        100 * agreed,
        speed_up,
        verdict,
    )
    return keep
