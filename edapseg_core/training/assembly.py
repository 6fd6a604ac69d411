"""From a recipe to the batches and the method that it describes."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np
import safetensors.torch
import torch

from edapseg_core.data.batches import TrainingBatches
from edapseg_core.errors import InputError
from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.methods.anchoring import Anchored
from edapseg_core.methods.dha.adapt import Adapt
from edapseg_core.methods.dha.hallucinate import Hallucinate
from edapseg_core.methods.eda_pseg.method import EdaPseg
from edapseg_core.methods.eda_pseg.sam import SamSegments
from edapseg_core.methods.hints import Hinted
from edapseg_core.methods.supervised import Supervised
from edapseg_core.networks.encoders import Pretrained
from edapseg_core.networks.network import Network, NetworkSettings
from edapseg_core.runtime.model_file import TRAINABLE, ModelFile, is_model
from edapseg_core.settings import validate
from edapseg_core.training.checkpoints import read_checkpoint
from edapseg_core.training.recipe import Recipe


def make_batches(
    recipe: Recipe,
    extra_sources: Sequence[tuple[Dataset, float]] = (),
    assignment: np.ndarray | None = None,
) -> TrainingBatches:
    """`extra_sources` pairs more datasets with their shares; `assignment` is Discover's."""
    names, data = recipe.class_names(), recipe.data
    source = (Dataset(data.source, names, "source"), 1 - sum(share for _, share in extra_sources))
    target = (
        Dataset(data.target, names, "target")
        if data.target and recipe.method != "supervised"
        else None
    )
    return TrainingBatches(
        data, [source, *extra_sources], target, recipe.seed, assignment, bool(recipe.hallucinate)
    )


def make_method(recipe: Recipe, batches: TrainingBatches, resuming: bool = False) -> Supervised:
    torch.manual_seed(recipe.seed)
    settings, names = recipe.network, batches.class_names
    if resuming or recipe.start_from:
        settings = settings.model_copy(update={"pretrained": False})
    network = Network(settings, len(names))
    if recipe.start_from and not resuming:
        _start_from(recipe, network, names)
    common = (
        network,
        names,
        batches.class_frequencies(),
        recipe.optimiser,
        recipe.loss,
        recipe.data.ground,
    )

    method = Supervised(*common)
    if recipe.start_from and recipe.anchor:
        old = Network(settings, len(names))
        _start_from(recipe, old, names)
        method = Anchored(*common, old=old, weight=recipe.anchor, presence=batches.class_presence())
    elif recipe.method == "supervised" and recipe.hints:
        method = Hinted(*common, settings=recipe.hints)
    elif recipe.method == "hallucinate" and recipe.hallucinate:
        method = Hallucinate(*common, settings=recipe.hallucinate)
    elif recipe.method == "dha" and recipe.adapt:
        method = Adapt(*common, settings=recipe.adapt, domains=len(batches.domains))
    elif recipe.method == "eda_pseg" and batches.target:
        sam = None
        if recipe.sam != "none":
            sam = SamSegments(
                batches.target.dataset, recipe.sam, recipe.sam_weights, recipe.sam_grid
            )
        method = EdaPseg(*common, settings=recipe.self_training, graph=recipe.graph, sam=sam)
    if batches.target and recipe.hallucinate and recipe.hallucinate.generator:
        method.translator = read_checkpoint(recipe.hallucinate.generator).generator()
    return method.to(memory_format=torch.channels_last)


def read_start(run: Path) -> tuple[tuple[str, ...], dict[str, torch.Tensor]]:
    """The class names and the network's weights in a run, checkpoint or model."""
    if is_model(run):
        model = ModelFile(str(run))
        return model.info.classes, safetensors.torch.load(model.read(TRAINABLE))
    checkpoint = read_checkpoint(run)
    return checkpoint.class_names, checkpoint.weights()


def read_network(run: Path, pretrained: Pretrained = True) -> Network:
    """From a run, checkpoint or model. `pretrained` supplies an encoder that a model leaves out."""
    if not is_model(run):
        return read_checkpoint(run).network()
    info = ModelFile(str(run)).info
    borrowed = info.backbone is not None
    settings = {**info.network, "pretrained": borrowed and pretrained}
    network = Network(validate(NetworkSettings, settings, run), len(info.classes))
    network.load_state_dict(read_start(run)[1], strict=not borrowed)
    return network.eval()


def _start_from(recipe: Recipe, network: Network, class_names: tuple[str, ...]) -> None:
    """The attention and the bank may be new; everything else must come from the checkpoint."""
    run = recipe.start_from
    assert run
    needed, names = network.state_dict(), read_start(run)[0]
    weights = read_network(run, recipe.network.pretrained or True).state_dict()
    given = {k: v for k, v in weights.items() if k in needed and v.shape == needed[k].shape}
    if names != class_names or any(
        name not in given and not name.startswith(("attention.", "bank.")) for name in needed
    ):
        raise InputError(
            f"start_from: {run} has another encoder, head or class list than this recipe."
        )
    network.load_state_dict(given, strict=False)
