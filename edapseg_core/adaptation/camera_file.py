"""The user's camera file again, with the body that was found."""

import io
from pathlib import Path

import numpy as np
from ruamel.yaml import YAML

from edapseg_core.adaptation.survey import Survey
from edapseg_core.geometry.camera import FORMAT_VERSION
from edapseg_core.media.images import write_image
from edapseg_core.storage import refuse_existing, write_atomically


def write_camera_file(survey: Survey, body: np.ndarray, path: Path) -> list[Path]:
    """`body` is bool, over the view's cells. Returns `path` and its masks, or nothing if there is
    no body. Files from before an interruption stay, as the user may have touched them up."""
    if not body.any():
        return []
    camera, sizes = survey.camera, survey.usual_sizes
    stem, rig = path.stem.removesuffix("camera") + "body", camera.type == "rig"
    masks = [path.with_name(f"{stem}{f'_{n}' * rig}.png") for n in range(len(sizes))]
    values = {"version": FORMAT_VERSION, **camera.model_dump(mode="json", exclude_defaults=True)}
    for owner, mask in zip(values["lenses"] if rig else [values], masks, strict=True):
        owner["body_mask"] = mask.name
    if not path.is_file():
        refuse_existing(*masks)
        pictures = survey.view(sizes).onto_frames(body * np.uint8(255), sizes)
        yaml = YAML(typ="safe", pure=True)
        yaml.default_flow_style = False
        yaml.dump(values, text := io.BytesIO())
        for mask, picture in zip(masks, pictures, strict=True):
            write_image(mask, picture)
        write_atomically(path, text.getvalue())
    return [path, *masks]
