"""The real node, over real DDS on this machine."""

import json
import signal
import zipfile

import cv2
import numpy as np
import pytest
from cameras import simulate
from lifecycle_msgs.msg import Transition
from lifecycle_msgs.srv import ChangeState, GetState
from rcl_interfaces.srv import DescribeParameters, SetParameters
from rclpy.parameter import Parameter
from rclpy.qos import qos_profile_sensor_data

from edapseg_core.media.encodings import to_rgb
from edapseg_core.media.frame_sets import stamp_of
from edapseg_core.media.images import encode_image
from edapseg_core.media.messages import COMPRESSED, IMAGE_TOPICS, MASKS, NAVIGATION_TOPICS
from edapseg_core.runtime.model_file import INFO, write_model_file
from edapseg_ros.diagnostics import ERROR, OK
from edapseg_ros.messages import make_message
from edapseg_ros.outputs import LATCHED

DRIVING = {"camera": "equirect", "camera_height": 1, "drivable": ["road"]}


@pytest.fixture(scope="module")
def rgb(street):
    return cv2.resize(street.rgb, (960, 480), interpolation=cv2.INTER_AREA)


def set_parameter(robot, name, value):
    parameter = Parameter(name, value=value).to_parameter_msg()
    return robot.call("set_parameters", SetParameters, parameters=[parameter]).results[0]


def test_every_topic_carries_the_segmenters_result(robot, segmenter, street):
    topics, camera = [*IMAGE_TOPICS, *NAVIGATION_TOPICS], robot.start(**DRIVING).camera()
    for topic in topics:
        robot.listen(topic)
    frame, *messages = robot.answer(camera, lambda: robot.frame(street.rgb), *topics)
    heard, expected = dict(zip(topics, messages, strict=True)), segmenter(to_rgb(frame))
    for topic in MASKS:
        assert (heard[topic].encoding, heard[topic].header.frame_id) == ("mono8", "lens")
        assert np.mean(to_rgb(heard[topic])[..., 0] == getattr(expected, topic)) > 0.999
    assert cv2.absdiff(to_rgb(heard["overlay"]), to_rgb(heard["overlay/compressed"])).mean() < 3

    scan, cloud, mask = heard["scan"], heard["costmap/points"], heard["costmap/mask"]
    assert scan.header.frame_id == cloud.header.frame_id == "pano_ground"
    assert scan.angle_max == pytest.approx(-scan.angle_min, abs=1e-4)
    assert (scan.range_max, max(scan.ranges)) == (7, np.inf)
    assert (cloud.width, cloud.height) == (mask.width, mask.height) == (512, 112)
    assert np.frombuffer(cloud.data, np.float32).reshape(112, 512, 3)[-1, 128] == pytest.approx(
        [0, 0.84, 0], abs=0.01
    )

    robot.listen("labels", "std_msgs/msg/String", LATCHED)  # late, and it still gets them
    robot.until(lambda: robot.heard["labels"])
    assert [
        c["name"] for c in json.loads(robot.heard["labels"][0].data)["classes"]
    ] == segmenter.class_names

    robot.process.send_signal(signal.SIGINT)
    assert robot.process.wait(5) == 0
    assert "Traceback" not in robot.log


def test_it_follows_a_camera_that_changes_reliability_size_and_type(robot, rgb):
    def jpeg():
        data = np.frombuffer(encode_image(rgb, ".jpg"), np.uint8)
        return make_message(COMPRESSED, header=robot.frame(rgb).header, format="jpeg", data=data)

    robot.start().listen("semantic")
    for options, frame, width in [
        ({"qos": qos_profile_sensor_data}, lambda: robot.frame(rgb[::4, ::4]), 240),
        ({}, lambda: robot.frame(rgb[:, :500]), 500),
        ({"kind": COMPRESSED}, jpeg, 960),
    ]:
        camera = robot.camera(**options)
        assert robot.answer(camera, frame, "semantic")[1].width == width
        robot.node.destroy_publisher(camera)


def test_it_follows_a_best_effort_camera_on_a_remapped_topic(robot, rgb):
    robot.start("-r", "image_raw:=lens", "-r", "lens:=elsewhere").listen("semantic")
    camera = robot.camera("lens", qos=qos_profile_sensor_data)
    robot.answer(camera, lambda: robot.frame(rgb[::4, ::4]), "semantic")


