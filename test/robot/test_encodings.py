import io
import json
import struct
import subprocess
import zlib
from pathlib import Path
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
from PIL import Image

from edapseg_core import InputError
from edapseg_core.media.encodings import ENCODINGS, to_rgb
from edapseg_core.media.messages import Messages

HEIGHT, WIDTH = 32, 48
ROWS, COLUMNS = np.mgrid[:HEIGHT, :WIDTH]
RGB = np.uint8(np.dstack([200 - COLUMNS, 60 + 2 * ROWS, 20 + COLUMNS + ROWS]))


def planes(encoding):
    """RGB in `encoding`, written from each format's definition."""
    name = encoding.removesuffix("8").removesuffix("16")
    red, green, blue = np.moveaxis(RGB.astype(float), -1, 0)
    channel = {"r": red, "g": green, "b": blue, "a": 0 * red + 255}
    luma = 0.299 * red + 0.587 * green + 0.114 * blue
    y, u, v = 16 + luma * 219 / 255, 128 + (blue - luma) * 0.4957, 128 + (red - luma) * 0.6266
    chroma = np.where(COLUMNS % 2, v, u)
    if name.startswith("bayer"):
        pixels = np.choose(ROWS % 2 * 2 + COLUMNS % 2, [channel[letter] for letter in name[-4:]])
    elif name in ("nv12", "nv21"):
        pixels = np.vstack([y, (chroma if name == "nv12" else np.where(COLUMNS % 2, u, v))[::2]])
    elif "y" in name:
        pixels = np.dstack([chroma, y] if name in ("uyvy", "yuv422") else [y, chroma])
    else:
        pixels = luma if name == "mono" else np.dstack([channel[letter] for letter in name])
    return (
        np.rint(pixels * 257).astype(np.uint16)
        if encoding.endswith("16")
        else np.rint(pixels).astype(np.uint8)
    )


def message(encoding, padding=0, big_endian=False, **changes):
    pixels = planes(encoding)
    rows = (pixels.byteswap() if big_endian else pixels).reshape(len(pixels), -1).view(np.uint8)
    data = np.pad(rows, ((0, 0), (0, padding)), constant_values=99)
    fields = {"width": WIDTH, "height": HEIGHT, "step": data.shape[1], "data": data.tobytes()}
    return SimpleNamespace(
        **{**fields, "is_bigendian": int(big_endian), **changes}, encoding=encoding
    )


@pytest.mark.parametrize(("padding", "big_endian"), [(0, False), (7, False), (16, True)])
@pytest.mark.parametrize("encoding", ENCODINGS)
def test_every_encoding_gives_the_picture(encoding, padding, big_endian):
    expected = planes("mono8")[..., None] if encoding.startswith("mono") else RGB
    rgb = to_rgb(message(encoding, padding, big_endian))
    assert (rgb.shape, rgb.dtype) == (RGB.shape, np.uint8)
    assert abs(rgb.astype(int) - expected).max() <= 4


def test_nv12_with_the_chroma_folded_into_the_step():
    assert np.array_equal(to_rgb(message("nv12", step=WIDTH * 3 // 2)), to_rgb(message("nv12")))


@pytest.fixture(scope="module")
def cv_bridge():
    """Asks the real cv_bridge, in the system's Python: `apt install python3-cv-bridge`."""
    command = ["/usr/bin/python3", "-I", str(Path(__file__).with_name("cv_bridge_oracle.py"))]

    def ask(messages):
        question = json.dumps([{**vars(m), "data": list(m.data)} for m in messages])
        return json.loads(subprocess.check_output(command, input=question, text=True))

    if (
        not Path(command[0]).exists()
        or subprocess.run([*command[:2], "-c", "import cv_bridge"], capture_output=True).returncode
    ):
        pytest.skip("needs python3-cv-bridge in the system's Python")
    return ask


def test_conversions_equal_cv_bridges(cv_bridge):
    # Debian's cv_bridge knows neither YUY2 nor NV12, and does not bring 16-bit Bayer to 8 bits.
    names = [
        n for n in ENCODINGS if n.endswith("8") or n in ("mono16", "rgb16", "bgra16", "yuv422")
    ]
    cases = [(name, big_endian) for name in names for big_endian in (False, True)]
    answers = cv_bridge([message(name, 0, big_endian) for name, big_endian in cases])
    for (name, big_endian), answer in zip(cases, answers, strict=True):
        sent = message(
            name, 24, big_endian
        )  # its Python side ignores the step, so only we get padding
        assert abs(to_rgb(sent).astype(int) - answer["rgb"]).max() <= 1, sent.encoding
        assert np.array_equal(
            to_rgb(SimpleNamespace(**answer["message"], data=bytes(answer["data"]))), answer["rgb"]
        )


def test_cv_bridge_reads_our_messages(cv_bridge):
    ours = Messages(lambda name, /, header=None, **fields: SimpleNamespace(**fields))
    sent = [ours.image(None, pixels) for pixels in (RGB, RGB[:, :-1, 0])]
    colour, mask = cv_bridge(
        [SimpleNamespace(**{**vars(m), "data": m.data.tobytes()}) for m in sent]
    )
    assert np.array_equal(colour["rgb"], RGB)
    assert np.array_equal(np.array(mask["rgb"])[..., 0], RGB[:, :-1, 0])


@pytest.mark.parametrize("kind", ["jpeg", "png"])
def test_compressed_frames(kind):
    Image.fromarray(RGB).save(buffer := io.BytesIO(), kind)
    rgb = to_rgb(SimpleNamespace(format=f"bgr8; {kind} compressed bgr8", data=buffer.getvalue()))
    assert cv2.absdiff(rgb, RGB).mean() < 2


@pytest.mark.parametrize("label", ["h264", "jpeg"])
def test_live_h264_names_itself_and_the_raw_topic(label):
    with pytest.raises(InputError, match=r"H\.264.*usually /dual_fisheye/image\."):
        to_rgb(SimpleNamespace(format=label, data=b"\0\0\0\1gM"), "/dual_fisheye/image/compressed")


def huge_png(width, height):
    chunks = [b"IHDR" + struct.pack(">IIBBBBB", width, height, 8, 2, 0, 0, 0), b"IDAT"]
    return b"\x89PNG\r\n\x1a\n" + b"".join(
        struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
        for chunk in chunks
    )


@pytest.mark.parametrize(
    ("bad", "reason"),
    [
        (message("rgb8", data=b"short"), "5 bytes"),
        (message("rgb8", width=0, height=0), "0x0"),
        (message("rgb8", step=WIDTH), "step of at least 144"),
        (message("rgb8", step=150), "step of 150"),
        (message("rgb8", width=50_000, height=25_000), "outside the limits"),
        (message("uyvy", width=47), "even size"),
        (SimpleNamespace(**{**vars(message("rgb8")), "encoding": "32FC1"}), "Unknown encoding"),
        (SimpleNamespace(format="jpeg", data=b""), "not a JPEG"),
        (SimpleNamespace(format="png", data=huge_png(64, 64)), "damaged"),
        (SimpleNamespace(format="png", data=huge_png(17_000, 64)), "outside the limits"),
        (SimpleNamespace(format="png", data=huge_png(60_000, 30_000)), "limit"),
    ],
)
def test_a_malformed_message_is_explained(bad, reason):
    with pytest.raises(InputError, match=reason):
        to_rgb(bad)
