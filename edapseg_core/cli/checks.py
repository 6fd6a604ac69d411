"""The usual traps of an installation, for `edapseg doctor`."""

import os
import sys
from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np

from edapseg_core.cli.options import street_frames
from edapseg_core.errors import BackendError
from edapseg_core.runtime import Segmenter
from edapseg_core.runtime.backends import BACKENDS, has_nvidia_gpu


class Finding(NamedTuple):
    level: Literal["ok", "absent", "problem"]
    text: str


def numpy_suits_ros() -> Finding:
    distro = os.environ.get("ROS_DISTRO")
    if distro in ("humble", "iron", "jazzy", "kilted") and not np.__version__.startswith("1."):
        return Finding(
            "problem",
            f"NumPy {np.__version__} breaks cv_bridge on ROS {distro}; run `pip uninstall numpy` "
            "to uncover the system's own.",
        )
    return Finding("ok", f"Python {sys.version.split()[0]} with NumPy {np.__version__}.")


def ros() -> Finding:
    if not find_spec("rclpy"):
        return Finding(
            "absent", "ROS 2; source it, or on a machine without it: pip install '.[ros]'"
        )
    if not find_spec("vision_msgs"):
        return Finding(
            "absent", "vision_msgs, so no label_info topic; apt install ros-$ROS_DISTRO-vision-msgs"
        )
    return Finding("ok", "rclpy and vision_msgs.")


def colcon_scripts() -> Iterator[Finding]:
    """A colcon-built script runs the Python that ran colcon, whichever environment is active."""
    for prefix in filter(None, os.environ.get("AMENT_PREFIX_PATH", "").split(os.pathsep)):
        if (script := Path(prefix, "lib/edapseg_ros/panoramic_node")).is_file():
            python = Path(script.read_text().partition("\n")[0].removeprefix("#!"))
            if sys.prefix != sys.base_prefix and python.parent != Path(sys.executable).parent:
                yield Finding(
                    "problem",
                    f"colcon ignored this environment: the node runs {python}. Build again with "
                    "`python -m colcon build`.",
                )
            else:
                yield Finding("ok", f"The built node runs {python}.")


def training() -> Finding:
    if find_spec("lightning"):
        return Finding("ok", "Training is installed.")
    return Finding("absent", "Training, which a robot does not need: pip install '.[train]'")


def backends(model: str, camera: str, size: str) -> Iterator[Finding]:
    working = False
    for name in BACKENDS:
        try:
            segmenter = Segmenter(model, camera, name)
        except BackendError as error:
            unused_gpu = name == "tensorrt" and has_nvidia_gpu()
            yield (
                Finding("problem", f"The GPU is unused. {error}")
                if unused_gpu
                else Finding("absent", str(error))
            )
            continue
        try:
            segmenter(street_frames(segmenter, size))
        except BackendError as error:
            yield Finding("problem", str(error))
        else:
            working = True
            yield Finding(
                "ok", f"{segmenter.backend} has an engine for {size} that passes the probe."
            )
    if not working:
        yield Finding("problem", "No backend works; install one of those above.")
