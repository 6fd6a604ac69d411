from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from edapseg_core.cli.options import Backend, Camera, Model, Topic
from edapseg_core.errors import InputError

if TYPE_CHECKING:
    from edapseg_core.media.sources import Job
    from edapseg_core.runtime import Segmenter
    from edapseg_core.runtime.navigation import Navigator


def segment(
    inputs: Annotated[list[Path], typer.Argument(help="Images, folders, videos and ROS 2 bags.")],
    out: Annotated[Path, typer.Option(help="The folder for the results.")],
    model: Model = "fast",
    camera: Camera = "auto",
    backend: Backend = "auto",
    topic: Topic = None,
    camera_height: Annotated[float | None, typer.Option(help="Metres, for a bag's scan.")] = None,
    drivable: Annotated[
        str, typer.Option(help="Classes such as road,sidewalk, for a bag's scan.")
    ] = "",
) -> None:
    """Write semantic masks, unknown-obstacle masks and overlays."""
    import cv2

    from edapseg_core.geometry.camera import load_camera
    from edapseg_core.labels import legend, split_names
    from edapseg_core.media.pipeline import WORKERS
    from edapseg_core.media.sources import plan
    from edapseg_core.runtime import Segmenter
    from edapseg_core.runtime.navigation import Navigator
    from edapseg_core.storage import write_atomically

    jobs = plan(inputs, out)
    # Whole frames in parallel waste less than threads that share each small step of one frame.
    streams = min(WORKERS, sum(1 if job.kind == "image" else WORKERS for job in jobs))
    if streams > 1:
        cv2.setNumThreads(1)
    segmenter = Segmenter(model, load_camera(camera, camera_height), backend, streams=streams)
    navigator = Navigator(segmenter, split_names(drivable))
    info = segmenter.model.info
    write_atomically(out / "labels.json", legend(info.classes, info.ground).encode())
    failures = 0
    for line in _run(jobs, segmenter, navigator, topic):
        typer.echo(f"Error: {line}", err=True)
        failures += 1
    print(
        f"Results for {len(jobs)} input{'s' * (len(jobs) > 1)} are in {out}"
        + (f", but {failures} failed." if failures else ".")
    )
    raise typer.Exit(bool(failures))


def _run(
    jobs: "list[Job]", segmenter: "Segmenter", navigator: "Navigator", topic: str | None
) -> Iterator[str]:
    """Yields a line for each failure."""
    from edapseg_core.media.pipeline import progress
    from edapseg_core.media.stills import segment_images

    if images := [job for job in jobs if job.kind == "image"]:
        yield from segment_images(segmenter, progress(images, "Images"))
    for job in jobs:
        try:
            if job.kind == "video":
                from edapseg_core.media.video import segment_video

                segment_video(segmenter, job)
            elif job.kind == "bag":
                from edapseg_core.media.bags import segment_bag

                yield from segment_bag(segmenter, navigator, job, topic)
        except InputError as error:
            yield str(error)
