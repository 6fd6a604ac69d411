"""What `edapseg segment` was given: images, videos and bags, each with its own output name."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from pathlib import Path
from typing import Literal, NamedTuple

from edapseg_core.errors import InputError
from edapseg_core.media.images import IMAGE_SUFFIXES, list_files

VIDEO_SUFFIXES = {".avi", ".h264", ".m4v", ".mkv", ".mov", ".mp4", ".ts", ".webm"}
BAG_SUFFIXES = {".db3", ".mcap"}

Kind = Literal["image", "video", "bag"]
_ENDINGS: dict[Kind, tuple[str, ...]] = {
    "image": ("_semantic.png", "_unknown.png", "_overlay.jpg"),
    "video": ("_semantic", "_unknown", "_overlay.mp4"),
    "bag": ("_pano",),
}


class Source(NamedTuple):
    path: Path
    name: Path  # below the folder that was given
    kind: Kind


@dataclass(frozen=True)
class Job:
    source: Path
    kind: Kind
    outputs: tuple[Path, ...]  # semantic, unknown and overlay; or the one bag


def find_sources(inputs: Sequence[Path], out: Path) -> list[Source]:
    """Each once, and none that lies in `out`, the folder of an earlier run's results."""
    found = {path.resolve(): (path, name) for given in inputs for path, name in _expand(given, out)}
    return [Source(path, name, _kind(path)) for path, name in found.values()]


def plan(inputs: Sequence[Path], out: Path) -> list[Job]:
    """No output shares its name with another, or with an input. Sub-folders are kept."""
    sources = find_sources(inputs, out)
    stems = Counter(str(source.name.with_suffix("")).lower() for source in sources)
    resolved = [source.path.resolve() for source in sources]
    taken = {str(path).lower() for source in resolved for path in (source, *source.parents)}
    jobs, resolved_out = [], out.resolve()
    for path, name, kind in sources:
        stem = str(name if path.is_dir() else name.with_suffix(""))
        if stems[stem.lower()] > 1 and name.suffix:
            stem += f"_{name.suffix[1:]}"
        for number in count(1):
            names = [f"{stem}{f'_{number}' * (number > 1)}{ending}" for ending in _ENDINGS[kind]]
            if taken.isdisjoint(keys := [str(resolved_out / name).lower() for name in names]):
                break
        taken.update(keys)
        jobs.append(Job(path, kind, tuple(out / name for name in names)))
    return jobs


def _expand(given: Path, out: Path) -> Iterator[tuple[Path, Path]]:
    """Each source with its name below `out`."""
    if not given.exists():
        raise InputError(f"{given} does not exist.")
    if not given.is_dir() or _is_bag(given):
        yield given, Path(given.name or given.resolve().name)
        return
    files = list_files(given, IMAGE_SUFFIXES | VIDEO_SUFFIXES | BAG_SUFFIXES)
    if out.resolve() != given.resolve() and out.resolve().is_relative_to(given.resolve()):
        earlier_outputs = given / out.resolve().relative_to(given.resolve())
        files = [path for path in files if not path.is_relative_to(earlier_outputs)]
    if not files:
        raise InputError(f"{given} holds no images, videos or bags.")
    for path in files:
        source = (
            path.parent if path.suffix.lower() in BAG_SUFFIXES and _is_bag(path.parent) else path
        )
        yield source, source.relative_to(given)


def _is_bag(folder: Path) -> bool:
    return (folder / "metadata.yaml").is_file() and any(
        path.suffix.lower() in BAG_SUFFIXES for path in folder.iterdir()
    )


def _kind(path: Path) -> Kind:
    if path.is_dir() or path.suffix.lower() in BAG_SUFFIXES:
        return "bag"
    return "video" if path.suffix.lower() in VIDEO_SUFFIXES else "image"
