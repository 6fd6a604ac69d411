"""Starting this package's nodes without `ros2 launch`, for the demo, tests and benchmarks."""

import json
import os
import signal
import subprocess
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from edapseg_ros.transport import fast_transport


def stay_on_this_machine() -> None:
    """Call before `rclpy.init`, so that no robot on the network hears these processes."""
    os.environ["ROS_AUTOMATIC_DISCOVERY_RANGE"] = "LOCALHOST"
    os.environ["ROS_DOMAIN_ID"] = str(20 + os.getpid() % 80)
    if os.environ.get("ROS_DISTRO") == "humble":
        os.environ["ROS_LOCALHOST_ONLY"] = "1"
    os.environ.update(fast_transport(os.environ))


@contextmanager
def running(
    executable: str, *ros_arguments: str, log: Any = None, **parameters: object
) -> Iterator["subprocess.Popen[bytes]"]:
    """The node's process, which gets Ctrl-C when the block ends. `log` is a file for its output."""
    settings = [
        word
        for name, value in parameters.items()
        for word in ("-p", f"{name}:={json.dumps(value, ensure_ascii=False)}")
    ]
    command = [
        sys.executable,
        "-m",
        f"edapseg_ros.{executable}",
        "--ros-args",
        *settings,
        *ros_arguments,
    ]
    process = subprocess.Popen(command, stdout=log, stderr=log)
    try:
        yield process
    finally:
        process.send_signal(signal.SIGINT)
        try:
            process.wait(5)
        finally:
            process.kill()
