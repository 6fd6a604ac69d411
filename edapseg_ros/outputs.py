"""From a set of frames to published messages, computing only what has a subscriber."""

import ctypes
import logging
import time
from collections.abc import Iterable
from importlib.util import find_spec
from typing import Any

import numpy as np
from rclpy.node import Node
from rclpy.qos import DurabilityPolicy, QoSProfile

from edapseg_core import Result, Segmenter
from edapseg_core.geometry.camera import load_camera
from edapseg_core.geometry.views import Frames
from edapseg_core.labels import UNKNOWN
from edapseg_core.media.encodings import to_rgb
from edapseg_core.media.frame_sets import FrameSet, stamp_of
from edapseg_core.media.messages import IMAGE_TOPICS, LATCHED_TOPICS, NAVIGATION_TOPICS, Messages
from edapseg_core.runtime.health import FrameCheck
from edapseg_core.runtime.navigation import Navigator
from edapseg_ros.diagnostics import Diagnostics
from edapseg_ros.messages import make_message, message_class
from edapseg_ros.parameters import Parameters

log = logging.getLogger(__name__)

_LIBC = ctypes.CDLL(None)
LATCHED = QoSProfile(depth=1, durability=DurabilityPolicy.TRANSIENT_LOCAL)
_FAULTS = {
    "black": "The frame is black.",
    "blinded": "The camera is blinded.",
    "frozen": "The frame is frozen; in a simulator, set check_frozen to false.",
    "stale": "The frame is stale: its stamp is over max_frame_age off; a bag needs use_sim_time.",
}


class Outputs:
    """Lives from configure to cleanup. `process` runs in the worker's thread."""

    def __init__(self, node: Node, parameters: Parameters, diagnostics: Diagnostics) -> None:
        self._node, self._diagnostics, self.parameters = node, diagnostics, parameters
        self.camera = load_camera(parameters.camera, parameters.camera_height or None)
        self.segmenter = Segmenter(
            parameters.model, self.camera, parameters.backend, threads=parameters.threads or None
        )
        self.navigator = Navigator(
            self.segmenter, parameters.drivable, parameters.range_max or None
        )
        self.active = False
        self._messages, self._check = Messages(make_message, parameters.ground_frame), FrameCheck()

        latched = {
            t: kind for t, kind in LATCHED_TOPICS.items() if find_spec(kind.partition("/")[0])
        }
        if "label_info" not in latched:
            log.info("vision_msgs is not installed, so there is no label_info topic.")
        self._latched = {
            t: node.create_publisher(message_class(kind), t, LATCHED) for t, kind in latched.items()
        }
        self._publishers = {
            topic: node.create_publisher(message_class(kind), topic, 1)
            for topic, kind in (NAVIGATION_TOPICS | IMAGE_TOPICS).items()
        }
        info = self.segmenter.model.info
        for topic, message in self._messages.latched(
            latched, info, node.get_clock().now().nanoseconds
        ):
            self._latched[topic].publish(message)

    def wanted(self) -> set[str]:
        return {
            topic
            for topic, publisher in self._publishers.items()
            if publisher.get_subscription_count()
        }

    def process(self, frame_set: FrameSet, topics: list[str]) -> None:
        start, first = time.perf_counter(), frame_set.messages[0]
        if not (wanted := self.wanted()):
            return
        frames = [
            to_rgb(message, topic)
            for message, topic in zip(frame_set.messages, topics, strict=True)
        ]
        self.segmenter.camera = frame_set.camera
        engines = self.segmenter.backend.engines_built
        result, stamp = self.segmenter(frames), stamp_of(first)
        built_engine = self.segmenter.backend.engines_built > engines

        # The scan goes first: it is small, and the robot is waiting for it.
        if fault := self._fault(frames, result, stamp):
            # Nav2 notices a blind camera only when scans stop.
            if fault != "stale" or not built_engine:
                self._diagnostics.error(f"{_FAULTS[fault]} No scan or costmap is published.")
        elif not self.navigator.missing():
            captured = stamp - round(self.parameters.camera_latency * 1e9)
            self._publish(self._messages.navigation(wanted, result, self.navigator, captured))
        if built_engine:
            _LIBC.malloc_trim(0)  # gives back what building the engine used
        self._publish(self._messages.images(wanted, result, stamp, first.header.frame_id))
        self._diagnostics.processed(
            self._age(stamp), time.perf_counter() - start, _unknown_share(result)
        )

    def close(self) -> None:
        for publisher in (self._publishers | self._latched).values():
            self._node.destroy_publisher(publisher)

    def _fault(self, frames: Frames, result: Result, stamp: int) -> str | None:
        stale = abs(self._age(stamp)) > self.parameters.max_frame_age
        return self._check.fault(frames, result, self.parameters.check_frozen) or (
            "stale" if stale else None
        )

    def _age(self, stamp: int) -> float:
        return (self._node.get_clock().now().nanoseconds - stamp) / 1e9

    def _publish(self, messages: Iterable[tuple[str, Any]]) -> None:
        for topic, message in messages:
            if self.active:
                self._publishers[topic].publish(message)


def _unknown_share(result: Result) -> float:
    if UNKNOWN not in result.info.classes:
        return 0.0
    unknown = np.count_nonzero(result.cell_classes == result.info.classes.index(UNKNOWN))
    return int(unknown) / max(int(np.count_nonzero(result.view.observed)), 1)
