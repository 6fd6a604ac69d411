"""Where caches live, and how a file reaches the disk whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from shutil import rmtree

from edapseg_core.errors import InputError


def cache_folder(name: str) -> Path:
    return Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "edapseg" / name


@contextmanager
def atomic(path: Path) -> Iterator[Path]:
    """Yield a scratch path for a file or new folder, which becomes `path` if the block succeeds."""
    path.parent.mkdir(parents=True, exist_ok=True)
    scratch = path.with_name(f".partial-{uuid.uuid4().hex[:8]}")
    scratch.mkdir()
    try:
        yield scratch / path.name
        (scratch / path.name).replace(path)
    finally:
        rmtree(scratch, ignore_errors=True)


def write_atomically(path: Path, content: bytes) -> None:
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def refuse_existing(*folders: Path) -> None:
    """A folder is never replaced: nobody knows what else it holds."""
    for folder in folders:
        if folder.exists():
            raise InputError(f"{folder} exists already; remove it, or choose another --out.")
