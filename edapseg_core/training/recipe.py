"""A recipe: every setting of a run, from a short YAML file and `key=value` overrides."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveInt, model_validator

from edapseg_core.data.batches import DataSettings
from edapseg_core.errors import InputError, suggest
from edapseg_core.evaluation.dataset import parse_location, read_class_list
from edapseg_core.geometry.views import Band
from edapseg_core.labels import CLASS_TABLES, UNKNOWN, UNOBSERVED
from edapseg_core.methods.dha.adapt import AdaptSettings
from edapseg_core.methods.dha.discover import DiscoverSettings
from edapseg_core.methods.dha.hallucinate import HallucinateSettings
from edapseg_core.methods.distillation import MIN_CONFIDENCE
from edapseg_core.methods.eda_pseg.adapter import GraphSettings
from edapseg_core.methods.eda_pseg.self_training import SelfTrainingSettings
from edapseg_core.methods.hints import HintSettings
from edapseg_core.methods.supervised import LossSettings, OptimiserSettings
from edapseg_core.networks.network import NetworkSettings
from edapseg_core.runtime.model_file import UnknownRule
from edapseg_core.settings import Settings, locate, merge, parse_yaml, read_settings, validate

RECIPES = Path(__file__).with_name("recipes")
_ROLES = ("source", "target", "scored")


class DistillationSettings(Settings):
    teacher: str = "accurate"  # a model, by name or path
    min_confidence: float = Field(default=MIN_CONFIDENCE, ge=0, le=1)
    share: float = Field(default=0.45, gt=0, lt=1)  # of the crops, from the teacher-labelled target


class StreetSettings(Settings):
    """Rendered streets, so that the demo and simulators are no strange world."""

    count: PositiveInt = 36
    share: float = Field(default=0.05, gt=0, lt=1)  # of the crops


class ExportSettings(Settings):
    int8: bool = False  # try an INT8 graph
    false_alarms: float = Field(default=0.1, ge=0, lt=1)  # share of clean frames, for the threshold
    doubt: float = Field(default=0, ge=0)  # ground's odds are divided by 1 + doubt x P(unknown)
    threshold_limits: tuple[int, int] = (0, 255)
    margin: NonNegativeInt = Field(default=Band.margin, multiple_of=16)
    zoom: float = Field(default=Band.zoom, ge=1, le=4)
    whole: bool = True  # if not, a frozen encoder's weights are fetched on first use
    licence: str = "The terms of its training data and pretrained encoder apply."

    def band(self) -> Band:
        return Band(margin=self.margin, zoom=self.zoom)


class Recipe(Settings):
    method: Literal["supervised", "eda_pseg", "dha", "hallucinate"] = "supervised"
    steps: PositiveInt
    seed: NonNegativeInt = 0
    unknown: UnknownRule = "none"
    data: DataSettings
    network: NetworkSettings = NetworkSettings()
    optimiser: OptimiserSettings = OptimiserSettings()
    loss: LossSettings = LossSettings()

    self_training: SelfTrainingSettings = SelfTrainingSettings()
    graph: GraphSettings | None = None
    sam: Literal["mobile_sam", "sam", "none"] = "none"
    sam_weights: Path | None = None
    sam_grid: PositiveInt = 32

    discover: DiscoverSettings | None = None
    hallucinate: HallucinateSettings | None = None
    adapt: AdaptSettings | None = None

    start_from: Path | None = None  # a run, checkpoint or model whose network to begin with
    warm_up: dict[str, Any] | None = None  # otherwise: how a supervised stage before this differs
    keep_start: float = Field(default=0, ge=0, lt=1)  # that network's share in the final weights
    keep_statistics: bool = False  # of that network's batch norms
    anchor: NonNegativeFloat = 0  # the weight of a loss on drifting from that network's answers
    distillation: DistillationSettings | None = None
    streets: StreetSettings | None = None
    hints: HintSettings | None = None
    export: ExportSettings = ExportSettings()

    validate_every: PositiveInt = 4000
    checkpoint_every: PositiveInt = 500
    precision: Literal["auto", "32-true", "16-mixed", "bf16-mixed"] = "auto"
    accelerator: Literal["auto", "cpu", "cuda"] = "auto"
    devices: PositiveInt | None = None  # on each machine; by default one, or what torchrun started

    @model_validator(mode="after")
    def _check(self) -> "Recipe":
        if self.data.target is None and (self.method != "supervised" or self.distillation):
            raise ValueError("this recipe needs data.target, a folder of unlabelled images.")
        if self.unknown == "none" and (
            self.method == "eda_pseg" or self.data.outliers or self.network.bank
        ):
            raise ValueError(
                "this recipe learns an unknown class; set unknown=argmax or threshold."
            )
        if self.unknown == "threshold" and self.data.scored is None:
            raise ValueError("unknown=threshold needs data.scored, the frames to calibrate it on.")
        if (
            self.hallucinate
            and self.method != "supervised"
            and not (self.warm_up or self.start_from)
        ):
            raise ValueError(
                "hallucinate needs a source-trained network; set warm_up or start_from."
            )
        if self.anchor and (self.method != "supervised" or self.hints or self.network.bank):
            raise ValueError("anchor needs method=supervised, hints=null and network.bank=null.")
        if sum(extra.share for extra in (self.distillation, self.streets) if extra) >= 1:
            raise ValueError("distillation and streets leave no crops for the source.")
        return self

    def class_names(self) -> tuple[str, ...]:
        """The network's outputs, with unknown last."""
        names = self.data.classes
        if isinstance(names, str):
            if names not in CLASS_TABLES and not Path(names).expanduser().is_file():
                raise InputError(
                    f"data.classes: no table or file '{names}'. {suggest(names, CLASS_TABLES)}"
                )
            names = CLASS_TABLES.get(names) or read_class_list(Path(names).expanduser())
        if len(set(names)) != len(names) or not 0 < len(names) < UNOBSERVED:
            raise InputError("data.classes must list 1 to 254 classes, each once.")
        if UNKNOWN in names[:-1]:
            raise InputError(f"data.classes: '{UNKNOWN}' can only be the last class.")
        return names if self.unknown == "none" or UNKNOWN in names else (*names, UNKNOWN)

    def changed(self, changes: Mapping[str, Any]) -> "Recipe":
        return validate(Recipe, _apply(self.model_dump(mode="json"), changes), "recipe")

    def stage(self, changes: Mapping[str, Any]) -> "Recipe":
        """The supervised run that comes before this one."""
        unused = (
            "start_from",
            "warm_up",
            "distillation",
            "streets",
            "graph",
            "discover",
            "hallucinate",
            "adapt",
        )
        return self.changed(
            {"method": "supervised", "sam": "none", **dict.fromkeys(unused), **changes}
        )


