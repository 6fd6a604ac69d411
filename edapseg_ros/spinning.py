"""Running a node until Ctrl-C."""

import signal
import threading

import rclpy
from rclpy.executors import SingleThreadedExecutor
from rclpy.node import Node


def start_ros() -> threading.Event:
    """Initialise rclpy. The event is set by Ctrl-C.

    rclpy's own handler tears ROS down under the node's feet, and the second SIGINT that
    `ros2 launch` sends would then kill the process while it tidies up.
    """
    interrupted = threading.Event()

    def interrupt(number: int, frame: object) -> None:
        signal.signal(number, signal.SIG_IGN)
        interrupted.set()

    rclpy.init(signal_handler_options=rclpy.SignalHandlerOptions.NO)
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, interrupt)
    return interrupted


def spin(node: Node, interrupted: threading.Event) -> None:
    executor = SingleThreadedExecutor()
    executor.add_node(node)
    while not interrupted.is_set():
        executor.spin_once(timeout_sec=0.1)
