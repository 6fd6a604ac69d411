"""ROS image messages to RGB. The messages are rclpy's or a bag's; only their fields are used."""

from typing import Any

import cv2
import numpy as np

from edapseg_core.errors import InputError
from edapseg_core.media.images import decode_image
from edapseg_core.runtime.segmenter import check_frame_size

# OpenCV names a Bayer pattern by its second row, ROS by its first.
_BAYER = {
    "rggb": cv2.COLOR_BayerBG2RGB,
    "bggr": cv2.COLOR_BayerRG2RGB,
    "gbrg": cv2.COLOR_BayerGR2RGB,
    "grbg": cv2.COLOR_BayerGB2RGB,
}
_PLAIN = {
    "rgb": (3, None),
    "bgr": (3, cv2.COLOR_BGR2RGB),
    "rgba": (4, cv2.COLOR_RGBA2RGB),
    "bgra": (4, cv2.COLOR_BGRA2RGB),
    "mono": (1, cv2.COLOR_GRAY2RGB),
    **{f"bayer_{pattern}": (1, code) for pattern, code in _BAYER.items()},
}
_SEMI_PLANAR = {"nv12": cv2.COLOR_YUV2RGB_NV12, "nv21": cv2.COLOR_YUV2RGB_NV21}

# Encoding: channels, bytes a channel, OpenCV's conversion.
ENCODINGS: dict[str, tuple[int, int, int | None]] = {
    **{
        f"{name}{8 * size}": (n, size, code)
        for name, (n, code) in _PLAIN.items()
        for size in (1, 2)
    },
    **dict.fromkeys(("uyvy", "yuv422"), (2, 1, cv2.COLOR_YUV2RGB_UYVY)),
    **dict.fromkeys(("yuyv", "yuy2", "yuv422_yuy2"), (2, 1, cv2.COLOR_YUV2RGB_YUY2)),
    **{name: (1, 1, code) for name, code in _SEMI_PLANAR.items()},
}


def to_rgb(message: Any, topic: str = "") -> np.ndarray:
    """H x W x 3 uint8 from an Image or CompressedImage. For rgb8 it is a view of the message."""
    if not hasattr(message, "format"):
        return _raw_to_rgb(message)
    if codec := video_codec(message):
        name = "H.264" if codec == "h264" else "H.265"
        raise InputError(
            f"{topic} carries {name} video, not JPEG or PNG. Use the "
            f"driver's decoded topic, usually {topic.removesuffix('/compressed')}."
        )
    return decode_image(memoryview(message.data), "The compressed frame")


def video_codec(message: Any) -> str | None:
    """FFmpeg's name for the video in a CompressedImage. Some drivers label H.264 as JPEG."""
    name = getattr(message, "format", None)
    if name is None:
        return None
    if "265" in name or "hevc" in name.lower():
        return "hevc"
    return (
        "h264"
        if "264" in name or bytes(message.data[:4]).startswith((b"\0\0\1", b"\0\0\0\1"))
        else None
    )


def _raw_to_rgb(message: Any) -> np.ndarray:
    encoding = message.encoding.lower()
    width = message.width
    height = message.height
    step = message.step
    if encoding not in ENCODINGS:
        raise InputError(
            f"Unknown encoding '{message.encoding}'; publish rgb8, bgr8, mono8, Bayer or YUV."
        )
    check_frame_size(width, height)
    channels, size, conversion = ENCODINGS[encoding]
    planar, row_bytes = encoding in _SEMI_PLANAR, width * channels * size
    if (width % 2 and (planar or channels == 2)) or (height % 2 and planar):
        raise InputError(f"{encoding} needs an even size, not {width}x{height}.")
    if planar and len(message.data) == step * height and 2 * step >= 3 * width:
        step = step * 2 // 3  # some drivers fold the chroma plane into the step
    rows = height * 3 // 2 if planar else height
    if step < row_bytes or len(message.data) != step * rows:
        raise InputError(
            f"A {width}x{height} {encoding} frame needs a step of at least {row_bytes} and "
            f"step x {rows} bytes, but has a step of {message.step} and {len(message.data)} bytes."
        )
    dtype = np.dtype(f"{'>' if message.is_bigendian else '<'}u{size}")
    pixels: np.ndarray = np.ndarray(
        (rows, width, channels), dtype, message.data, 0, (step, channels * size, size)
    )
    if size == 2:
        pixels = cv2.convertScaleAbs(pixels.astype(np.uint16), alpha=1 / 257)
    return pixels if conversion is None else cv2.cvtColor(pixels, conversion)
