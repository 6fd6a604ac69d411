"""Hearing a camera, whatever its message type and reliability."""

from collections.abc import Callable
from functools import partial
from typing import Any

from rclpy.node import Node
from rclpy.qos import QoSProfile, ReliabilityPolicy, qos_profile_sensor_data
from rclpy.subscription import SubscriptionEventCallbacks
from sensor_msgs.msg import CameraInfo

from edapseg_core.errors import InputError
from edapseg_core.media.frame_sets import FrameAssembler, FrameSet, camera_info_topic
from edapseg_core.media.messages import COMPRESSED, IMAGE
from edapseg_ros.diagnostics import Diagnostics
from edapseg_ros.messages import message_class

_POLL_SECONDS = 0.1


class MatchedSubscription:
    """Follows its publishers: a reliable subscriber hears nothing from a best-effort camera, and
    a best-effort one loses large frames."""

    def __init__(self, node: Node, topic: str, callback: Callable[[Any], None]) -> None:
        self._node, self._name, self._callback = node, topic, callback
        self.topic = node.resolve_topic_name(topic)
        self._kind = (COMPRESSED if self.topic.endswith("/compressed") else IMAGE, True)
        self._subscription: Any = None
        self.match()

    def match(self) -> None:
        publishers = self._node.get_publishers_info_by_topic(self._name)  # rclpy remaps it
        publishers = [p for p in publishers if p.topic_type in (IMAGE, COMPRESSED)]
        kind = self._kind
        if publishers:
            reliable = all(
                p.qos_profile.reliability == ReliabilityPolicy.RELIABLE for p in publishers
            )
            kind = (publishers[-1].topic_type, reliable)
        if self._subscription is None or kind != self._kind:
            self.close()
            self._kind = kind
            policy = ReliabilityPolicy.RELIABLE if kind[1] else ReliabilityPolicy.BEST_EFFORT
            self._subscription = self._node.create_subscription(
                message_class(kind[0]),
                self._name,
                self._callback,
                QoSProfile(depth=1, reliability=policy),
                # rclpy's warning about a mismatch would be untrue a moment later.
                event_callbacks=SubscriptionEventCallbacks(use_default_callbacks=False),
            )

    def close(self) -> None:
        if self._subscription is not None:
            self._node.destroy_subscription(self._subscription)


class CameraInput:
    """Every subscription that a camera needs. Complete sets of frames go to `deliver`."""

    def __init__(
        self,
        node: Node,
        assembler: FrameAssembler,
        diagnostics: Diagnostics,
        deliver: Callable[[FrameSet], None],
    ) -> None:
        self._node = node
        self._assembler = assembler
        self._diagnostics = diagnostics
        self._deliver = deliver
        self._images = [
            MatchedSubscription(node, topic, partial(self._on_image, index))
            for index, topic in enumerate(assembler.topics)
        ]
        self.topics = assembler.topics = [subscription.topic for subscription in self._images]
        self._infos = [
            node.create_subscription(
                CameraInfo,
                camera_info_topic(self.topics[index]),
                partial(self._on_info, index),
                qos_profile_sensor_data,
            )
            for index in assembler.wants_info
        ]
        self._heard: set[str] = set()
        self._timer = node.create_timer(_POLL_SECONDS, self._match, clock=diagnostics.clock)

    def why_silent(self) -> str:
        """For when no set of frames has come since the last call."""
        silent, self._heard = [topic for topic in self.topics if topic not in self._heard], set()
        if not silent:
            return "The rig's frames arrive, but their stamps differ by more than sync_tolerance."
        own = {name for name, _ in self._node.get_publisher_names_and_types_by_node(*self._name())}
        others = [
            name
            for name, types in self._node.get_topic_names_and_types()
            if {IMAGE, COMPRESSED} & set(types)
            and name not in own
            and self._node.count_publishers(name)
        ]
        existing = ", ".join(sorted(others)) or "none"
        return f"Waiting for images on {', '.join(silent)}. Image topics: {existing}."

    def close(self) -> None:
        self._node.destroy_timer(self._timer)
        for image in self._images:
            image.close()
        for info in self._infos:
            self._node.destroy_subscription(info)

    def _name(self) -> tuple[str, str]:
        return self._node.get_name(), self._node.get_namespace()

    def _match(self) -> None:
        for subscription in self._images:
            subscription.match()

    def _on_image(self, index: int, message: Any) -> None:
        self._heard.add(self.topics[index])
        if frame_set := self._assembler.add_image(index, message):
            self._heard.clear()
            self._deliver(frame_set)

    def _on_info(self, index: int, info: CameraInfo) -> None:
        try:
            self._assembler.add_info(index, info)
        except InputError as error:
            self._diagnostics.error(str(error))
