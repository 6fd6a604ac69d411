"""The node's parameters: declared, described and checked from one table."""

import difflib
from typing import Any

from pydantic import Field, field_validator
from rcl_interfaces.msg import ParameterDescriptor
from rclpy.node import Node

from edapseg_core.errors import InputError
from edapseg_core.geometry.camera import MAX_HEIGHT
from edapseg_core.labels import split_names
from edapseg_core.media.frame_sets import SYNC_TOLERANCE
from edapseg_core.media.messages import GROUND_FRAME
from edapseg_core.settings import Settings, validate

# The rest need a new configure.
LIVE = ("drivable", "camera_latency", "max_frame_age", "check_frozen")


class Parameters(Settings):
    model: str = Field(
        default="fast", description="fast, accurate or the path of an .edapseg file."
    )
    camera: str = Field(
        default="auto", description="auto, equirect, pinhole, a preset or a camera file."
    )
    backend: str = Field(default="auto", description="auto, tensorrt, openvino or onnxruntime.")
    threads: int = Field(default=0, ge=0, description="For the CPU backends; 0 is one a core.")
    camera_height: float = Field(
        default=0.0,
        ge=0,
        le=MAX_HEIGHT,
        description="Metres above the ground; 0 leaves it to the camera file.",
    )
    drivable: tuple[str, ...] = Field(
        default=(), description="The classes that the robot may drive on."
    )
    range_max: float = Field(default=0.0, ge=0, description="Metres; 0 is 7 camera heights.")
    ground_frame: str = Field(
        default=GROUND_FRAME, min_length=1, description="The frame of scan and costmap/*."
    )
    camera_latency: float = Field(
        default=0.0,
        ge=0,
        le=5,
        description="Seconds from capture to the frame's stamp; scan and costmap/* go back by it.",
    )
    max_frame_age: float = Field(
        default=0.5, gt=0, description="Seconds from its stamp until a frame is stale."
    )
    check_frozen: bool = Field(
        default=True, description="Whether a repeated frame is a fault; false for a simulator."
    )
    sync_tolerance: float = Field(
        default=SYNC_TOLERANCE, ge=0, description="Seconds between the stamps of a rig's frames."
    )
    autostart: bool = Field(
        default=True, description="Configure and activate without a lifecycle manager."
    )

    @field_validator("drivable", mode="before")
    @classmethod
    def _split(cls, value: Any) -> Any:
        return split_names(value) if isinstance(value, str) else value or ()


def declare(node: Node) -> None:
    for name, field in Parameters.model_fields.items():
        # Any type is let in, so that `camera_height:=1` works and a bad value gets our message.
        descriptor = ParameterDescriptor(description=field.description, dynamic_typing=True)
        node.declare_parameter(name, "" if field.default == () else field.default, descriptor)
    # ROS ignores undeclared names. A file may hold other nodes' too, so only near misses count.
    for name in node._parameter_overrides.keys() - Parameters.model_fields.keys():
        if nearest := difflib.get_close_matches(name, Parameters.model_fields, 1, cutoff=0.85):
            raise InputError(f"Unknown parameter '{name}'. Did you mean '{nearest[0]}'?")


def read(node: Node, changes: dict[str, Any] | None = None) -> Parameters:
    values = {name: node.get_parameter(name).value for name in Parameters.model_fields}
    return validate(Parameters, values | (changes or {}), "Parameter")
