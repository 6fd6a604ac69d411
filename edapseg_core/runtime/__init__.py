"""The robot side: model file, backends, `Segmenter` and unknown obstacles."""

from edapseg_core.runtime.result import Result
from edapseg_core.runtime.segmenter import Segmenter

__all__ = ["Result", "Segmenter"]
