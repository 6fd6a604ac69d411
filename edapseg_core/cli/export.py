from pathlib import Path
from typing import Annotated

import typer

from edapseg_core.cli.options import training_extra


def export(
    run: Annotated[Path, typer.Argument(help="A run's folder, or a checkpoint.")],
    out: Annotated[Path, typer.Option(help="The .edapseg file to write.")],
    overrides: Annotated[
        list[str] | None, typer.Argument(help="export.* or data.* settings, as key=value.")
    ] = None,
) -> None:
    """Make the model file that a robot runs, checked against PyTorch."""
    with training_extra():
        from edapseg_core.training import export as exporter

    info = exporter.export(run, out, overrides or ())
    print(f"Wrote {out}: {out.stat().st_size / 1e6:.1f} MB, {', '.join(info.precisions)}.")
