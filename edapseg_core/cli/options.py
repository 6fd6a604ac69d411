"""What the commands share."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Annotated

import typer

from edapseg_core.errors import EdapsegError, InputError

if TYPE_CHECKING:
    import numpy as np

    from edapseg_core.runtime import Segmenter

Model = Annotated[str, typer.Option(help="fast, accurate or the path of an .edapseg file.")]
Camera = Annotated[str, typer.Option(help="auto, equirect, pinhole, a preset or a camera file.")]
Backend = Annotated[str, typer.Option(help="auto, tensorrt, openvino or onnxruntime.")]
Topic = Annotated[str | None, typer.Option(help="Which of a bag's image topics.")]
Size = Annotated[str, typer.Option(help="WIDTHxHEIGHT of the camera's frames.")]


@contextmanager
def training_extra() -> Iterator[None]:
    """Around the imports that a robot's installation lacks."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise EdapsegError(
            f"This command needs {error.name}; in the checkout, run: pip install '.[train]'"
        ) from None


def street_frames(segmenter: "Segmenter", size: str) -> "list[np.ndarray]":
    """The rendered street, stretched to `size`, once for each frame that the camera delivers."""
    from edapseg_core.geometry.views import resample
    from edapseg_core.media.street import Street
    from edapseg_core.runtime.segmenter import check_frame_size

    try:
        width, height = map(int, size.lower().split("x"))
    except ValueError:
        raise InputError(f"--size is WIDTHxHEIGHT, such as 1920x960, not '{size}'.") from None
    check_frame_size(width, height)
    return [resample(Street().render(1024).rgb, (width, height))] * len(segmenter.camera.body_masks)
