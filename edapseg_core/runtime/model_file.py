"""The `.edapseg` file: a zip of `model.json`, ONNX graphs, their shared weights and a probe."""

import hashlib
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Literal

from pydantic import Field

from edapseg_core.errors import InputError
from edapseg_core.geometry.views import Band
from edapseg_core.runtime.backbone import Backbone
from edapseg_core.runtime.probe import Probe
from edapseg_core.settings import Settings, locate, validate
from edapseg_core.storage import atomic

FORMAT_VERSION = 1
SHIPPED, SUFFIX = Path(__file__).parents[1] / "weights", ".edapseg"
INFO, PROBE, WEIGHTS, TRAINABLE = "model.json", "probe.npz", "weights.bin", "trainable.safetensors"
BACKBONE = "backbone.bin"

UnknownRule = Literal["threshold", "argmax", "none"]


class ModelInfo(Settings):
    version: int = FORMAT_VERSION
    classes: tuple[str, ...] = Field(min_length=1, max_length=255)
    ground: tuple[str, ...]
    band: Band
    unknown_rule: UnknownRule
    unknown_threshold: int | None = Field(default=None, ge=0, le=255)  # unknown above this score
    doubt: float = 0  # how far a suspicion of unknown counts against ground, inside the graphs
    precisions: tuple[Literal["fp32", "fp16", "int8"], ...]
    network: dict[str, object]  # the settings that `trainable.safetensors` fits
    parameters: int
    macs: int  # for one band, without its margin
    training_data: str
    licence: str
    backbone: Backbone | None = None  # if the graphs also read `backbone.bin`


class ModelFile:
    """Each graph maps `pixels` (1 x H x W x 3 uint8 RGB) to `classes` (1 x H/4 x W/4 uint8) and
    `scores` (1 x h x w x 2 uint8, unknown score and confidence, at the head's own resolution)."""

    def __init__(self, name: str | Path) -> None:
        self.path = locate(name, SHIPPED, SUFFIX, "model")
        with self._open() as archive:
            values = json.loads(archive.read(INFO))
            if values["version"] > FORMAT_VERSION:
                raise InputError(
                    f"{self.path} has format {values['version']}, and this edapseg reads up to "
                    f"{FORMAT_VERSION}; upgrade edapseg."
                )
            self.info = validate(ModelInfo, values, self.path)
            if broken := archive.testzip():
                raise zipfile.BadZipFile(f"{broken} fails its checksum")
            self.probe = Probe.from_bytes(archive.read(PROBE))
            contents = [(entry.filename, entry.CRC, entry.file_size) for entry in archive.filelist]
        self.members = [name for name, *_ in contents]
        self.digest = hashlib.sha256(repr(contents).encode()).hexdigest()

    def read(self, member: str) -> bytes:
        if member == BACKBONE and self.info.backbone and member not in self.members:
            return self.info.backbone.weights()
        with self._open() as archive:
            return archive.read(member)

    def write_whole(self, path: Path) -> None:
        """A copy that needs no download."""
        names = dict.fromkeys([*self.members, *([BACKBONE] if self.info.backbone else [])])
        write_model_file(path, self.info, {name: self.read(name) for name in names if name != INFO})

    @contextmanager
    def graph(self, precision: str) -> Iterator[Path]:
        """The path of one ONNX graph, with its weights beside it, for the length of the block."""
        with TemporaryDirectory(prefix="edapseg-") as folder:
            with self._open() as archive:
                archive.extractall(folder, [f"{precision}.onnx", WEIGHTS])
            if self.info.backbone:
                Path(folder, BACKBONE).write_bytes(self.read(BACKBONE))
            yield Path(folder, f"{precision}.onnx")

    @contextmanager
    def _open(self) -> Iterator[zipfile.ZipFile]:
        try:
            with zipfile.ZipFile(self.path) as archive:
                yield archive
        except InputError:
            raise
        except (zipfile.BadZipFile, zlib.error, KeyError, TypeError, ValueError, EOFError) as error:
            raise InputError(
                f"{self.path} is damaged or is no edapseg model ({error}); copy it again, "
                "or make one with `edapseg export`."
            ) from None


def is_model(name: str | Path) -> bool:
    """Whether `name` is meant as a model file or a shipped model, and not as a run."""
    return Path(name).suffix == SUFFIX or (
        (SHIPPED / f"{name}{SUFFIX}").is_file() and not Path(name).is_dir()
    )


def check_model_name(path: Path) -> None:
    if path.suffix != SUFFIX:
        raise InputError(f"The model file's name must end in {SUFFIX}, unlike {path}.")


def write_model_file(path: Path, info: ModelInfo, members: Mapping[str, bytes]) -> None:
    with atomic(path) as scratch, zipfile.ZipFile(scratch, "w") as archive:
        for name, content in {INFO: info.model_dump_json(indent=2).encode(), **members}.items():
            archive.writestr(zipfile.ZipInfo(name), content)  # undated, so that exports repeat
