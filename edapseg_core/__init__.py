"""360° semantic segmentation that also marks obstacles it has never seen."""

from typing import TYPE_CHECKING, Any

from edapseg_core.errors import BackendError, EdapsegError, InputError

if TYPE_CHECKING:
    from edapseg_core.runtime import Result, Segmenter

__all__ = ["BackendError", "EdapsegError", "InputError", "Result", "Segmenter"]


def __getattr__(name: str) -> Any:
    # Deferred, so that `edapseg --help` does not wait for NumPy and OpenCV.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from edapseg_core import runtime

    return getattr(runtime, name)
