from pathlib import Path
from typing import Annotated

import typer

from edapseg_core.cli.options import training_extra


def train(
    recipe: Annotated[
        str, typer.Argument(help="A shipped recipe, such as fast or c2d, or a file.")
    ],
    out: Annotated[Path, typer.Option(help="The run's folder.")],
    overrides: Annotated[list[str] | None, typer.Argument(help="Settings as key=value.")] = None,
) -> None:
    """Train a recipe. Run the same command again to resume."""
    with training_extra():
        from edapseg_core.training import stages
        from edapseg_core.training.recipe import load_recipe

    stages.train(load_recipe(recipe, overrides or ()), out)
