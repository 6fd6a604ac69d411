"""A first pass over the recording: candidate frames, as the network would see them."""

import logging
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from functools import cache
from pathlib import Path

import numpy as np

from edapseg_core.errors import InputError
from edapseg_core.geometry.camera import Camera
from edapseg_core.geometry.view_choice import make_view, refuse_unstitched
from edapseg_core.geometry.views import Band, Size, View
from edapseg_core.media.images import write_image
from edapseg_core.media.pipeline import prefetch, progress
from edapseg_core.media.recordings import Shot
from edapseg_core.settings import Settings
from edapseg_core.storage import write_atomically

log = logging.getLogger(__name__)

LEAST_FRAMES = 8
_INDEX = "survey.json"


class Candidate(Settings):
    name: str
    file: str
    sizes: tuple[Size, ...]  # of the camera's own frames


class Survey(Settings):
    camera: Camera
    band: Band
    candidates: tuple[Candidate, ...]  # in the order of recording

    @classmethod
    def read(cls, folder: Path) -> "Survey":
        return cls.model_validate_json((folder / _INDEX).read_bytes())

    @property
    def usual_sizes(self) -> tuple[Size, ...]:
        return Counter(candidate.sizes for candidate in self.candidates).most_common(1)[0][0]

    def view(self, sizes: tuple[Size, ...]) -> View:
        return _view(self.camera, self.band, sizes)

    def plain_camera(self, sizes: tuple[Size, ...]) -> Camera:
        """For the stored pictures of such frames, which are level and stitched already."""
        return Camera(type="equirect" if self.view(sizes).wraps else "pinhole")


_view = cache(make_view)


def take_survey(shots: Iterable[Shot], band: Band, folder: Path) -> None:
    """Pictures are not enlarged: each model does that for itself."""
    band, candidates, camera = replace(band, zoom=1), [], None

    def store(numbered: tuple[int, Shot]) -> Candidate:
        number, shot = numbered
        frames = [decode() for decode in shot.frames]
        refuse_unstitched(shot.camera, frames[0])
        sizes = tuple(frame.shape[1::-1] for frame in frames)
        view = _view(shot.camera, band, sizes)
        view.draw(frames, picture := np.empty((*view.size[::-1], 3), np.uint8))
        write_image(folder / (file := f"{number:06}.jpg"), picture)
        return Candidate(name=shot.name.encode(errors="replace").decode(), file=file, sizes=sizes)

    reason = ""
    for (_, shot), storing in prefetch(store, enumerate(progress(shots, "Reading"))):
        try:
            candidates.append(storing.result())
            camera = shot.camera
        except InputError as error:
            if reason != str(error):
                log.warning("Leaving out %s: %s", shot.name, reason := str(error))
    if camera is None or len(candidates) < LEAST_FRAMES:
        raise InputError(
            f"The recording has {len(candidates)} usable frames, and adapting needs at least "
            f"{LEAST_FRAMES}; a few minutes of driving is better. {reason}".strip()
        )
    survey = Survey(camera=camera, band=band, candidates=tuple(candidates))
    write_atomically(folder / _INDEX, survey.model_dump_json().encode())
