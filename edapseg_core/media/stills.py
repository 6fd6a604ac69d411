"""Segmenting image files."""

from collections.abc import Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor

from edapseg_core.errors import InputError
from edapseg_core.media.images import read_image, stored_size, write_image
from edapseg_core.media.overlay import overlay
from edapseg_core.media.pipeline import WORKERS, prefetch
from edapseg_core.media.sources import Job
from edapseg_core.runtime import Segmenter


def segment_images(segmenter: Segmenter, jobs: Iterable[Job]) -> Iterator[str]:
    """Yields a line for each file that cannot be used, and goes on with the rest."""

    def segment(job: Job) -> str | None:
        try:
            if not segmenter.backend.engines_built:
                # While the file decodes. Whatever this raises, the call below raises again.
                helpers.submit(segmenter.prepare, stored_size(job.source))
            result = segmenter(read_image(job.source))
        except (InputError, OSError) as error:
            return str(error) if str(job.source) in str(error) else f"{job.source}: {error}"
        semantic, unknown, picture = job.outputs
        # Beside the overlay, so that one huge panorama has two cores as well.
        masks = helpers.map(write_image, (semantic, unknown), (result.semantic, result.unknown))
        tinted = overlay(result)
        del result  # encoding reuses the frame's memory
        write_image(picture, tinted)
        list(masks)  # waits, and raises what they raised
        return None

    with ThreadPoolExecutor(WORKERS) as helpers:
        yield from filter(None, (outcome.result() for _, outcome in prefetch(segment, jobs)))