def test_it_names_the_topic_it_waits_for_and_idles_without_a_subscriber(robot, rgb):
    robot.start().camera("elsewhere/image")
    robot.until(lambda: f"{robot.namespace}/elsewhere/image" in robot.status.message)
    assert f"Waiting for images on {robot.namespace}/image_raw" in robot.log
    assert "/semantic" not in robot.status.message
    assert robot.status.level == ERROR
    camera = robot.camera()
    robot.until(lambda: "Idle" in robot.status.message, lambda: camera.publish(robot.frame(rgb)))
    assert "camera=auto" not in robot.log  # no frame has been looked at


def test_a_bad_frame_is_skipped_and_a_burst_ends_on_the_newest(robot, rgb):
    camera, bad = robot.start().camera(qos=50), robot.frame(rgb)
    robot.listen("semantic")
    bad.step = 7
    robot.until(lambda: "step of 7" in robot.status.message, lambda: camera.publish(bad))
    robot.answer(camera, lambda: robot.frame(rgb), "semantic")
    robot.heard["semantic"].clear()
    burst = [robot.frame(rgb[::4, ::4]) for _ in range(40)]
    for frame in burst:
        camera.publish(frame)
    robot.until(lambda: stamp_of(burst[-1]) in map(stamp_of, robot.heard["semantic"]))
    assert len(robot.heard["semantic"]) < 20
    robot.until(
        lambda: "Dropping frames" in robot.status.message, lambda: [*map(camera.publish, burst[:9])]
    )


def test_there_is_no_scan_until_drivable_is_set_and_it_changes_live(robot, rgb):
    camera = robot.start(camera="equirect", camera_height=1.0).camera()
    robot.listen("scan")
    robot.until(
        lambda: "until you set drivable" in robot.status.message,
        lambda: camera.publish(robot.frame(rgb)),
    )
    assert not robot.heard["scan"]
    for drivable, furthest in [(["road"], np.inf), ("sidewalk", 0.84)]:
        assert set_parameter(robot, "drivable", drivable).successful
        scan = robot.answer(camera, lambda: robot.frame(rgb), "scan")[1]
        assert max(scan.ranges) == pytest.approx(furthest, 0.01)
    assert "Did you mean 'road'" in set_parameter(robot, "drivable", ["raod"]).reason
    assert "cannot be deleted" in set_parameter(robot, "drivable", None).reason
    assert "unconfigured" in set_parameter(robot, "camera_height", 2.0).reason

    assert set_parameter(robot, "camera_latency", 0.25).successful
    robot.listen("semantic")
    stamp = stamp_of(robot.answer(camera, lambda: robot.frame(rgb), "semantic")[0])
    robot.until(lambda: stamp - 250_000_000 in map(stamp_of, robot.heard["scan"]))


