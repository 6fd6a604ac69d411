"""The node through real DDS: a camera, the node and a subscriber, each a process on this machine.

python benchmarks/node.py
"""

import itertools
import multiprocessing
import subprocess
import time

import numpy as np
import psutil
import rclpy
import typer

from edapseg_core import Segmenter
from edapseg_core.media.frame_sets import stamp_of
from edapseg_core.media.messages import IMAGE, IMAGE_TOPICS, NAVIGATION_TOPICS, Messages
from edapseg_ros.demo_camera import street_drive
from edapseg_ros.messages import make_message, message_class
from edapseg_ros.processes import running, stay_on_this_machine

TOPICS = ("semantic", "unknown", "scan")
# Camera, width, encoding, frames a second. A fisheye frame costs the same whatever it shows.
CASES = [
    ("equirect", 1920, "rgb8", 30),
    ("equirect", 3840, "rgb8", 30),
    ("insta360", 3840, "bgr8", 15),
    ("insta360", 3840, "bgr8", 30),
]


def camera(frames, encoding, rate, sent, stop):
    rclpy.init()
    node, build = rclpy.create_node("camera", namespace="pano"), Messages(make_message)
    publisher = node.create_publisher(message_class(IMAGE), "image_raw", 1)
    messages = [build.image(build.header(0, "camera"), frame) for frame in frames]
    start = time.monotonic()
    for number, message in enumerate(itertools.cycle(messages)):
        if stop.wait(start + number / rate - time.monotonic()):
            break
        message.encoding, message.header.stamp = encoding, node.get_clock().now().to_msg()
        publisher.publish(message)
        sent.put(stamp_of(message))
    sent.put(None)
    node.destroy_node()


def segmenter_alone(kind, frames, rate) -> float:
    """Mean milliseconds to both full-size masks, at the camera's pace."""
    segmenter, times = Segmenter(camera=kind), []
    for frame in itertools.islice(itertools.cycle(frames), 90):
        start = time.perf_counter()
        result = segmenter(frame)
        _ = result.semantic, result.unknown
        times.append(time.perf_counter() - start)
        time.sleep(max(0, 1 / rate - times[-1]))
    return 1000 * np.mean(times[10:])


def measure(kind, width, encoding, rate, seconds) -> str:
    frames, spawn = street_drive(width, positions=3), multiprocessing.get_context("spawn")
    alone = segmenter_alone(kind, frames, rate)
    listener = rclpy.create_node("listener", namespace="pano")
    arrived = {t: {} for t in TOPICS}
    work = []
    for topic, times in arrived.items():
        message_type = message_class((IMAGE_TOPICS | NAVIGATION_TOPICS)[topic])
        listener.create_subscription(
            message_type,
            topic,
            lambda m, times=times: times.update({stamp_of(m): time.time_ns()}),
            10,
        )
    listener.create_subscription(
        message_class("diagnostic_msgs/msg/DiagnosticArray"),
        "/diagnostics",
        lambda m: work.extend(
            float(v.value) for v in m.status[0].values if v.key == "processing_ms"
        ),
        1,
    )
    sent, stop = spawn.Queue(), spawn.Event()
    (source := spawn.Process(target=camera, args=(frames, encoding, rate, sent, stop))).start()
    sent.get()

    launched, executor = time.time_ns(), rclpy.get_global_executor()
    executor.add_node(listener)
    with running(
        "panoramic_node", log=subprocess.DEVNULL, camera=kind, camera_height=1.0, drivable="road"
    ) as node:
        while not arrived["semantic"]:
            executor.spin_once(0.1)
        first = time.time_ns()
        begin, end = first + 10**9, first + (1 + seconds) * 10**9
        while time.time_ns() < end + 10**9:
            executor.spin_once(0.1)
        memory, interrupted = psutil.Process(node.pid).memory_info().rss, time.monotonic()
    exit_seconds = time.monotonic() - interrupted
    stop.set()
    stamps = [stamp for stamp in iter(sent.get, None) if begin <= stamp < end]
    source.join()
    listener.destroy_node()

    answered = [stamp for stamp in stamps if all(stamp in times for times in arrived.values())]
    latencies = [
        (max(times[stamp] for times in arrived.values()) - stamp) / 1e6 for stamp in answered
    ]
    busy = np.median([milliseconds for milliseconds in work if milliseconds])
    median, slow = np.percentile(latencies, [50, 99])
    return (
        f"| {width}x{width // 2} {kind}, {rate} Hz | {len(answered)} of {len(stamps)} "
        f"| {median:.0f} / {slow:.0f} ms | {busy:.1f} / {alone:.1f} ms "
        f"| {memory / 1e6:.0f} MB | {(first - launched) / 1e9:.1f} s | {exit_seconds:.2f} s |"
    )


def main(seconds: int = 20, cases: int = len(CASES)) -> None:
    stay_on_this_machine()
    rclpy.init()
    print(
        "| Camera | Answered | Latency, median / 99% | Node / Segmenter "
        "| Memory | First mask | Ctrl-C |"
    )
    for case in CASES[:cases]:
        print(measure(*case, seconds), flush=True)


if __name__ == "__main__":
    typer.run(main)
