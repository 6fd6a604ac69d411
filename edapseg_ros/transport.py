"""Environment variables that make large images fast, where the user has not chosen otherwise."""

import shutil
from collections.abc import Mapping
from pathlib import Path

_SEGMENT_BYTES = 64 * 2**20  # as in the profile
_USERS_CHOICE = (
    "FASTRTPS_DEFAULT_PROFILES_FILE",
    "FASTDDS_DEFAULT_PROFILES_FILE",
    "FASTDDS_BUILTIN_TRANSPORTS",
    "ROS_DISCOVERY_SERVER",
)


def config_folder() -> Path:
    """In a checkout, or else in the `share` folder of the prefix that holds this package."""
    here = Path(__file__).resolve()
    folders = [
        here.parents[1] / "config",
        *(prefix / "share/edapseg_ros/config" for prefix in here.parents),
    ]
    return next(folder for folder in folders if (folder / "fastdds_shm.xml").is_file())


def fast_transport(environment: Mapping[str, str]) -> dict[str, str]:
    """What to add to `environment` for a process that publishes or receives frames."""
    # Otherwise glibc returns each frame's memory to the kernel, and faults it in again.
    wanted = {
        "MALLOC_MMAP_THRESHOLD_": str(128 * 2**20),
        "MALLOC_TRIM_THRESHOLD_": str(512 * 2**20),
    }
    if (
        "fastrtps" in (environment.get("RMW_IMPLEMENTATION") or "fastrtps")
        and not any(environment.get(name) for name in _USERS_CHOICE)
        and not Path("DEFAULT_FASTRTPS_PROFILES.xml").exists()
        and environment.get("ROS_LOCALHOST_ONLY") != "1"  # the profile's UDP would undo it
        and shutil.disk_usage("/dev/shm").free > 4 * _SEGMENT_BYTES  # Docker's default is 64 MB
    ):
        wanted["FASTRTPS_DEFAULT_PROFILES_FILE"] = str(config_folder() / "fastdds_shm.xml")
    return {name: value for name, value in wanted.items() if name not in environment}
