"""rclpy's side of `edapseg_core.media.messages`."""

import importlib
from array import array
from functools import cache
from typing import Any

import numpy as np


@cache
def message_class(name: str) -> Any:
    """For a name such as `sensor_msgs/msg/Image`."""
    package, _, kind = name.split("/")
    return getattr(importlib.import_module(f"{package}.msg"), kind)


def make_message(name: str, /, **fields: Any) -> Any:
    message = message_class(name)()
    for field, value in fields.items():
        if isinstance(value, np.ndarray):
            _fill(getattr(message, field), value)
        else:
            setattr(message, field, value)
    return message


def _fill(field: "array[Any]", values: np.ndarray) -> None:
    # One copy. Assigning to the field makes a second, and from bytes it checks every element.
    field.frombytes(values.data.cast("B"))
