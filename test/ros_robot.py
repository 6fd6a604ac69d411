import itertools
import time
from collections import defaultdict

import rclpy

from edapseg_core.media.frame_sets import stamp_of
from edapseg_core.media.messages import IMAGE, IMAGE_TOPICS, NAVIGATION_TOPICS, Messages
from edapseg_ros.messages import make_message, message_class
from edapseg_ros.processes import running

_NUMBERS = itertools.count()


class Robot:
    """The rest of a robot, around a real node in another process, in a namespace of its own."""

    def __init__(self, folder, stack):
        self.namespace = f"/robot{next(_NUMBERS)}"
        self.node = rclpy.create_node("test", namespace=self.namespace)
        self.heard, self.build = defaultdict(list), Messages(make_message)
        self._stack, self._log, self._count = stack, folder / "node.log", itertools.count()
        stack.callback(self.node.destroy_node)
        self.listen("/diagnostics", "diagnostic_msgs/msg/DiagnosticArray")

    def start(self, *arguments, **parameters):
        log = self._stack.enter_context(self._log.open("w"))
        parameters = {
            "max_frame_age": 30.0,
            "threads": 1,
            **parameters,
        }  # other tests share the cores
        node = running(
            "panoramic_node", "-r", f"__ns:={self.namespace}", *arguments, log=log, **parameters
        )
        self.process = self._stack.enter_context(node)
        return self

    @property
    def log(self):
        return self._log.read_text()

    @property
    def status(self):
        """The node's latest diagnostics."""
        statuses = [array.status[0] for array in self.heard["/diagnostics"]]
        own = [status for status in statuses if status.hardware_id == self.namespace]
        return own[-1] if own else make_message("diagnostic_msgs/msg/DiagnosticStatus")

    def listen(self, topic, kind=None, qos=10):
        kind = message_class(kind or (IMAGE_TOPICS | NAVIGATION_TOPICS)[topic])
        self.node.create_subscription(kind, topic, lambda m: self.heard[topic].append(m), qos)

    def camera(self, topic="image_raw", kind=IMAGE, qos=1):
        return self.node.create_publisher(message_class(kind), topic, qos)

    def frame(self, rgb, age=0.0, live=True):
        """With a stamp of now and, like a live sensor's, never twice the same."""
        if live:
            rgb = rgb.copy()
            rgb[0, 0] = next(self._count) % 256
        stamp = self.node.get_clock().now().nanoseconds - int(age * 1e9)
        return self.build.image(self.build.header(stamp, "lens"), rgb)

    def until(self, condition, meanwhile=lambda: None, seconds=40):
        deadline = time.monotonic() + seconds
        while not condition():
            assert time.monotonic() < deadline, self.log
            meanwhile()
            pause = time.monotonic() + 0.1
            while time.monotonic() < pause:
                rclpy.spin_once(self.node, timeout_sec=0.02)

    def answer(self, camera, make_frame, *topics):
        """Sends frames until one is answered on all `topics`; gives it and its messages."""
        sent = {}

        def send():
            frame = make_frame()
            sent[stamp_of(frame)] = frame
            camera.publish(frame)

        def answered():
            return set(sent).intersection(*(map(stamp_of, self.heard[topic]) for topic in topics))

        self.until(answered, send)
        stamp = min(answered())
        return sent[stamp], *(
            next(m for m in self.heard[t] if stamp_of(m) == stamp) for t in topics
        )

    def call(self, service, kind, **fields):
        client = self.node.create_client(kind, f"panoramic_node/{service}")
        assert client.wait_for_service(40), self.log
        self.until(lambda: self.status.name)  # by now, discovery has gone both ways
        reply = client.call_async(kind.Request(**fields))
        self.until(reply.done)
        return reply.result()
