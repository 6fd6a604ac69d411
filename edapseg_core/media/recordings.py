"""Frames spread evenly over bags, videos and folders of images, decoding few of the others."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import av
import numpy as np

from edapseg_core.errors import InputError
from edapseg_core.geometry.camera import Camera
from edapseg_core.media.bag_reader import count_frames, open_bag, read_frames
from edapseg_core.media.images import read_image
from edapseg_core.media.pipeline import stride_for
from edapseg_core.media.sources import Source
from edapseg_core.media.video import open_video, upright

_SEEK_BEYOND = 60  # frames between two that are wanted; then key frames alone are decoded


class Shot(NamedTuple):
    name: str
    camera: Camera  # with what a bag's CameraInfo added
    frames: list[Callable[[], np.ndarray]]  # each decodes H x W x 3 uint8 RGB, in any thread


def sample_frames(
    sources: Sequence[Source], camera: Camera, topic: str | None, most: int
) -> Iterator[Shot]:
    """About `most` shots in the order of recording, shared evenly by the videos and bags."""
    if camera.type == "rig" and any(source.kind != "bag" for source in sources):
        raise InputError("A rig's frames are paired by their stamps, so it needs a bag.")
    images = [source for source in sources if source.kind == "image"]
    films = [source for source in sources if source.kind != "image"]
    share = max(1, most // (len(films) + bool(images)))
    for source in images[:: stride_for(len(images), share)]:
        yield Shot(str(source.name), camera, [partial(read_image, source.path)])
    for source in films:
        if source.kind == "video":
            yield from _from_video(source, camera, share)
        else:
            yield from _from_bag(source, camera, topic, share)


def _from_video(source: Source, camera: Camera, most: int) -> Iterator[Shot]:
    with open_video(source.path) as stream:  # not every container states its length
        packets = [packet.is_keyframe for packet in stream.container.demux(stream) if packet.size]
    with open_video(source.path) as stream:
        count = len(packets)
        if count > _SEEK_BEYOND * most and sum(packets) >= most / 2:
            stream.codec_context.skip_frame, count = "NONKEY", sum(packets)
        frame: av.VideoFrame
        for number, frame in enumerate(stream.container.decode(stream)):
            if number % stride_for(count, most) == 0:
                when = f"frame {number}" if frame.time is None else f"{frame.time:.1f} s"
                yield Shot(f"{source.name}, {when}", camera, [partial(upright, frame)])


def _from_bag(source: Source, camera: Camera, topic: str | None, most: int) -> Iterator[Shot]:
    with open_bag(source.path) as reader:
        stride = stride_for(count_frames(reader, camera, topic), most)
        for number, frame_set in enumerate(read_frames(reader, camera, topic)):
            if number % stride == 0:
                seconds = (frame_set.messages[0].recorded - reader.start_time) / 1e9
                frames: list[Callable[[], np.ndarray]] = [m.rgb for m in frame_set.messages]
                yield Shot(f"{source.name}, {seconds:.1f} s", frame_set.camera, frames)
