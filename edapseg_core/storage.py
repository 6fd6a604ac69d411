"""Where caches live, and how a file reaches the disk whole or not at all."""

import logging
import os
import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import rmtree

from filelock import FileLock

from edapseg_core.errors import InputError

log = logging.getLogger(__name__)


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edapseg" / name


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or new folder, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    (scratch := _scratch_beside(path)).mkdir()
    try:
        yield scratch / path.name
        (scratch / path.name).replace(path)
    finally:
        rmtree(scratch, ignore_errors=True)


def write_atomically(path: Path, content: bytes) -> None:
    """Without the folder of `atomic`, which costs more than a small file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = _scratch_beside(path)
    try:
        scratch.write_bytes(content)
        scratch.replace(path)
    finally:
        scratch.unlink(missing_ok=True)


def make_once(folder: Path, make: Callable[[Path], object]) -> Path:
    """Of several processes, one makes the folder while the others wait."""
    folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(folder.with_name(f".{folder.name}.lock")):
        if not folder.is_dir():
            with atomic(folder) as scratch:
                make(scratch)
    return folder


def write_cache(path: Path, content: bytes) -> None:
    """A cache that cannot be written costs time, and must not stop the robot."""
    try:
        write_atomically(path, content)
    except OSError as error:
        log.warning("Nothing is cached (%s); set XDG_CACHE_HOME to a writable folder.", error)


def refuse_existing(*paths: Path) -> None:
    """For what must never be replaced, such as a folder: nobody knows what else it holds."""
    for path in paths:
        if path.exists():
            raise InputError(f"{path} exists already; remove it, or choose another --out.")


def _scratch_beside(path: Path) -> Path:
    return path.with_name(f".partial-{uuid.uuid4().hex[:8]}")
