"""The command line from a cold start, and `Segmenter` on frames from small to huge.

python benchmarks/files.py
"""

import os
import subprocess
import sys
import time
import timeit
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np
from rosbags.rosbag2 import StoragePlugin, Writer

from edapseg_core import Segmenter
from edapseg_core.media.bag_reader import TYPES
from edapseg_core.media.images import encode_image, write_image
from edapseg_core.media.messages import COMPRESSED, Messages
from edapseg_ros.demo_camera import street_drive


def command(name: str, *arguments: object, frames: int = 0) -> None:
    start = time.perf_counter()
    process = subprocess.Popen(
        [sys.executable, "-m", "edapseg_core.cli", *map(str, arguments)],
        stdout=subprocess.DEVNULL,
        stderr=subprocess.DEVNULL,
    )
    peak = 0
    while process.poll() is None:
        status = Path(f"/proc/{process.pid}/status").read_text()
        peak = max(
            [peak, *(int(line.split()[1]) for line in status.splitlines() if "VmHWM" in line)]
        )
        time.sleep(0.01)
    seconds = time.perf_counter() - start
    assert process.returncode == os.EX_OK, name
    print(
        f"| {name} | {seconds:.2f} s "
        f"| {f'{frames / seconds:.0f}' if frames else ''} | {peak / 1e3:.0f} MB |",
        flush=True,
    )


def make_inputs(folder: Path, frames: list[np.ndarray], count: int) -> None:
    build = Messages(lambda name, /, **fields: TYPES.types[name](**fields))
    jpegs = [encode_image(frame, ".jpg") for frame in frames]
    (folder / "folder").mkdir(parents=True)
    with (
        av.open(str(folder / "video.mp4"), "w") as video,
        Writer(folder / "bag", version=8, storage_plugin=StoragePlugin.MCAP) as bag,
    ):
        stream = video.add_stream("libx264", 30, {"preset": "ultrafast"}, width=1920, height=960)
        topic = bag.add_connection("/image/compressed", COMPRESSED, typestore=TYPES)
        for number in range(count):
            jpeg, stamp = jpegs[number % len(frames)], 10**9 + number * 33_000_000
            (folder / f"folder/{number}.jpg").write_bytes(jpeg)
            video.mux(
                stream.encode(av.VideoFrame.from_ndarray(frames[number % len(frames)], "rgb24"))
            )
            message = TYPES.types[COMPRESSED](
                build.header(stamp, "camera"), "jpeg", np.frombuffer(jpeg, np.uint8)
            )
            bag.write(topic, stamp, TYPES.serialize_cdr(message, COMPRESSED))
        video.mux(stream.encode())


def main() -> None:
    frames, segmenter = street_drive(positions=3), Segmenter()
    for size in [(640, 320), (1920, 960), (3840, 1920), (11008, 5504), (640, 480), (1920, 1080)]:
        frame = cv2.resize(frames[0], size)

        def masks(frame=frame):
            result = segmenter(frame)
            return result.semantic, result.unknown

        print(
            f"| {size[0]}x{size[1]} "
            f"| {1000 * np.median(timeit.repeat(masks, number=1, repeat=30)):.1f} ms |"
        )
    with TemporaryDirectory() as scratch:
        command("--help", "--help")
        write_image(one := Path(scratch, "one.jpg"), frames[0])
        command("One panorama", "segment", one, "--out", scratch)
        for count in (30, 300):
            make_inputs(folder := Path(scratch, str(count)), frames, count)
            for source in ("folder", "video.mp4", "bag"):
                command(
                    f"{count} frames, {source}",
                    "segment",
                    folder / source,
                    "--out",
                    folder / "out",
                    frames=count,
                )
        for count, width in ((100, 1280), (1000, 1280), (100, 3840)):
            frame, folder = (
                cv2.resize(frames[0], (width, width // 2)),
                Path(scratch, f"{count}x{width}"),
            )
            jpegs = [
                encode_image(cv2.convertScaleAbs(frame, alpha=gain), ".jpg")
                for gain in np.linspace(0.2, 1.4, 12)
            ]
            folder.mkdir()
            for number in range(count):
                (folder / f"{number}.jpg").write_bytes(jpegs[number % len(jpegs)])
            command(
                f"discover, {count} of {width} px",
                "discover",
                folder,
                "-k",
                3,
                "--out",
                folder / "out",
                frames=count,
            )


if __name__ == "__main__":
    main()
