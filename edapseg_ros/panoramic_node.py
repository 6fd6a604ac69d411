"""The lifecycle node: configure loads the model, and activate listens to the camera."""

import logging
import os
import sys
from functools import partial

import rclpy
from rcl_interfaces.msg import SetParametersResult
from rclpy.lifecycle import LifecycleNode, LifecycleState, TransitionCallbackReturn
from rclpy.parameter import Parameter

from edapseg_core.errors import BackendError, EdapsegError, InputError
from edapseg_core.media.frame_sets import FrameAssembler, FrameSet
from edapseg_core.media.messages import NAVIGATION_TOPICS
from edapseg_ros import parameters
from edapseg_ros.camera_input import CameraInput
from edapseg_ros.diagnostics import ERROR, WARN, Diagnostics, Problems
from edapseg_ros.logs import forward_logs
from edapseg_ros.outputs import Outputs
from edapseg_ros.spinning import spin, start_ros
from edapseg_ros.worker import NewestFirst

log = logging.getLogger("edapseg_ros.panoramic_node")

SUCCESS, FAILURE = TransitionCallbackReturn.SUCCESS, TransitionCallbackReturn.FAILURE
_SILENT_AFTER = 1.5  # seconds


class PanoramicNode(LifecycleNode):
    def __init__(self) -> None:
        super().__init__("panoramic_node", namespace="pano")
        forward_logs(self.get_logger())
        parameters.declare(self)
        self.autostart = parameters.read(self).autostart
        self.outputs: Outputs | None = None
        self.camera_input: CameraInput | None = None
        self.failure: BackendError | None = None  # from the worker; it ends the process
        self.diagnostics = Diagnostics(self)
        self.worker: NewestFirst[partial[None]] = NewestFirst(self._guarded)
        self.add_on_set_parameters_callback(self._on_set_parameters)
        self.create_timer(1.0, self._report, clock=self.diagnostics.clock)

    def on_configure(self, state: LifecycleState) -> TransitionCallbackReturn:
        try:
            self.outputs = Outputs(self, parameters.read(self), self.diagnostics)
        except (EdapsegError, OSError) as error:
            log.error("%s", error)
            return FAILURE
        except Exception:  # rclpy would swallow it, and the node would exit without a word
            log.exception("Configuring failed.")
            return FAILURE
        if missing := self.outputs.navigator.missing():
            log.info("For scan and costmap/*, set %s.", "; ".join(missing))
        return SUCCESS

    def on_activate(self, state: LifecycleState) -> TransitionCallbackReturn:
        assert self.outputs
        try:
            assembler = FrameAssembler(
                self.outputs.camera, "image_raw", self.outputs.parameters.sync_tolerance
            )
            self.camera_input = CameraInput(self, assembler, self.diagnostics, self._on_frames)
        except Exception as error:  # such as a bad topic name; rclpy would swallow it
            log.error("%s", " ".join(str(error).split()))
            return FAILURE
        self.outputs.active = True
        log.info("Listening on %s.", ", ".join(self.camera_input.topics))
        return SUCCESS

    def on_deactivate(self, state: LifecycleState) -> TransitionCallbackReturn:
        if self.outputs and self.camera_input:
            self.outputs.active = False
            self.camera_input.close()
        self.camera_input = None
        return SUCCESS

    def on_cleanup(self, state: LifecycleState) -> TransitionCallbackReturn:
        self.on_deactivate(state)
        if self.outputs:
            self.outputs.close()
        self.outputs = None
        return SUCCESS

    on_shutdown = on_cleanup

    def _on_frames(self, frame_set: FrameSet) -> None:
        assert self.outputs
        assert self.camera_input
        work = partial(self.outputs.process, frame_set, self.camera_input.topics)
        self.diagnostics.received(self.worker.offer(work))

    def _guarded(self, work: "partial[None]") -> None:
        if self.failure:
            return
        try:
            work()
        except BackendError as error:
            self.failure = error
        except InputError as error:
            self.diagnostics.rejected(str(error))
        except Exception as error:  # a worker that died would be a silent failure
            if self.camera_input:  # otherwise a cleanup took the publishers away
                self.diagnostics.rejected(repr(error))

    def _on_set_parameters(self, changed: list[Parameter]) -> SetParametersResult:
        changes = {p.name: p.value for p in changed if p.name in parameters.Parameters.model_fields}
        try:
            if None in changes.values():  # rclpy undeclares a dynamically typed parameter
                raise InputError("The node's parameters cannot be deleted.")
            values = parameters.read(self, changes)
            if self.outputs:
                if fixed := changes.keys() - set(parameters.LIVE):
                    raise InputError(
                        f"{', '.join(fixed)} can change only while the node is unconfigured."
                    )
                self.outputs.navigator.drivable, self.outputs.parameters = values.drivable, values
        except InputError as error:
            return SetParametersResult(successful=False, reason=str(error))
        return SetParametersResult(successful=True)

    def _report(self) -> None:
        if not self.outputs or not self.camera_input:
            self.diagnostics.report({"Not active.": WARN}, "", "")
            return
        problems: Problems = {str(self.failure): ERROR} if self.failure else {}
        backend, wanted = self.outputs.segmenter.backend, self.outputs.wanted()
        if self.diagnostics.silent_seconds > _SILENT_AFTER:
            problems[self.camera_input.why_silent()] = ERROR
        if wanted & NAVIGATION_TOPICS.keys() and (missing := self.outputs.navigator.missing()):
            problems[f"There is no scan or costmap until you set {'; '.join(missing)}."] = ERROR
        for message in problems:
            self.diagnostics.log(message)
        if backend.building:
            problems["Building an engine; there are no masks until it is done."] = WARN
        self.diagnostics.report(
            problems, "Running." if wanted else "Idle: no topic has a subscriber.", str(backend)
        )
        if self.failure:
            raise self.failure


def main() -> None:
    interrupted, node, status = start_ros(), None, 1
    try:
        node = PanoramicNode()
        if not node.autostart or (
            node.trigger_configure() == SUCCESS and node.trigger_activate() == SUCCESS
        ):
            spin(node, interrupted)
            status = 0
    except EdapsegError as error:
        log.error("%s", error)
    if node and not node.worker.stop(timeout=0.5):
        os._exit(status)  # unloading a backend that is still running would crash
    rclpy.shutdown()
    sys.exit(status)


if __name__ == "__main__":
    main()
