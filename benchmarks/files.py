"""The command line from a cold start, and `Segmenter` on frames from small to huge.

    python benchmarks/files.py [--large]

A command's floor is the time that one thread needs for the bare library calls (decode, segment,
encode, write), divided by the cores. `--large` adds 10,000 files, and ten times the bag and
the datasets.
"""

import os
import shutil
import subprocess
import sys
import time
import timeit
from pathlib import Path
from tempfile import TemporaryDirectory

import av
import cv2
import numpy as np
import psutil
import typer
from rosbags.rosbag2 import Reader, StoragePlugin, Writer

from edapseg_core import Segmenter
from edapseg_core.media.bag_reader import TYPES
from edapseg_core.media.images import encode_image, write_image
from edapseg_core.media.messages import COMPRESSED, MASKS, Messages
from edapseg_core.media.overlay import overlay
from edapseg_core.media.street import Street
from edapseg_ros.demo_camera import street_drive

SIZES = [(640, 320), (1920, 960), (3840, 1920), (11008, 5504), (640, 480), (1920, 1080)]


def command(name: str, *arguments: object) -> float:
    start, peak = time.perf_counter(), 0
    line = [sys.executable, "-m", "edapseg_core.cli", *map(str, arguments)]
    process = psutil.Popen(line, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.01)
    seconds = time.perf_counter() - start
    assert process.returncode == os.EX_OK, name
    print(f"| {name} | {seconds:.2f} s | {peak / 1e6:.0f} MB |", flush=True)
    return seconds


def make_folder(path: Path, frames: list[np.ndarray], count: int) -> None:
    jpegs = [encode_image(frame, ".jpg") for frame in frames]
    path.mkdir(parents=True)
    for number in range(count):
        (path / f"{number}.jpg").write_bytes(jpegs[number % len(jpegs)])


def make_dataset(path: Path, frames: list[np.ndarray], count: int) -> None:
    make_folder(path / "images", frames, count)
    mask = encode_image(Street().render(frames[0].shape[1]).labels, ".png")
    (path / "masks").mkdir()
    for number in range(count):
        (path / f"masks/{number}.png").write_bytes(mask)


def make_video(path: Path, frames: list[np.ndarray], count: int) -> None:
    with av.open(str(path), "w") as video:
        stream = video.add_stream("libx264", 30, {"preset": "ultrafast"}, width=1920, height=960)
        for number in range(count):
            video.mux(
                stream.encode(av.VideoFrame.from_ndarray(frames[number % len(frames)], "rgb24"))
            )
        video.mux(stream.encode())


def make_bag(path: Path, frames: list[np.ndarray], count: int) -> None:
    build = Messages(lambda name, /, **fields: TYPES.types[name](**fields))
    jpegs = [np.frombuffer(encode_image(frame, ".jpg"), np.uint8) for frame in frames]
    with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as bag:
        topic = bag.add_connection("/image/compressed", COMPRESSED, typestore=TYPES)
        for number in range(count):
            header = build.header(stamp := 10**9 + number * 33_000_000, "camera")
            message = TYPES.types[COMPRESSED](header, "jpeg", jpegs[number % len(jpegs)])
            bag.write(topic, stamp, TYPES.serialize_cdr(message, COMPRESSED))


def bare_folder(segmenter: Segmenter, path: Path, out: Path) -> None:
    for file in path.iterdir():
        result = segmenter(cv2.imread(str(file)))
        cv2.imwrite(f"{out}/{file.stem}_s.png", result.semantic)
        cv2.imwrite(f"{out}/{file.stem}_u.png", result.unknown)
        cv2.imwrite(f"{out}/{file.stem}_o.jpg", overlay(result))


def bare_video(segmenter: Segmenter, path: Path, out: Path) -> None:
    with av.open(str(path)) as source, av.open(f"{out}/bare.mp4", "w") as video:
        options = {"preset": "ultrafast", "threads": "1"}
        stream = video.add_stream("libx264", 30, options, width=1920, height=960)
        for number, frame in enumerate(source.decode(video=0)):
            result = segmenter(frame.to_ndarray(format="rgb24"))
            cv2.imwrite(f"{out}/{number}_s.png", result.semantic)
            cv2.imwrite(f"{out}/{number}_u.png", result.unknown)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(overlay(result), "rgb24")))


def bare_bag(segmenter: Segmenter, path: Path, out: Path) -> None:
    with Reader(path) as bag, (out / "bare.bin").open("wb") as file:
        for _, _, raw in bag.messages():
            result = segmenter(cv2.imdecode(TYPES.deserialize_cdr(raw, COMPRESSED).data, 1))
            file.writelines(getattr(result, name) for name in MASKS)
            file.write(cv2.imencode(".jpg", overlay(result))[1])


def frame_sizes(picture: np.ndarray) -> None:
    segmenter = Segmenter()
    for size in SIZES:

        def masks(frame=cv2.resize(picture, size)):  # noqa: B008
            result = segmenter(frame)
            return result.semantic, result.unknown

        seconds = np.median(timeit.repeat(masks, number=1, repeat=30))
        print(f"| {size[0]}x{size[1]} | {1000 * seconds:.1f} ms |")


def against_the_floor(
    scratch: Path, frames: list[np.ndarray], few: int = 10, many: int = 160
) -> None:
    """The difference between two lengths leaves the start-up out."""
    cv2.setNumThreads(1)
    (segmenter := Segmenter(threads=1))(frames[0])
    for name, make, bare in [
        ("folder", make_folder, bare_folder),
        ("video.mp4", make_video, bare_video),
        ("bag", make_bag, bare_bag),
    ]:
        seconds, out = [], scratch / "out"
        for count in (few, many):
            make(path := scratch / f"{count}{name}", frames, count)
            seconds.append(command(f"{count} frames, {name}", "segment", path, "--out", out))
            shutil.rmtree(out)
        out.mkdir()
        start = time.process_time()
        bare(segmenter, path, out)
        floor = (time.process_time() - start) / many / os.cpu_count()
        shutil.rmtree(out)
        each = (seconds[1] - seconds[0]) / (many - few)
        print(
            f"| {name} | {1e3 * each:.1f} ms | floor {1e3 * floor:.1f} ms | {each / floor - 1:+.0%}"
        )


def main(large: bool = False) -> None:
    frames = street_drive(positions=3)
    frame_sizes(frames[0])
    with TemporaryDirectory() as folder:
        scratch = Path(folder)
        command("--help", "--help")
        for size in (SIZES[1], SIZES[3]):
            write_image(one := scratch / "one.jpg", cv2.resize(frames[0], size))
            command(f"One panorama, {size[0]} px", "segment", one, "--out", scratch / "one")
        against_the_floor(scratch, frames)
        if large:
            out = scratch / "out"
            make_folder(path := scratch / "many", [cv2.resize(frames[0], SIZES[0])], 10_000)
            command("10,000 files of 640x320", "segment", path, "--out", out)
            make_bag(path := scratch / "long", frames, 1600)
            command("1600 frames, bag", "segment", path, "--out", out)
        looks = [cv2.convertScaleAbs(frames[0], alpha=gain) for gain in np.linspace(0.2, 1.4, 12)]
        for count in (100, 1000) if large else (100,):
            make_dataset(path := scratch / f"set{count}", looks, count)
            command(f"evaluate, {count} images", "evaluate", path, "--report", path / "report.html")
            command(f"discover, {count} images", "discover", path, "--out", scratch / f"k{count}")


if __name__ == "__main__":
    typer.run(main)
