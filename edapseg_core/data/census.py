"""Reading every file once before training: it finds the bad ones and counts each class."""

import hashlib
import io

import numpy as np

from edapseg_core.errors import InputError
from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.media.pipeline import prefetch, progress
from edapseg_core.storage import cache_folder, write_cache

_FAULTS_SHOWN = 10


def take_census(dataset: Dataset) -> np.ndarray:
    """N x K int64: the pixels of each class in each image. Cached until a file changes."""
    path = cache_folder("census") / f"{_fingerprint(dataset)}.npy"
    if path.is_file():
        return np.load(path)

    def count(index: int) -> np.ndarray:
        ids = dataset.load(index)[1]
        return np.bincount(ids.ravel(), minlength=256)[: len(dataset.class_names)]

    counts, faults = [], []
    for _, counting in prefetch(
        count, progress(range(len(dataset)), f"Checking the {dataset.role}")
    ):
        try:
            counts.append(counting.result())
        except (InputError, OSError) as error:
            faults.append(str(error))
    if faults:
        heading = f"{len(faults)} of {dataset} cannot be used:"
        raise InputError("\n  ".join([heading, *faults[:_FAULTS_SHOWN]]))
    if not np.any(counts):
        raise InputError(
            f"No pixel in {dataset} has one of the classes {', '.join(dataset.class_names)}."
        )
    buffer = io.BytesIO()
    np.save(buffer, counts)
    write_cache(path, buffer.getvalue())
    return np.array(counts)


def _fingerprint(dataset: Dataset) -> str:
    files = [path for sample in dataset.samples for path in (sample.image, sample.label)]
    files = [path.resolve() for path in (*files, dataset.root / "classes.txt") if path.is_file()]
    state = [(str(path), (stat := path.stat()).st_size, stat.st_mtime_ns) for path in files]
    key = (dataset.settings.layout, dataset.role, dataset.class_names, state)
    return hashlib.sha256(repr(key).encode()).hexdigest()