def load_recipe(name: str | Path, overrides: Sequence[str] = ()) -> Recipe:
    """`name` is a shipped recipe or a file; each override is `dotted.key=value`, in YAML."""
    path = locate(name, RECIPES, ".yaml", "recipe")
    return validate(
        Recipe, overridden(read_settings(path, RECIPES, "recipe", _apply), overrides), name
    )


def overridden(values: dict[str, Any], overrides: Sequence[str]) -> dict[str, Any]:
    for override in overrides:
        key, equals, text = override.partition("=")
        if not equals:
            raise InputError(f"'{override}' is no override; write key=value.")
        is_location = (
            key in [f"data.{role}" for role in _ROLES] and text != "null" and text[:1] != "{"
        )
        value: Any = text if is_location or key.endswith(".path") else parse_yaml(text, override)
        for part in reversed(key.split(".")):
            value = {part: value}
        values = _apply(values, value)
    return values


def _apply(values: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """Merge. A dataset given as `[LAYOUT:]PATH` keeps its size and, in its layout, its splits."""
    merged = merge(values, changes)
    data, before = merged.get("data"), values.get("data")
    for role in _ROLES:
        if isinstance(data, dict) and isinstance(data.get(role), str):
            old = (before or {}).get(role) or {}
            new = {**old, **parse_location(data[role])}
            if new.get("layout") != old.get("layout"):
                new.pop("splits", None)
            data[role] = new
    return merged