def test_a_faulty_frame_gets_masks_but_no_scan_and_no_cloud(robot, rgb):
    camera = robot.start(**DRIVING).camera()
    for topic in ("semantic", "scan", "costmap/points"):
        robot.listen(topic)
    robot.answer(camera, lambda: robot.frame(rgb), "scan", "costmap/points")
    faults = {
        "black": lambda: robot.frame(rgb // 50),
        "blinded": lambda: robot.frame(rgb | 250),
        "stale": lambda: robot.frame(rgb, age=60),
        "frozen": lambda: robot.frame(rgb, live=False),
    }
    faulty = set()
    for fault, frame in faults.items():
        robot.until(lambda: fault in robot.status.message, lambda: camera.publish(frame()))  # noqa: B023
        faulty.add(stamp_of(robot.answer(camera, frame, "semantic")[0]))
    assert set_parameter(robot, "check_frozen", False).successful
    robot.answer(camera, faults["frozen"], "scan", "costmap/points")
    assert faulty.isdisjoint(map(stamp_of, robot.heard["scan"] + robot.heard["costmap/points"]))
    robot.until(lambda: robot.status.level != ERROR, lambda: camera.publish(robot.frame(rgb)))


def test_diagnostics_tell_of_latency_and_a_mostly_unknown_view(robot, segmenter, tmp_path):
    with zipfile.ZipFile(segmenter.model.path) as archive:
        members = {name: archive.read(name) for name in archive.namelist() if name != INFO}
    wary = segmenter.model.info.model_copy(update={"unknown_threshold": 0})
    write_model_file(tmp_path / "wary.edapseg", wary, members)
    noise = (
        np.random.default_rng(0).integers(0, 255, (24, 32, 3), np.uint8).repeat(8, 0).repeat(8, 1)
    )
    camera = robot.start(model=str(tmp_path / "wary.edapseg")).camera()
    robot.listen("unknown")
    robot.until(
        lambda: "mostly unknown" in robot.status.message,
        lambda: camera.publish(robot.frame(noise, age=1)),
    )
    assert "High latency" in robot.status.message
    assert robot.status.level != OK


def test_a_rig_with_camera_info(robot, street, tmp_path):
    lenses = "".join(f"- {{topic: cam{i}/image, yaw: {90 * i}, pitch: 10}}\n" for i in range(4))
    (tmp_path / "rig.yaml").write_text(f"type: rig\nlenses:\n{lenses}")
    robot.start(**{**DRIVING, "camera": str(tmp_path / "rig.yaml")})
    frames = [frame[::2, ::2] for frame in simulate("rig", street.rgb)[1]]
    cameras = [robot.camera(f"cam{i}/image") for i in range(4)]
    info_type, focal = "sensor_msgs/msg/CameraInfo", 500 / np.tan(np.radians(55))
    infos = [robot.camera(f"cam{i}/camera_info", info_type) for i in range(4)]
    info = make_message(
        info_type, width=1000, height=900, k=[focal, 0.0, 499.5, 0.0, focal, 449.5, 0.0, 0.0, 1.0]
    )

    def send(spread):
        stamp = robot.node.get_clock().now().nanoseconds
        for index, (camera, frame) in enumerate(zip(cameras, frames, strict=True)):
            message = robot.frame(frame)
            message.header = robot.build.header(stamp + int(index * spread * 1e9), "rig")
            infos[index].publish(info)
            camera.publish(message)

    robot.listen("scan")
    robot.listen("panorama")
    robot.until(lambda: "sync_tolerance" in robot.status.message, lambda: send(5))
    robot.until(lambda: robot.heard["scan"] and robot.heard["panorama"], lambda: send(0.004))
    expected = cv2.resize(street.rgb, (2048, 1024))
    assert cv2.absdiff(to_rgb(robot.heard["panorama"][-1]), expected)[400:700].mean() < 5
    assert not np.isnan(robot.heard["scan"][-1].ranges).any()


def test_the_lifecycle_by_hand(robot, rgb):
    def change(*labels):
        for label in labels:
            assert robot.call(
                "change_state", ChangeState, transition=Transition(label=label)
            ).success

    camera = robot.start(autostart=False).camera()
    robot.listen("semantic")
    assert robot.call("get_state", GetState).current_state.label == "unconfigured"
    assert (
        robot.call("describe_parameters", DescribeParameters, names=["camera_latency"])
        .descriptors[0]
        .description
    )
    for _ in range(2):
        change("configure", "activate")
        robot.answer(camera, lambda: robot.frame(rgb), "semantic")
        change("deactivate")
        robot.until(
            lambda: not camera.get_subscription_count() and "Not active" in robot.status.message
        )
        change("cleanup")
        assert set_parameter(robot, "backend", "onnxruntime").successful
    assert "chose" in robot.log


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"model": "absent.edapseg"}, "No model or file named 'absent.edapseg'"),
        ({"camera_height": "tall"}, "camera_height: Input should be a valid number"),
        ({"camera_heigth": 1.0}, "Did you mean 'camera_height'"),
        ({"drivable": "lava", "backend": "onnxruntime"}, "'lava' cannot be drivable"),
    ],
)
def test_a_bad_parameter_stops_start_up_with_one_line(robot, parameters, message):
    assert robot.start(**parameters).process.wait(40) == 1
    (line,) = robot.log.splitlines()
    assert message in line


def test_an_unforeseen_error_in_configure_is_logged(robot, tmp_path, monkeypatch):
    (tmp_path / "onnxruntime.py").write_text("raise ValueError('a broken library')")
    monkeypatch.setenv("PYTHONPATH", str(tmp_path), prepend=":")
    assert robot.start(backend="onnxruntime").process.wait(40) == 1
    assert "ValueError: a broken library" in robot.log
