from pathlib import Path
from typing import Annotated

import typer

from edapseg_core.cli.options import Backend, Camera, Model
from edapseg_core.errors import InputError


def evaluate(
    dataset: Annotated[str, typer.Argument(help="LAYOUT:PATH, such as camvid:data/camvid.")],
    model: Model = "fast",
    camera: Camera = "auto",
    backend: Backend = "auto",
    split: Annotated[
        list[str] | None, typer.Option(help="SPLIT or SPLIT/DOMAIN, not the benchmark's own.")
    ] = None,
    domain: Annotated[
        list[str] | None, typer.Option(help="NAME=FILE: also score the images that FILE lists.")
    ] = None,
    unknown_threshold: Annotated[
        int | None, typer.Option(min=0, max=255, help="Call pixels above this score unknown.")
    ] = None,
    report: Annotated[Path, typer.Option(help="Where the HTML report goes.")] = Path(
        "edapseg_report.html"
    ),
    as_json: Annotated[bool, typer.Option("--json", help="Print JSON, not a table.")] = False,
) -> None:
    """Score a model on a labelled dataset, through the code that the robot runs."""
    from edapseg_core.evaluation import evaluate as evaluator
    from edapseg_core.evaluation.dataset import Dataset, DatasetSettings, parse_location
    from edapseg_core.evaluation.layouts import LAYOUTS
    from edapseg_core.evaluation.report import score_table, write_report
    from edapseg_core.media.pipeline import progress
    from edapseg_core.runtime import Segmenter
    from edapseg_core.settings import validate

    if report.suffix != ".html":
        raise InputError(f"The report's name must end in .html, unlike {report}.")
    lists = dict(entry.partition("=")[::2] for entry in domain or ())
    settings = validate(
        DatasetSettings, {**parse_location(dataset), "splits": split or (), "lists": lists}, dataset
    )
    size = LAYOUTS[settings.layout].scored_size
    segmenter = Segmenter(
        model, camera, backend, unknown_threshold=unknown_threshold, whole_frame=size
    )
    if segmenter.camera.stitched:
        raise InputError(
            "Labels must line up with the frames; stitch the dataset to panoramas first."
        )
    scored = Dataset(settings, segmenter.class_names, "scored")
    if scored.private:
        typer.echo(f"Labelled classes that the model lacks: {', '.join(scored.private)}.", err=True)
    evaluation = evaluator.evaluate(segmenter, scored, progress(range(len(scored)), "Scoring"))

    if as_json:
        print(evaluation.scores.to_json())
    else:
        rows = score_table(evaluation)
        first, other = (
            max(len(cell) for row in rows for cell in row[part])
            for part in (slice(1), slice(1, None))
        )
        for name, *cells in rows:
            print(name.ljust(first), *(cell.rjust(other + 1) for cell in cells))
    write_report(report, segmenter, scored, evaluation)
    typer.echo(f"Report: {report}", err=True)
