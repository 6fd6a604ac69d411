"""A camera's frames from a ROS 2 bag, with no ROS installed."""

import errno
import os
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import apsw
import av
import numpy as np
from rosbags.rosbag2 import Reader, ReaderError
from rosbags.typesys import Stores, get_typestore

from edapseg_core.errors import InputError, suggest
from edapseg_core.geometry.camera import Camera
from edapseg_core.media.encodings import to_rgb, video_codec
from edapseg_core.media.frame_sets import FrameAssembler, FrameSet, camera_info_topic
from edapseg_core.media.messages import COMPRESSED, IMAGE
from edapseg_core.media.pipeline import progress
from edapseg_core.runtime.segmenter import check_frame_size

TYPES = get_typestore(Stores.ROS2_HUMBLE)


@dataclass(frozen=True)
class RecordedFrame:
    header: Any
    recorded: int  # nanoseconds, by the recorder's clock
    rgb: partial[np.ndarray]  # decodes it, in any thread


@contextmanager
def open_bag(path: Path) -> Iterator[Reader]:
    """An error in the block names the bag."""
    try:
        with Reader(path) as reader:
            yield reader
    except apsw.FullError as error:
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC)) from error
    except (ReaderError, apsw.Error) as error:
        raise InputError(
            f"{path} cannot be read ({error}). If its recording was cut off, repair it with "
            "`ros2 bag reindex` or `mcap recover`."
        ) from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def count_frames(reader: Reader, camera: Camera, topic: str | None) -> int:
    first = _choose_topics(reader, camera, topic)[1][0]
    return sum(c.msgcount for c in reader.connections if c.topic == first)


def _choose_topics(
    reader: Reader, camera: Camera, topic: str | None
) -> tuple[FrameAssembler, list[str]]:
    images = sorted(
        {c.topic for c in reader.connections if c.msgtype in (IMAGE, COMPRESSED) and c.msgcount}
    )
    if not images:
        raise InputError("It has no Image or CompressedImage topic.")
    if camera.type != "rig" and topic is None and len(images) > 1:
        raise InputError(
            f"It has several image topics; pick one with --topic: {', '.join(images)}."
        )
    assembler = FrameAssembler(camera, topic or images[0])
    topics = ["/" + name.lstrip("/") for name in assembler.topics]
    for name in topics:
        if name not in images:
            raise InputError(f"It has no image topic {name}. {suggest(name, images)}")
    return assembler, topics


def read_frames(reader: Reader, camera: Camera, topic: str | None) -> Iterator[FrameSet]:
    """Sets of `RecordedFrame`, in order."""
    assembler, topics = _choose_topics(reader, camera, topic)
    for index in assembler.wants_info:
        infos = [c for c in reader.connections if c.topic == camera_info_topic(topics[index])]
        if infos and (first := next(reader.messages(infos), None)):
            assembler.add_info(index, TYPES.deserialize_cdr(first[2], first[0].msgtype))

    connections = [c for c in reader.connections if c.topic in topics]
    messages = progress(
        reader.messages(connections), topics[0], sum(c.msgcount for c in connections)
    )
    for index, frame in _decode(messages, topics):
        if frame_set := assembler.add_image(index, frame):
            yield frame_set


def _decode(
    messages: Iterable[tuple[Any, int, bytes]], topics: list[str]
) -> Iterator[tuple[int, RecordedFrame]]:
    streams: dict[int, _VideoStream] = {}
    for connection, recorded, raw in messages:
        index = topics.index(connection.topic)
        message: Any = TYPES.deserialize_cdr(raw, connection.msgtype)
        if codec := video_codec(message):
            stream = streams[index] = streams.get(index) or _VideoStream(codec)
            yield from ((index, frame) for frame in stream.feed(message, recorded))
        else:
            yield index, RecordedFrame(message.header, recorded, partial(to_rgb, message))
    for index, stream in streams.items():
        yield from ((index, frame) for frame in stream.decode(None))


class _VideoStream:
    """A decoder holds frames back, so each is matched to its message by a number."""

    def __init__(self, codec: str) -> None:
        self._decoder: Any = av.CodecContext.create(codec, "r")
        self._fed: dict[int, tuple[Any, int]] = {}
        self._count = 0

    def feed(self, message: Any, recorded: int) -> Iterator[RecordedFrame]:
        packet = av.Packet(bytes(message.data))
        packet.pts, self._fed[self._count] = self._count, (message.header, recorded)
        self._fed.pop(self._count - 64, None)  # it gave no frame
        self._count += 1
        return self.decode(packet)

    def decode(self, packet: av.Packet | None) -> Iterator[RecordedFrame]:
        try:
            frames = self._decoder.decode(packet)
        except av.InvalidDataError:
            return  # a recording starts between key frames
        for frame in frames:
            check_frame_size(frame.width, frame.height)
            if frame.pts in self._fed:
                yield RecordedFrame(
                    *self._fed[frame.pts], partial(frame.to_ndarray, format="rgb24")
                )
