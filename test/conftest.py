import os
from contextlib import ExitStack
from pathlib import Path

import pytest

from edapseg_core import Segmenter
from edapseg_core.cli import main
from edapseg_core.errors import EdapsegError
from edapseg_core.media.street import Street
from edapseg_ros.processes import stay_on_this_machine

if "PYTEST_XDIST_WORKER" in os.environ:  # the workers share the cores
    os.environ.setdefault("OMP_NUM_THREADS", "1")

# Hugging Face's client overflows on a timeout over 24 days, which some set to mean "no limit".
if timeout := os.environ.get("HF_HUB_ETAG_TIMEOUT"):
    os.environ["HF_HUB_ETAG_TIMEOUT"] = str(min(int(timeout), 24 * 3600))


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    os.environ.setdefault("HF_HOME", str(Path.home() / ".cache/huggingface"))
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))
    os.environ["ROS_LOG_DIR"] = str(tmp_path_factory.mktemp("ros_log"))


@pytest.fixture(scope="session")
def data():
    folder = Path(os.environ.get("EDAPSEG_DATA", Path(__file__).parents[2] / "shared/data"))
    if not folder.is_dir():
        pytest.skip("needs the real images; set EDAPSEG_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def street():
    return Street().render()


@pytest.fixture(scope="session")
def segmenter():
    return Segmenter()


@pytest.fixture(scope="session")
def accurate():
    try:
        return Segmenter("accurate")
    except EdapsegError as error:
        if "Cannot fetch" not in str(error):
            raise
        pytest.skip(f"needs Hugging Face: {error}")


@pytest.fixture
def edapseg(capsys, tmp_path, monkeypatch):
    """Runs the command line in a scratch folder; gives its status, output and errors."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        with pytest.raises(SystemExit) as stop:
            main([str(argument) for argument in arguments])
        out, err = capsys.readouterr()
        code = stop.value.code
        return (1, out, err + code) if isinstance(code, str) else (int(code or 0), out, err)

    return run


@pytest.fixture(scope="session")
def ros():
    rclpy = pytest.importorskip("rclpy")
    stay_on_this_machine()
    rclpy.init()
    yield
    rclpy.shutdown()


@pytest.fixture
def robot(ros, tmp_path):
    from ros_robot import Robot

    with ExitStack() as stack:
        yield Robot(tmp_path, stack)
