"""From a camera's messages, live or recorded, to the frames that belong together."""

from collections import deque
from dataclasses import dataclass
from typing import Any

from edapseg_core.errors import InputError
from edapseg_core.geometry.camera import Camera
from edapseg_core.geometry.lens import Lens
from edapseg_core.settings import validate

SYNC_TOLERANCE = 0.02  # seconds between a rig's stamps
_MODELS = {
    "": "pinhole",
    "plumb_bob": "pinhole",
    "rational_polynomial": "pinhole",
    "equidistant": "fisheye",
}


def stamp_of(message: Any) -> int:
    """Nanoseconds."""
    return message.header.stamp.sec * 10**9 + message.header.stamp.nanosec


def camera_info_topic(image_topic: str) -> str:
    return image_topic.removesuffix("/compressed").rpartition("/")[0] + "/camera_info"


@dataclass(frozen=True)
class FrameSet:
    messages: list[Any]  # one image for each of the camera's topics
    camera: Camera


class FrameAssembler:
    """Pairs a rig's images by stamp, and completes the lenses from CameraInfo."""

    def __init__(self, camera: Camera, topic: str, tolerance: float = SYNC_TOLERANCE) -> None:
        """`topic` is for any camera but a rig, whose lenses name their own."""
        self.camera, self._tolerance = camera, tolerance * 1e9
        self.topics = (
            [lens.topic or "" for lens in camera.lenses] if camera.type == "rig" else [topic]
        )
        if not all(self.topics) or len(set(self.topics)) < len(self.topics):
            raise InputError("Give each lens of the rig its own 'topic' in the camera file.")
        self._waiting: list[deque[Any]] = [deque(maxlen=4) for _ in self.topics]
        self._from_file = camera.lenses

    @property
    def wants_info(self) -> list[int]:
        """The lenses that the camera file does not calibrate."""
        if self.camera.type not in ("pinhole", "rig"):
            return []
        return [index for index, lens in enumerate(self._from_file) if lens.fx is None]

    def add_info(self, index: int, info: Any) -> None:
        if not info.k[0]:
            return  # how ROS marks a camera that is not calibrated
        if info.distortion_model not in _MODELS:
            raise InputError(
                f"CameraInfo has the model '{info.distortion_model}'; use plumb_bob or equidistant."
            )
        model, distortion = _MODELS[info.distortion_model], list(info.d)
        fx, cx, fy, cy = (float(info.k[i]) for i in (0, 2, 4, 5))
        if "image_rect" in self.topics[index]:
            model = "pinhole"
            distortion = []
            fx, cx, fy, cy = (float(info.p[i]) for i in (0, 2, 5, 6))
        roi = info.roi
        known = self._from_file[index]
        values = known.model_dump() | {
            "model": model,
            "fov": known.fov if model == known.model else None,
            "size": (roi.width or info.width, roi.height or info.height),
            "fx": fx,
            "fy": fy,
            "cx": cx - roi.x_offset,
            "cy": cy - roi.y_offset,
            "distortion": distortion if any(distortion) else (),
        }
        lenses = list(self.camera.lenses)
        lenses[index] = validate(Lens, values, "CameraInfo")
        self.camera = self.camera.model_copy(update={"lenses": tuple(lenses)})

    def add_image(self, index: int, message: Any) -> FrameSet | None:
        """The set that `message` completes, if it does."""
        self._waiting[index].append(message)
        if not all(self._waiting):
            return None
        stamp = stamp_of(message)
        nearest = [
            min(waiting, key=lambda other: abs(stamp_of(other) - stamp))
            for waiting in self._waiting
        ]
        stamps = list(map(stamp_of, nearest))
        if max(stamps) - min(stamps) > self._tolerance:
            return None
        for waiting, used in zip(self._waiting, nearest, strict=True):
            while waiting.popleft() is not used:
                pass
        return FrameSet(nearest, self.camera)
