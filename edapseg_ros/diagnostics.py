"""What is going well and badly, on `/diagnostics` and in the log."""

import logging
import threading
import time
from dataclasses import dataclass, field

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue
from rclpy.clock import Clock, ClockType
from rclpy.node import Node

log = logging.getLogger(__name__)

OK, WARN, ERROR = DiagnosticStatus.OK, DiagnosticStatus.WARN, DiagnosticStatus.ERROR
Problems = dict[str, bytes]  # message: level

_HIGH_LATENCY = 0.2  # seconds
_MANY_DROPS = 0.1
_MOSTLY_UNKNOWN = 0.5
_REPEAT_LOG_AFTER = 10  # seconds
_MOST_PROBLEMS = 5  # in one report


@dataclass
class _Period:
    start: float = field(default_factory=time.monotonic)
    received: int = 0
    dropped: int = 0
    latencies: list[float] = field(default_factory=list)
    work: list[float] = field(default_factory=list)
    unknown_share: float = 0.0
    problems: Problems = field(default_factory=dict)


class Diagnostics:
    """Any thread records; `report` sums up the period since its last call."""

    def __init__(self, node: Node) -> None:
        self.clock = Clock(clock_type=ClockType.STEADY_TIME)  # simulated time may stop or jump
        self._node = node
        self._publisher = node.create_publisher(DiagnosticArray, "/diagnostics", 1)
        self._lock, self._period = threading.Lock(), _Period()
        self._totals = {"received": 0, "dropped": 0, "rejected": 0}
        self._last_error, self._last_frame = "", time.monotonic()
        self._logged: dict[str, float] = {}

    @property
    def silent_seconds(self) -> float:
        return time.monotonic() - self._last_frame

    def received(self, replaced_another: bool) -> None:
        with self._lock:
            self._last_frame = time.monotonic()
            self._period.received += 1
            self._period.dropped += replaced_another

    def processed(self, latency: float, work: float, unknown_share: float) -> None:
        with self._lock:
            self._period.latencies.append(latency)
            self._period.work.append(work)
            self._period.unknown_share = unknown_share

    def rejected(self, reason: str) -> None:
        self._totals["rejected"] += 1
        self.error(f"Skipped a frame. {reason}")

    def error(self, message: str) -> None:
        with self._lock:
            self._last_error = message
            if len(self._period.problems) < _MOST_PROBLEMS:
                self._period.problems[message] = ERROR
                self.log(message)

    def log(self, message: str) -> None:
        now = time.monotonic()
        self._logged = {
            text: at for text, at in self._logged.items() if now - at < _REPEAT_LOG_AFTER
        }
        if message not in self._logged:
            self._logged[message] = now
            log.warning("%s", message)

    def report(self, standing: Problems, all_well: str, backend: str) -> None:
        """`standing` are the problems that the node knows of by itself."""
        with self._lock:
            period, self._period = self._period, _Period()
        self._totals["received"] += period.received
        self._totals["dropped"] += period.dropped
        problems, latency = standing | period.problems, max(period.latencies, default=0.0)
        if period.dropped > _MANY_DROPS * period.received:
            problems["Dropping frames: the camera is faster than the model."] = WARN
        if latency > _HIGH_LATENCY:
            problems["High latency."] = WARN
        if period.unknown_share > _MOSTLY_UNKNOWN:
            problems["The view is mostly unknown: the model does not suit this place."] = WARN
        values = {
            "rate_hz": f"{len(period.work) / (time.monotonic() - period.start):.1f}",
            "latency_ms": f"{1000 * latency:.1f}",
            "processing_ms": f"{1000 * sum(period.work) / max(len(period.work), 1):.2f}",
            **{name: str(total) for name, total in self._totals.items()},
            "unknown_share": f"{period.unknown_share:.3f}",
            "backend": backend,
            "last_error": self._last_error,
        }
        status = DiagnosticStatus(
            level=max(problems.values(), default=OK),
            name=self._node.get_fully_qualified_name().lstrip("/").replace("/", ": "),
            message=" ".join(problems) or all_well,
            hardware_id=self._node.get_namespace(),
            values=[KeyValue(key=key, value=value) for key, value in values.items()],
        )
        array = DiagnosticArray(status=[status])
        array.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(array)
