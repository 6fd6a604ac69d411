from pathlib import Path
from typing import Annotated

import typer

from edapseg_core.cli.options import training_extra


def discover(
    folder: Annotated[str, typer.Argument(help="Unlabelled images: a folder, or LAYOUT:PATH.")],
    out: Annotated[Path, typer.Option(help="For domains.csv and the contact sheets.")] = Path(
        "domains"
    ),
    domains: Annotated[
        int | None, typer.Option("--domains", "-k", min=1, help="By default, chosen by silhouette.")
    ] = None,
    vgg_weights: Annotated[
        Path | None, typer.Option(help="A folder, in place of Hugging Face.")
    ] = None,
) -> None:
    """Cluster images by their style: weather, light and camera."""
    with training_extra():
        from edapseg_core.methods.dha import discover as dha
    from edapseg_core.evaluation.dataset import Dataset, DatasetSettings
    from edapseg_core.settings import validate

    images = Dataset(validate(DatasetSettings, folder, folder), (), "target")
    # The sheets of an earlier run may lie among the images.
    images.samples = [
        s
        for s in images.samples
        if not (s.image.match("domain_*.jpg") and s.image.parent.resolve() == out.resolve())
    ]
    assignment = dha.discover(
        images, dha.DiscoverSettings(domains=domains, vgg_weights=vgg_weights), out
    ).tolist()
    for domain in sorted(set(assignment)):
        print(
            f"Domain {domain}: {assignment.count(domain)} images, "
            f"shown in {out / f'domain_{domain}.jpg'}"
        )
