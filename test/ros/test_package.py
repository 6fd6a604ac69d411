"""The files around the node: its configuration, its colcon package and the demo."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from ruamel.yaml import YAML

from edapseg_core.geometry.camera import load_camera
from edapseg_core.geometry.ground import GroundGrid
from edapseg_core.geometry.view_choice import make_view
from edapseg_core.geometry.views import Band
from edapseg_core.media.images import read_image, write_image
from edapseg_core.media.messages import IMAGE_TOPICS, NAVIGATION_TOPICS
from edapseg_ros import transport
from edapseg_ros.parameters import Parameters

ROOT = Path(__file__).parents[2]
PROFILE = "FASTRTPS_DEFAULT_PROFILES_FILE"


def config(name):
    return YAML(typ="safe").load(ROOT / "config" / name)


def test_the_nav2_example_suits_the_nodes_scan():
    camera = load_camera(ROOT / "config/camera.yaml")
    grid = GroundGrid(make_view(camera, Band(), [(1920, 960)]), camera.height)
    scan = grid.scan(np.zeros((112, 512), np.uint8), np.zeros(256, bool))  # blocked all around
    costmap = config("nav2.yaml")["local_costmap"]["local_costmap"]["ros__parameters"]
    layer = costmap["pano_layer"]
    source = layer[layer["observation_sources"]]
    assert NAVIGATION_TOPICS[source["topic"].removeprefix("/pano/")].endswith(source["data_type"])
    assert source["obstacle_max_range"] < source["raytrace_max_range"] <= scan.range_max
    assert source["obstacle_min_range"] <= scan.ranges.max() < source["raytrace_min_range"]
    assert source["clearing"] is source["inf_is_valid"] is True
    assert 0 < source["expected_update_rate"] <= Parameters().max_frame_age
    assert layer["combination_method"] == 1
    for limits in (layer, source):
        assert min(-limits["min_obstacle_height"], limits["max_obstacle_height"]) > 1000
    assert min(costmap["width"], costmap["height"]) >= 2 * source["obstacle_max_range"]


def test_the_example_parameters_are_the_defaults_and_all_are_documented():
    values = config("panoramic.yaml")["/**"]["ros__parameters"]
    assert values.keys() == Parameters.model_fields.keys()
    assert Parameters(**values) == Parameters()
    assert all(f"`{name}`" in (ROOT / "docs/node.md").read_text() for name in values)


def test_rviz_shows_topics_that_exist():
    displays = config("panoramic.rviz")["Visualization Manager"]["Displays"]
    shown = {display["Topic"]["Value"] for display in displays if "Topic" in display}
    assert {"overlay", "scan"} <= shown <= {*IMAGE_TOPICS, *NAVIGATION_TOPICS}


@pytest.mark.parametrize(
    ("environment", "shared_memory", "gets_profile"),
    [
        ({}, 2**31, True),
        ({}, 2**26, False),
        ({PROFILE: "mine.xml", "MALLOC_TRIM_THRESHOLD_": "1"}, 2**31, False),
        ({"RMW_IMPLEMENTATION": "rmw_cyclonedds_cpp"}, 2**31, False),
        ({"FASTDDS_BUILTIN_TRANSPORTS": "UDPv4"}, 2**31, False),
        ({"ROS_LOCALHOST_ONLY": "1"}, 2**31, False),
    ],
)
def test_the_transport_leaves_the_users_choices_alone(
    monkeypatch, environment, shared_memory, gets_profile
):
    usage = shutil.disk_usage("/")._replace(free=shared_memory)
    monkeypatch.setattr(transport.shutil, "disk_usage", lambda _: usage)
    added = transport.fast_transport(environment)
    assert added.keys().isdisjoint(environment)
    assert (PROFILE in added) == gets_profile


@pytest.mark.parametrize("options", [[], ["--symlink-install"]], ids=["copied", "linked"])
def test_colcon_builds_a_node_that_runs(robot, street, tmp_path, options):
    unwanted = shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "data", "runs")
    shutil.copytree(ROOT, tmp_path / "src/edapseg", ignore=unwanted)
    environment = {
        name: value
        for name, value in os.environ.items()
        if name != "PYTHONPATH" or "ROS_DISTRO" in os.environ
    }
    subprocess.run(
        [sys.executable, "-m", "colcon", "build", *options],
        cwd=tmp_path,
        env=environment,
        check=True,
    )
    if not options:
        shutil.rmtree(tmp_path / "src")
    prefix = tmp_path / "install/edapseg_ros"
    assert (prefix / "share/edapseg_ros/launch/panoramic.launch.py").is_file()

    def sourced(*command):
        return ["bash", "-c", '. install/setup.bash && exec "$@"', "-", *map(str, command)]

    where = "import edapseg_ros.transport as t; print(t.config_folder())"
    found = subprocess.check_output(
        sourced(sys.executable, "-c", where), cwd=tmp_path, env=environment, text=True
    )
    for name in ("fastdds_shm.xml", "panoramic.rviz"):
        assert Path(found.strip(), name).samefile(prefix / "share/edapseg_ros/config" / name)
    command = sourced(
        prefix / "lib/edapseg_ros/panoramic_node", "--ros-args", "-r", f"__ns:={robot.namespace}"
    )
    with (
        (tmp_path / "node.log").open("w") as log,
        subprocess.Popen(command, cwd=tmp_path, env=environment, stderr=log) as node,
    ):
        try:
            robot.listen("semantic")
            assert (
                robot.answer(robot.camera(), lambda: robot.frame(street.rgb), "semantic")[1].width
                == 1920
            )
        finally:
            node.terminate()


def test_the_demo_ends_with_a_rate_and_a_picture(street, tmp_path):
    write_image(tmp_path / "it's $mine.jpg", street.rgb[::2, ::2])
    command = [sys.executable, "-m", "edapseg_ros.demo", "--picture", "it's $mine.jpg"]
    rate, overlay = subprocess.check_output(command, cwd=tmp_path, text=True).splitlines()[-2:]
    assert rate.endswith("frames a second at 960x480")
    assert read_image(Path(overlay.removeprefix("Overlay: "))).shape == (480, 960, 3)
