"""Python's logging, which the core uses, into the node's log."""

import logging
from typing import Any


class _RosHandler(logging.Handler):
    def __init__(self, logger: Any) -> None:
        super().__init__()
        self._logger = logger

    def emit(self, record: logging.LogRecord) -> None:
        # rclpy wants a line of its own for each severity.
        if record.levelno >= logging.ERROR:
            self._logger.error(self.format(record))
        elif record.levelno >= logging.WARNING:
            self._logger.warning(self.format(record))
        else:
            self._logger.info(self.format(record))


def forward_logs(ros_logger: Any) -> None:
    for package in ("edapseg_core", "edapseg_ros"):
        logger = logging.getLogger(package)
        logger.handlers, logger.propagate = [_RosHandler(ros_logger)], False
        logger.setLevel(logging.INFO)
