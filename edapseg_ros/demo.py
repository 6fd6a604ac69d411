"""`make demo`: the node and a camera, each in its own process, watched for a few seconds."""

import sys
import time
from pathlib import Path
from typing import Any

import rclpy
import typer
from sensor_msgs.msg import Image

from edapseg_core import InputError, Segmenter
from edapseg_core.media.encodings import to_rgb
from edapseg_core.media.images import read_image, write_image
from edapseg_ros.demo_camera import HEIGHT
from edapseg_ros.processes import running, stay_on_this_machine

_SECONDS = 4
_PATIENCE = 900  # seconds; TensorRT may have an engine to build


def demo(
    picture: Path | None = None, camera: str = "auto", out: Path = Path("demo_overlay.jpg")
) -> None:
    settings: dict[str, Any] = {"camera": "equirect", "camera_height": HEIGHT, "drivable": "road"}
    if picture:
        settings = {"camera": camera}
        try:  # the node would only log a bad picture, and wait for the next
            Segmenter(camera=camera)(read_image(picture))
        except (InputError, OSError) as error:
            sys.exit(f"Error: {error}")
    stay_on_this_machine()
    rclpy.init()
    watcher = rclpy.create_node("demo")
    with (
        running("panoramic_node", **settings) as node,
        running("demo_camera", input=str(picture or "")) as source,
    ):

        def listen(topic: str, seconds: float) -> tuple[list[float], Image]:
            """The times at which messages arrive, from the first on, and the last message."""
            arrivals, latest = [], {}

            def note(message: Image) -> None:
                arrivals.append(time.monotonic())
                latest[topic] = message

            subscription = watcher.create_subscription(Image, topic, note, 5)
            start = time.monotonic()
            while len(arrivals) < 2 or arrivals[-1] - arrivals[0] < seconds:
                if (
                    node.poll() is not None
                    or source.poll() is not None
                    or time.monotonic() - start > _PATIENCE
                ):
                    sys.exit(f"Error: nothing arrives on {topic}; the log above says why.")
                rclpy.spin_once(watcher, timeout_sec=0.1)
            watcher.destroy_subscription(subscription)
            return arrivals, latest[topic]

        write_image(out, to_rgb(listen("/pano/overlay", 0)[1]))
        arrivals, mask = listen("/pano/semantic", _SECONDS)
    rate = (len(arrivals) - 1) / (arrivals[-1] - arrivals[0])
    print(f"/pano/semantic: {rate:.1f} frames a second at {mask.width}x{mask.height}")
    print(f"Overlay: {out.resolve()}")


if __name__ == "__main__":
    typer.run(demo)
