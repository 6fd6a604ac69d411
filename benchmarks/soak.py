"""The node through what a long day brings. It must keep answering, in flat memory.

    python benchmarks/soak.py --minutes 20

Each round restarts the camera with the other reliability, sends malformed messages, and makes
simulated time jump back. One subscriber is stopped with SIGSTOP throughout.
"""

import itertools
import multiprocessing
import signal
import sys
import time
from collections import Counter
from tempfile import TemporaryFile

import numpy as np
import psutil
import rclpy
import typer
from rclpy.qos import qos_profile_sensor_data

from edapseg_core.media.messages import IMAGE, IMAGE_TOPICS, NAVIGATION_TOPICS, Messages
from edapseg_ros.demo_camera import street_drive
from edapseg_ros.messages import make_message, message_class
from edapseg_ros.processes import running, stay_on_this_machine

ROUNDS, MALFORMED_A_ROUND = 20, 50
FAULTS = [
    {"height": 999},
    {"width": 0, "height": 0},
    {"step": 5},
    {"encoding": "8SC7"},
    {"width": 60_000},
]


def stalled_subscriber():
    rclpy.init()
    node = rclpy.create_node("stalled", namespace="pano")
    node.create_subscription(
        message_class(IMAGE), "semantic", lambda _: signal.raise_signal(signal.SIGSTOP), 10
    )
    rclpy.spin(node)


class Surroundings:
    def __init__(self):
        self.node, self.build = rclpy.create_node("soak", namespace="pano"), Messages(make_message)
        self.heard, self.values, self.epoch = Counter(), {}, time.monotonic()
        self.clock = self.node.create_publisher(
            message_class("rosgraph_msgs/msg/Clock"), "/clock", 1
        )
        for topic in ("semantic", "unknown", "scan", "costmap/points"):
            kind = message_class((IMAGE_TOPICS | NAVIGATION_TOPICS)[topic])
            self.node.create_subscription(
                kind, topic, lambda _, topic=topic: self.heard.update([topic]), 10
            )
        diagnostics = message_class("diagnostic_msgs/msg/DiagnosticArray")
        self.node.create_subscription(diagnostics, "/diagnostics", self.note, 1)

    def note(self, array):
        self.values = {entry.key: entry.value for entry in array.status[0].values}

    def send(self, camera, message, period):
        message.header = self.build.header(
            int((100 + time.monotonic() - self.epoch) * 1e9), "camera"
        )
        self.clock.publish(make_message("rosgraph_msgs/msg/Clock", clock=message.header.stamp))
        until = time.monotonic() + period
        camera.publish(message)
        while (left := until - time.monotonic()) > 0:
            rclpy.spin_once(self.node, timeout_sec=left)

    def round(self, number, frames, seconds):
        end, self.epoch = time.monotonic() + seconds, time.monotonic()  # time jumps back
        self.heard.clear()
        qos = qos_profile_sensor_data if number % 2 else 1
        camera = self.node.create_publisher(message_class(IMAGE), "image_raw", qos)
        for _ in range(30):
            self.send(camera, next(frames), 1 / 15)
        for fault in itertools.islice(itertools.cycle(FAULTS), MALFORMED_A_ROUND):
            message = self.build.image(self.build.header(0, ""), np.zeros((48, 64, 3), np.uint8))
            for field, value in fault.items():
                setattr(message, field, value)
            self.send(camera, message, 1 / 15)
        self.heard.clear()  # what counts is that it answers afterward
        while time.monotonic() < end:
            self.send(camera, next(frames), 1 / 15)
        self.node.destroy_publisher(camera)


def main(minutes: float = 20) -> None:
    stay_on_this_machine()
    rclpy.init()
    around, memory, silent_rounds = Surroundings(), [], 0
    frames = itertools.cycle(
        [around.build.image(around.build.header(0, ""), rgb) for rgb in street_drive(positions=3)]
    )
    (stalled := multiprocessing.get_context("spawn").Process(target=stalled_subscriber)).start()
    settings = {
        "camera": "equirect",
        "camera_height": 1.0,
        "drivable": "road",
        "use_sim_time": True,
    }
    with TemporaryFile() as log, running("panoramic_node", log=log, **settings) as node:
        try:
            for number in range(ROUNDS):
                around.round(number, frames, 60 * minutes / ROUNDS)
                memory.append(psutil.Process(node.pid).memory_info().rss / 1e6)
                silent_rounds += len(around.heard) < 4
                print(f"Round {number + 1}: {memory[-1]:.0f} MB, {dict(around.heard)}", flush=True)
        finally:
            stalled.kill()
        interrupted = time.monotonic()
    print(
        f"Memory: {min(memory[1:]):.0f} to {max(memory[1:]):.0f} MB from round 2, "
        f"{memory[-1]:.0f} MB at the end"
    )
    print(f"Malformed: {ROUNDS * MALFORMED_A_ROUND} sent, {around.values['rejected']} rejected")
    print(f"Ctrl-C: status {node.returncode} after {time.monotonic() - interrupted:.2f} s")
    if silent_rounds or node.returncode:
        sys.exit(f"Failed: {silent_rounds} rounds lacked a topic.")


if __name__ == "__main__":
    typer.run(main)
