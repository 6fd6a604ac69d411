"""Segmenting a ROS 2 bag into a bag with the node's topics."""

import logging
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple

from rosbags.interfaces import (
    Qos,
    QosDurability,
    QosHistory,
    QosLiveliness,
    QosReliability,
    QosTime,
)
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin, Writer
from rosbags.typesys import get_types_from_msg

from edapseg_core.errors import InputError
from edapseg_core.geometry.views import Frames
from edapseg_core.media.bag_reader import TYPES, open_bag, read_frames
from edapseg_core.media.frame_sets import FrameSet, stamp_of
from edapseg_core.media.messages import IMAGE_TOPICS, LATCHED_TOPICS, NAVIGATION_TOPICS, Messages
from edapseg_core.media.pipeline import prefetch
from edapseg_core.media.sources import Job
from edapseg_core.runtime import Result, Segmenter
from edapseg_core.runtime.health import FrameCheck
from edapseg_core.runtime.navigation import Navigator
from edapseg_core.storage import atomic, refuse_existing

log = logging.getLogger(__name__)

_NAMESPACE = "/pano"
_VISION_MSGS = {
    "VisionClass": "uint16 class_id\nstring class_name",
    "LabelInfo": "std_msgs/Header header\nvision_msgs/VisionClass[] class_map\nfloat32 threshold",
}
for _name, _definition in _VISION_MSGS.items():
    TYPES.register(get_types_from_msg(_definition, f"vision_msgs/msg/{_name}"))
_MESSAGES = Messages(lambda name, /, **fields: TYPES.types[name](**fields))

_Record = tuple[str, str, memoryview]  # topic, type and content


class _Segmented(NamedTuple):
    frames: Frames
    result: Result
    images: list[_Record]


def segment_bag(
    segmenter: Segmenter, navigator: Navigator, job: Job, topic: str | None
) -> Iterator[str]:
    """Yields a line for each frame that cannot be used, and goes on with the rest."""
    refuse_existing(*job.outputs)
    camera, sqlite = segmenter.camera, job.source.suffix == ".db3" or any(job.source.glob("*.db3"))
    try:
        with (
            open_bag(job.source) as reader,
            atomic(job.outputs[0]) as scratch,
            _writer(scratch, sqlite) as writer,
        ):
            recorder = _Recorder(writer, navigator)

            def segment(frame_set: FrameSet) -> _Segmented:
                first, frames = frame_set.messages[0], [m.rgb() for m in frame_set.messages]
                segmenter.camera = frame_set.camera
                result = segmenter(frames)
                # The raw overlay, and a panorama that is the input, would only fill the disk.
                left_out = {"overlay"} if result.view.camera.stitched else {"overlay", "panorama"}
                images = _MESSAGES.images(
                    IMAGE_TOPICS.keys() - left_out, result, stamp_of(first), first.header.frame_id
                )
                return _Segmented(frames, result, _serialised(images))

            reason = "Video needs a key frame, and a rig's stamps must agree."
            for frame_set, outcome in prefetch(segment, read_frames(reader, camera, topic)):
                try:
                    recorder.add(frame_set.messages[0], outcome.result())
                except InputError as error:
                    reason = str(error)
                    yield f"{job.source}, at {stamp_of(frame_set.messages[0]) / 1e9:.3f} s: {error}"
            if not recorder.connections:
                raise InputError(f"No frame could be used. {reason}")
    finally:
        segmenter.camera = camera


def _writer(path: Path, sqlite: bool) -> Writer:
    storage = StoragePlugin.SQLITE3 if sqlite else StoragePlugin.MCAP
    writer = Writer(path, version=8, storage_plugin=storage)  # 8 is what Humble plays
    if not sqlite:  # inside MCAP's own chunks, which every reader unpacks
        writer.set_compression(CompressionMode.STORAGE, CompressionFormat.ZSTD)
    return writer


class _Recorder:
    def __init__(self, writer: Writer, navigator: Navigator) -> None:
        self.connections: dict[str, Any] = {}
        self._writer, self._navigator, self._check = writer, navigator, FrameCheck()
        self._withheld: set[str] = set()

    def add(self, frame: Any, segmented: _Segmented) -> None:
        """In the order of recording, which is how a frozen camera shows."""
        stamp, (frames, result, records) = stamp_of(frame), segmented
        if not self.connections:
            records = _serialised(_MESSAGES.latched(LATCHED_TOPICS, result.info, stamp)) + records
        if self._navigator.drivable:
            if not (fault := self._check.fault(frames, result)):
                records += _serialised(
                    _MESSAGES.navigation(NAVIGATION_TOPICS, result, self._navigator, stamp)
                )
            elif fault not in self._withheld:
                self._withheld.add(fault)
                log.warning(
                    "As in the node, %s frames get no scan; the first is at %.3f s.",
                    fault,
                    stamp / 1e9,
                )
        for topic, kind, content in records:
            if topic not in self.connections:
                self.connections[topic] = self._writer.add_connection(
                    f"{_NAMESPACE}/{topic}",
                    kind,
                    typestore=TYPES,
                    offered_qos_profiles=[_qos(topic)],
                )
            self._writer.write(self.connections[topic], frame.recorded, content)


def _serialised(messages: Iterable[tuple[str, Any]]) -> list[_Record]:
    return [
        (topic, message.__msgtype__, TYPES.serialize_cdr(message, message.__msgtype__))
        for topic, message in messages
    ]


def _qos(topic: str) -> Qos:
    durability = (
        QosDurability.TRANSIENT_LOCAL if topic in LATCHED_TOPICS else QosDurability.VOLATILE
    )
    default = QosTime(0, 0)
    return Qos(
        QosHistory.KEEP_LAST, 1, QosReliability.RELIABLE, durability, default, default,
        QosLiveliness.AUTOMATIC, default, avoid_ros_namespace_conventions=False,
    )  # fmt: skip
