"""Training images as the network would get them on a robot."""

from collections.abc import Iterator, Sequence

import numpy as np

from edapseg_core.data.batches import DataSettings
from edapseg_core.evaluation.dataset import Dataset
from edapseg_core.geometry.camera import Camera
from edapseg_core.geometry.view_choice import make_view
from edapseg_core.geometry.views import Band
from edapseg_core.media.pipeline import stride_for


def typical_views(
    data: DataSettings, class_names: Sequence[str], band: Band, from_source: int, from_target: int
) -> Iterator[np.ndarray]:
    """H x W x 3 uint8 each, spread evenly over the two datasets."""
    for settings, most in ((data.source, from_source), (data.target, from_target)):
        if settings is not None:
            dataset = Dataset(settings, class_names, "target")
            for index in range(0, len(dataset), stride_for(len(dataset), most)):
                rgb = dataset.load(index)[0]
                yield make_view(Camera(type="auto"), band, [rgb.shape[1::-1]]).network_input([rgb])
