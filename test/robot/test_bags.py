from fractions import Fraction
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from cameras import simulate
from rosbags.highlevel import AnyReader
from rosbags.rosbag2 import StoragePlugin, Writer

from edapseg_core.media.bag_reader import TYPES
from edapseg_core.media.encodings import to_rgb
from edapseg_core.media.frame_sets import stamp_of
from edapseg_core.media.images import encode_image
from edapseg_core.media.messages import COMPRESSED, NAVIGATION_TOPICS, Messages

STAMPS = [10**9 + 10**8 * step for step in range(5)]


def make(name, /, **fields):
    return TYPES.types[name](**fields)


build = Messages(make)


def record(path, topics, storage=StoragePlugin.MCAP):
    with Writer(Path(path), version=8, storage_plugin=storage) as writer:
        for topic, messages in topics.items():
            connection = writer.add_connection(topic, messages[0].__msgtype__, typestore=TYPES)
            for message in messages:
                writer.write(
                    connection,
                    stamp_of(message) + 5,
                    TYPES.serialize_cdr(message, message.__msgtype__),
                )


def play(path):
    topics = {}
    with AnyReader([Path(path)]) as reader:
        for connection, _, raw in reader.messages():
            topics.setdefault(connection.topic, []).append(
                reader.deserialize(raw, connection.msgtype)
            )
    return topics


def encoded(kind, frames, late=0):
    headers = [build.header(stamp + late, "camera") for stamp in STAMPS]
    if kind == "raw":
        return list(map(build.image, headers, frames))
    if kind == "jpeg":
        payloads = [encode_image(frame, ".jpg") for frame in frames]
    else:
        encoder = av.CodecContext.create("libx264", "w")
        encoder.width, encoder.height, encoder.pix_fmt = 640, 320, "yuv420p"
        encoder.time_base, encoder.options = Fraction(1, 10), {"bf": "0", "crf": "10"}
        pictures = [av.VideoFrame.from_ndarray(frame, "rgb24") for frame in frames]
        payloads = [
            bytes(packet) for picture in [*pictures, None] for packet in encoder.encode(picture)
        ]
    return [
        make(COMPRESSED, header=header, format=kind, data=np.frombuffer(payload, np.uint8))
        for header, payload in zip(headers, payloads, strict=True)
    ]


@pytest.fixture(scope="module")
def frames(street):
    return [np.roll(cv2.resize(street.rgb, (640, 320)), 80 * step, axis=1) for step in range(5)]


@pytest.mark.parametrize("storage", [StoragePlugin.MCAP, StoragePlugin.SQLITE3])
@pytest.mark.parametrize("kind", ["raw", "jpeg", "h264"])
def test_a_bag_gives_a_bag_with_the_nodes_topics(edapseg, segmenter, frames, kind, storage):
    record("drive", {"/camera/image": encoded(kind, frames)}, storage)
    assert edapseg("segment", "drive", "--out", "out")[0] == 0
    topics = play("out/drive_pano")
    assert "/pano/scan" not in topics
    if storage == StoragePlugin.MCAP:  # the raw masks alone are four times this
        assert Path("out/drive_pano/drive_pano.mcap").stat().st_size < 5 * 640 * 320
    assert topics["/pano/label_info"][0].class_map[3].class_name == "road"
    assert [stamp_of(message) for message in topics["/pano/unknown"]] == STAMPS
    for message, frame in zip(topics["/pano/semantic"], frames, strict=True):
        assert message.header.frame_id == "camera"
        assert np.mean(to_rgb(message)[..., 0] == segmenter(frame).semantic) > 0.97


def test_topic_picks_among_several_and_a_bad_frame_is_skipped(edapseg, frames):
    good, damaged = encoded("raw", frames), encoded("raw", frames)
    damaged[2].data = damaged[2].data[:10]
    record("drive", {"/front": good, "/rear": damaged})
    assert "--topic: /front, /rear" in edapseg("segment", "drive", "--out", "out")[2]
    assert (
        "Did you mean '/rear'" in edapseg("segment", "drive", "--out", "out", "--topic", "/rea")[2]
    )
    status, _, errors = edapseg("segment", "drive/drive.mcap", "--out", "out", "--topic", "rear")
    assert status == 1
    assert "at 1.200 s" in errors
    assert len(play("out/drive_pano")["/pano/semantic"]) == 4


def test_a_rig_with_camera_info_gives_scans(edapseg, street):
    focal = 500 / np.tan(np.radians(55))
    info = make(
        "sensor_msgs/msg/CameraInfo",
        header=build.header(STAMPS[0], "camera"),
        width=1000,
        height=900,
        distortion_model="plumb_bob",
        d=np.zeros(5),
        k=np.array([focal, 0, 499.5, 0, focal, 449.5, 0, 0, 1]),
        r=np.eye(3).ravel(),
        p=np.zeros(12),
        binning_x=0,
        binning_y=0,
        roi=make(
            "sensor_msgs/msg/RegionOfInterest",
            x_offset=0,
            y_offset=0,
            height=0,
            width=0,
            do_rectify=False,
        ),
    )
    topics, lenses = {}, ""
    for index, frame in enumerate(simulate("rig", street.rgb)[1][:2]):
        # The last two frames are alike: a frozen camera.
        topics[f"/cam{index}/image"] = encoded(
            "raw", [frame ^ min(n, 3) for n in range(5)], index * 10**6
        )
        topics[f"/cam{index}/camera_info"] = [info]
        lenses += f"- {{topic: /cam{index}/image, yaw: {90 * index}, pitch: 10}}\n"
    record("drive", topics)
    Path("rig.yaml").write_text(f"type: rig\nlenses:\n{lenses}")
    options = ("--camera", "rig.yaml", "--camera-height", "1", "--drivable", "road")
    assert edapseg("segment", "drive", "--out", "out", *options)[0] == 0
    topics = play("out/drive_pano")
    assert len(topics["/pano/panorama"]) == 5
    assert [len(topics[f"/pano/{name}"]) for name in NAVIGATION_TOPICS] == [4] * 4
    ranges = topics["/pano/scan"][0].ranges
    assert np.isnan(ranges[:150]).all()
    assert ranges[384] == pytest.approx(
        street.ranges[480:, 480][street.labels[480:, 480] == 3].max(), rel=0.1
    )


def test_an_unfinished_bag_is_explained_and_leaves_nothing(edapseg, frames):
    record("drive", {"/image": encoded("raw", frames)})
    Path("drive/metadata.yaml").unlink()
    Path("drive/drive.mcap").write_bytes(Path("drive/drive.mcap").read_bytes()[:900_000])
    status, _, errors = edapseg("segment", "drive", "--out", "out")
    assert status == 1
    assert "recording was cut off" in errors
    assert [path.name for path in Path("out").iterdir()] == ["labels.json"]
