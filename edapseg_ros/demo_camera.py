"""A camera that drives up and down the rendered street, or shows the picture in `input`."""

import itertools
import sys
from pathlib import Path

import numpy as np
import rclpy
from rclpy.node import Node
from sensor_msgs.msg import Image

from edapseg_core.errors import InputError
from edapseg_core.media.images import read_image
from edapseg_core.media.messages import Messages
from edapseg_core.media.street import Street
from edapseg_ros.messages import make_message
from edapseg_ros.spinning import spin, start_ros

HEIGHT = 1.0  # metres
RATE = 30


def street_drive(width: int = 1920, positions: int = 8) -> list[np.ndarray]:
    """H x W x 3 uint8 frames, forth and back, so that they loop without a jump."""
    street = Street()
    frames = [street.render(width, x=0.04 * step, height=HEIGHT).rgb for step in range(positions)]
    return frames + frames[-2:0:-1]


class DemoCamera(Node):
    def __init__(self) -> None:
        super().__init__("demo_camera", namespace="pano")
        picture = self.declare_parameter("input", "").value
        frames = [read_image(Path(picture))] if picture else street_drive()
        messages = Messages(make_message)
        self._frames = itertools.cycle(
            [messages.image(messages.header(0, "camera"), rgb) for rgb in frames]
        )
        self._publisher = self.create_publisher(Image, "image_raw", 1)
        self.create_timer(1 / RATE, self._publish)

    def _publish(self) -> None:
        frame = next(self._frames)
        frame.header.stamp = self.get_clock().now().to_msg()
        frame.data[0] = frame.header.stamp.nanosec // 1000 % 256  # a live sensor never repeats
        self._publisher.publish(frame)


def main() -> None:
    interrupted = start_ros()
    try:
        spin(DemoCamera(), interrupted)
    except (InputError, OSError) as error:
        sys.exit(f"Error: {error}")
    rclpy.shutdown()


if __name__ == "__main__":
    main()
