import time
from pathlib import Path
from typing import Annotated

import typer

from edapseg_core.cli.options import Backend, Camera, Topic, training_extra
from edapseg_core.errors import InputError


def adapt(
    recordings: Annotated[list[Path], typer.Argument(help="Bags, videos or folders of images.")],
    out: Annotated[Path, typer.Option(help="The .edapseg file to write.")],
    camera: Camera = "auto",
    minutes: Annotated[float, typer.Option(help="How long all of it may take.")] = 30,
    model: Annotated[str, typer.Option(help="The model to start from.")] = "fast",
    teacher: Annotated[str, typer.Option(help="The model that labels the frames.")] = "accurate",
    backend: Backend = "auto",
    topic: Topic = None,
    settings: Annotated[
        list[str] | None, typer.Option("--set", help="KEY=VALUE of the recipe `site`.")
    ] = None,
) -> None:
    """Make a model for your own site from a recording with no labels. Run it again to resume."""
    started = time.monotonic()
    from edapseg_core.geometry.camera import load_camera

    if not 0 < minutes < float("inf"):
        raise InputError(f"--minutes must be more than 0, not {minutes:g}.")
    described = load_camera(camera)
    with training_extra():
        from edapseg_core.adaptation import site

    job = site.Job(
        recordings=tuple(path.resolve() for path in recordings),
        topic=topic,
        camera=described,
        model=model,
        teacher=teacher,
    )
    outputs = site.Outputs(out)
    print(site.adapt(job, outputs, minutes, backend, started, settings or ()).verdict())
    print(f"Wrote {out}. {outputs.report} has pictures, and the files to copy to the robot.")
