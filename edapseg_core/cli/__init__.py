"""The `edapseg` command. Each command imports what it needs when it runs, so that help is quick."""

import ctypes
import logging
import sys
import warnings

import typer

from edapseg_core.cli.adapt import adapt
from edapseg_core.cli.bench import bench
from edapseg_core.cli.discover import discover
from edapseg_core.cli.doctor import doctor
from edapseg_core.cli.evaluate import evaluate
from edapseg_core.cli.export import export
from edapseg_core.cli.segment import segment
from edapseg_core.cli.train import train
from edapseg_core.errors import EdapsegError

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3

app = typer.Typer(
    help="360° semantic segmentation that also marks obstacles it has never seen.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
for command in (segment, adapt, evaluate, train, export, discover, bench, doctor):
    app.command()(command)


def main(arguments: list[str] | None = None) -> None:
    log = logging.getLogger("edapseg_core")
    log.handlers, log.propagate = [logging.StreamHandler()], False
    log.setLevel(logging.INFO)
    _reuse_memory()
    warnings.filterwarnings("ignore", ".*decompression bomb")  # our own error follows
    try:
        app(arguments, prog_name="edapseg")
    except (EdapsegError, OSError) as error:
        sys.exit(f"Error: {error}")


def _reuse_memory() -> None:
    """glibc hands each frame's arrays back to the kernel, which costs a fifth of the time."""
    if sys.platform == "linux":
        ctypes.CDLL(None).mallopt(_M_MMAP_THRESHOLD, 32 * 2**20)  # the most that Humble's takes
        ctypes.CDLL(None).mallopt(_M_TRIM_THRESHOLD, 512 * 2**20)
