"""Segmenting a video: a folder of PNG masks each for semantic and unknown, and an overlay video."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

import av
import numpy as np

from edapseg_core.errors import InputError
from edapseg_core.media.images import encode_image
from edapseg_core.media.overlay import overlay
from edapseg_core.media.pipeline import prefetch, progress
from edapseg_core.media.sources import Job
from edapseg_core.runtime import Segmenter
from edapseg_core.runtime.segmenter import check_frame_size
from edapseg_core.storage import atomic, refuse_existing


@contextmanager
def open_video(path: Path) -> Iterator[Any]:
    """The file's first video stream."""
    try:
        with av.open(str(path.resolve())) as container:
            if not container.streams.video:
                raise InputError(f"{path} holds no video.")
            stream = container.streams.video[0]
            check_frame_size(stream.codec_context.width, stream.codec_context.height)
            stream.codec_context.thread_type = "AUTO"
            yield stream
    except av.FFmpegError as error:
        if isinstance(error, OSError):
            raise
        raise InputError(f"{path} is damaged or is no video ({error.strerror}).") from None


def upright(frame: av.VideoFrame) -> np.ndarray:
    """H x W x 3 uint8 RGB, turned as a player would."""
    return np.rot90(frame.to_ndarray(format="rgb24"), frame.rotation // 90)


def segment_video(segmenter: Segmenter, job: Job) -> None:
    refuse_existing(*job.outputs[:2])
    with open_video(job.source) as stream, ExitStack() as stack:
        semantic, unknown, video = (stack.enter_context(atomic(path)) for path in job.outputs)
        semantic.mkdir()
        unknown.mkdir()

        def segment(numbered: tuple[int, av.VideoFrame]) -> av.VideoFrame:
            number, frame = numbered
            result = segmenter(upright(frame))
            for folder, mask in ((semantic, result.semantic), (unknown, result.unknown)):
                (folder / f"{number:06}.png").write_bytes(encode_image(mask, ".png"))
            return _for_encoder(overlay(result), frame)

        frames = progress(stream.container.decode(stream), job.source.name, stream.frames or None)
        _encode(
            (done.result() for _, done in prefetch(segment, enumerate(frames))), str(video), stream
        )


def _for_encoder(rgb: np.ndarray, original: av.VideoFrame) -> av.VideoFrame:
    even = rgb[: len(rgb) // 2 * 2, : rgb.shape[1] // 2 * 2]  # as H.264 demands
    frame = av.VideoFrame.from_ndarray(even, "rgb24").reformat(format="yuv420p")
    if original.pts is not None and original.time_base:
        frame.pts, frame.time_base = original.pts, original.time_base
    return frame


def _encode(frames: Iterator[av.VideoFrame], path: str, source: Any) -> None:
    """With the source's own timestamps, so that both play in step."""
    if (first := next(frames, None)) is None:
        raise InputError(f"{source.container.name} holds no frames.")
    with av.open(path, "w") as container:
        stream: Any = container.add_stream(
            "libx264", source.guessed_rate or 30, {"preset": "ultrafast"}
        )
        stream.codec_context.width, stream.codec_context.height = first.width, first.height
        if first.time_base:
            stream.codec_context.time_base = first.time_base
        container.mux(stream.encode(first))
        for frame in frames:
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
