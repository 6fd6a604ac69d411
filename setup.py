"""Metadata stays here: with a [project] table in pyproject.toml, colcon drops the scripts."""

import os
import subprocess
import sys
from glob import glob

from setuptools import find_packages, setup

NAME = "edapseg_ros"


def ros_has_opencv() -> bool:
    """pip cannot see the system's OpenCV, and would hide it behind 140 MB of its own."""
    probe = [sys.executable, "-I", "-c", "import cv2"]  # -I looks past pip's build isolation
    return "ROS_DISTRO" in os.environ and not subprocess.run(probe, capture_output=True).returncode


# Nothing here may replace the NumPy that ROS provides: NumPy 2 breaks cv_bridge for every node.
# OpenCV 4.12 would, and on Humble (Python 3.10, NumPy 1.21.5) so would any usable ONNX Runtime.
ROBOT = [
    "numpy>=1.21.5",
    *([] if ros_has_opencv() else ["opencv-python-headless>=4.5.4,<4.12"]),
    "openvino>=2025.4; platform_machine == 'x86_64' or python_version == '3.10'",
    "onnxruntime>=1.18; platform_machine != 'x86_64' and python_version > '3.10'",
    "av>=14.1",
    "filelock>=3.12",
    "huggingface-hub>=0.30",
    "pillow>=9",
    "pydantic>=2.7",
    "rich>=13",
    "rosbags>=0.10.10",
    "ruamel.yaml>=0.17",
    "safetensors>=0.4",
    "typer>=0.16",
]
EXTRAS = {
    "ros": [
        "ros-rclpy[fastrtps]==7.1.6",
        "ros-sensor-msgs==5.3.6",
        "ros-diagnostic-msgs==5.3.6",
    ],
    "tensorrt": ["tensorrt-cu12>=10.3; platform_machine == 'x86_64'", "cuda-bindings>=12.8,<13"],
    "train": [
        "torch>=2.9",
        "torchvision",
        "lightning>=2.6",
        "timm>=1.0.20",
        "transformers>=5.20,<6",
        "onnx>=1.18",
        "onnxruntime>=1.18",
        "onnxscript>=0.5",
        "nncf>=3.5; platform_machine == 'x86_64'",
        "matplotlib",
        "scikit-learn",
        "tensorboard",
    ],
    "dev": [
        "colcon-common-extensions",
        "setuptools<80",
        "import-linter",
        "mypy",
        "psutil",
        "pytest",
        "pytest-xdist",
        "ruff",
        "tensorrt-rtx-cu12==1.7.1.*; platform_machine == 'x86_64'",
    ],
}

setup(
    name=NAME,
    version="0.1.0",
    description="360° semantic segmentation for ROS 2 that also marks obstacles it has never seen",
    license="Apache-2.0 AND CC-BY-NC-4.0",
    python_requires=">=3.10",
    packages=find_packages(include=["edapseg_core*", "edapseg_ros*"]),
    package_data={
        "edapseg_core": ["py.typed", "weights/*", "geometry/presets/*", "training/recipes/*"]
    },
    data_files=[
        ("share/ament_index/resource_index/packages", [f"resource/{NAME}"]),
        (f"share/{NAME}", ["package.xml"]),
        (f"share/{NAME}/launch", glob("launch/*.launch.py")),
        (f"share/{NAME}/config", glob("config/*")),
    ],
    install_requires=ROBOT,
    extras_require=EXTRAS,
    entry_points={
        "console_scripts": [
            "edapseg = edapseg_core.cli:main",
            "panoramic_node = edapseg_ros.panoramic_node:main",
            "demo_camera = edapseg_ros.demo_camera:main",
        ]
    },
)
