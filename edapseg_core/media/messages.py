"""The output topics and their messages, the same from the node and in a written bag."""

from collections.abc import Callable, Collection, Iterator
from typing import Any

import numpy as np

from edapseg_core.labels import legend
from edapseg_core.media.images import encode_image
from edapseg_core.media.overlay import overlay
from edapseg_core.runtime import Result
from edapseg_core.runtime.model_file import ModelInfo
from edapseg_core.runtime.navigation import Navigator

IMAGE, COMPRESSED = "sensor_msgs/msg/Image", "sensor_msgs/msg/CompressedImage"
GROUND_FRAME = "pano_ground"
MASKS = ("semantic", "unknown", "unknown_score", "confidence")

LATCHED_TOPICS = {"labels": "std_msgs/msg/String", "label_info": "vision_msgs/msg/LabelInfo"}
IMAGE_TOPICS = {
    **dict.fromkeys((*MASKS, "panorama", "overlay"), IMAGE),
    "overlay/compressed": COMPRESSED,
}
NAVIGATION_TOPICS = {
    "scan": "sensor_msgs/msg/LaserScan",
    "costmap/mask": IMAGE,
    "costmap/confidence": IMAGE,
    "costmap/points": "sensor_msgs/msg/PointCloud2",
}

_FLOAT32 = 7  # PointField's code

# From a type's name and its fields to a message. Array fields come as flat NumPy arrays.
Factory = Callable[..., Any]


class Messages:
    """Builds only the messages whose topics are `wanted`. Stamps are nanoseconds."""

    def __init__(self, make: Factory, ground_frame: str = GROUND_FRAME) -> None:
        self._make, self._ground_frame = make, ground_frame

    def latched(
        self, wanted: Collection[str], info: ModelInfo, stamp: int
    ) -> Iterator[tuple[str, Any]]:
        yield "labels", self._make(LATCHED_TOPICS["labels"], data=legend(info.classes, info.ground))
        if "label_info" in wanted:
            entries = [
                self._make("vision_msgs/msg/VisionClass", class_id=index, class_name=name)
                for index, name in enumerate(info.classes)
            ]
            header = self.header(stamp, self._ground_frame)
            yield (
                "label_info",
                self._make(
                    LATCHED_TOPICS["label_info"], header=header, class_map=entries, threshold=0.0
                ),
            )

    def images(
        self, wanted: Collection[str], result: Result, stamp: int, frame_id: str
    ) -> Iterator[tuple[str, Any]]:
        header = self.header(stamp, frame_id)
        for topic in (*MASKS, "panorama"):
            if topic in wanted:
                yield topic, self.image(header, getattr(result, topic))
        if "overlay" in wanted or "overlay/compressed" in wanted:
            picture = overlay(result)
            if "overlay" in wanted:
                yield "overlay", self.image(header, picture)
            if "overlay/compressed" in wanted:
                jpeg = np.frombuffer(encode_image(picture, ".jpg"), np.uint8)
                message = self._make(
                    COMPRESSED, header=header, format="rgb8; jpeg compressed bgr8", data=jpeg
                )
                yield "overlay/compressed", message

    def navigation(
        self, wanted: Collection[str], result: Result, navigator: Navigator, stamp: int
    ) -> Iterator[tuple[str, Any]]:
        header = self.header(stamp, self._ground_frame)
        if "scan" in wanted:
            scan = navigator.scan(result)
            yield (
                "scan",
                self._make(
                    NAVIGATION_TOPICS["scan"],
                    header=header,
                    angle_min=scan.angle_min,
                    angle_max=scan.angle_min + scan.angle_increment * (len(scan.ranges) - 1),
                    angle_increment=scan.angle_increment,
                    time_increment=0.0,
                    scan_time=0.0,
                    range_min=0.0,  # Nav2 drops anything nearer than this
                    range_max=scan.range_max,
                    ranges=scan.ranges,
                    intensities=np.zeros(0, np.float32),
                ),
            )
        if any(topic.startswith("costmap/") for topic in wanted):
            costmap = navigator.costmap(result)
            for topic, cells in (
                ("costmap/mask", costmap.classes),
                ("costmap/confidence", costmap.confidence),
            ):
                if topic in wanted:
                    yield topic, self.image(header, cells)
            if "costmap/points" in wanted:
                yield "costmap/points", self._cloud(header, costmap.points)

    def header(self, stamp: int, frame_id: str) -> Any:
        seconds, nanoseconds = divmod(max(stamp, 0), 10**9)
        time = self._make("builtin_interfaces/msg/Time", sec=seconds, nanosec=nanoseconds)
        return self._make("std_msgs/msg/Header", stamp=time, frame_id=frame_id)

    def image(self, header: Any, pixels: np.ndarray) -> Any:
        """`pixels` is H x W or H x W x 3 uint8."""
        return self._make(
            IMAGE,
            header=header,
            height=pixels.shape[0],
            width=pixels.shape[1],
            encoding="rgb8" if pixels.ndim == 3 else "mono8",
            is_bigendian=0,
            step=pixels[0].size,
            data=pixels.ravel(),
        )

    def _cloud(self, header: Any, points: np.ndarray) -> Any:
        fields = [
            self._make(
                "sensor_msgs/msg/PointField",
                name=axis,
                offset=4 * index,
                datatype=_FLOAT32,
                count=1,
            )
            for index, axis in enumerate("xyz")
        ]
        return self._make(
            NAVIGATION_TOPICS["costmap/points"],
            header=header,
            height=points.shape[0],
            width=points.shape[1],
            fields=fields,
            is_bigendian=False,
            point_step=points[0, 0].nbytes,
            row_step=points[0].nbytes,
            data=points.ravel().view(np.uint8),
            is_dense=False,
        )
