from pathlib import Path
from typing import Annotated

import typer

from edapseg_core.cli.options import training_extra
from edapseg_core.errors import InputError


def export(
    source: Annotated[Path, typer.Argument(help="A run's folder, a checkpoint, or accurate.")],
    out: Annotated[Path | None, typer.Option(help="The .edapseg file to write.")] = None,
    overrides: Annotated[
        list[str] | None, typer.Argument(help="export.* or data.* settings, as key=value.")
    ] = None,
) -> None:
    """Make the model file that a robot runs, checked against PyTorch.

    For accurate, write a copy with its backbone inside, for a robot that is offline.
    """
    from edapseg_core.runtime.model_file import SUFFIX, ModelFile, check_model_name, is_model
    from edapseg_core.storage import refuse_existing

    if out is None:
        refuse_existing(out := Path(source.resolve().stem + SUFFIX))
    check_model_name(out)
    if is_model(source):
        if overrides:
            raise InputError(f"{source} is exported already; settings apply to a run only.")
        ModelFile(str(source)).write_whole(out)
    else:
        with training_extra():
            from edapseg_core.training import export as exporter

        exporter.export(source, out, overrides or ())
    precisions = ", ".join(ModelFile(out).info.precisions)
    print(f"Wrote {out}: {out.stat().st_size / 1e6:.1f} MB, {precisions}.")
