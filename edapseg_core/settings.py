"""YAML files checked against typed settings: camera files and recipes."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, model_validator
from ruamel.yaml import YAML, YAMLError
from ruamel.yaml.reader import ReaderError

from edapseg_core.errors import InputError, suggest


class Settings(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False, defer_build=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, values: Any) -> Any:
        for key in values if isinstance(values, Mapping) else ():
            if key not in cls.model_fields:
                raise ValueError(f"unknown setting '{key}'. {suggest(str(key), cls.model_fields)}")
        return values


SettingsT = TypeVar("SettingsT", bound=Settings)


def validate(kind: type[SettingsT], values: Any, origin: object) -> SettingsT:
    """Build `kind` from `values`, or raise one line that names `origin` and the bad setting."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"]))
        reason = first["msg"].removeprefix("Value error, ")
        if first["type"] not in ("value_error", "missing"):
            reason += f", not {first['input']!r}"
        raise InputError(": ".join(filter(None, [str(origin), key, reason]))) from None


def parse_yaml(text: str | bytes, origin: object) -> Any:
    try:
        return YAML(typ="safe", pure=True).load(text)
    except ReaderError:
        raise InputError(f"{origin} is not plain UTF-8 text; save it again as UTF-8.") from None
    except YAMLError as error:
        raise InputError(f"{origin} is not valid YAML: {' '.join(str(error).split())}") from None


def locate(name: str | Path, shipped: Path, suffix: str, kind: str) -> Path:
    """The file for `name`: one that ships in the folder `shipped`, or else a path."""
    names = sorted(path.stem for path in shipped.glob(f"*{suffix}"))
    path = shipped / f"{name}{suffix}" if name in names else Path(name).expanduser()
    if not path.is_file():
        raise InputError(f"No {kind} or file named '{name}'. {suggest(str(name), names)}")
    return path


def merge(base: Mapping[str, Any], changes: Mapping[str, Any]) -> dict[str, Any]:
    """`base` with `changes` applied at every depth."""
    merged = dict(base)
    for key, value in changes.items():
        nested = isinstance(value, Mapping) and isinstance(base.get(key), Mapping)
        merged[key] = merge(base[key], value) if nested else value
    return merged


def read_settings(
    path: Path, shipped: Path, kind: str, apply: Callable[..., dict[str, Any]] = merge
) -> dict[str, Any]:
    """The mapping in a YAML file, laid over the shipped file that its `base` key names."""
    values = parse_yaml(path.read_bytes(), path)
    if not isinstance(values, dict):
        raise InputError(f"{path} is no {kind} file: it must hold 'key: value' lines.")
    if (base := values.pop("base", None)) is None:
        return apply({}, values)
    base_path = locate(str(base), shipped, ".yaml", kind)
    if base_path.parent != shipped:
        raise InputError(f"{path}: 'base' takes the name of a shipped {kind}, not a file.")
    return apply(read_settings(base_path, shipped, kind, apply), values)
