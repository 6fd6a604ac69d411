import json
import re
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
from PIL import Image

from edapseg_core.cli import checks
from edapseg_core.media.images import read_label, write_image
from edapseg_core.media.street import CLASSES


@pytest.fixture(scope="module")
def small(street):
    return cv2.resize(street.rgb, (640, 320), interpolation=cv2.INTER_AREA)


def names(folder):
    return sorted(
        str(path.relative_to(folder)) for path in Path(folder).rglob("*") if path.is_file()
    )


def test_an_image_gives_the_segmenters_masks(edapseg, segmenter, small):
    write_image(Path("straße 1.PNG"), small)
    assert edapseg("segment", "straße 1.PNG", "--out", "out")[0] == 0
    assert names("out") == [
        "labels.json",
        "straße 1_overlay.jpg",
        "straße 1_semantic.png",
        "straße 1_unknown.png",
    ]
    assert np.array_equal(read_label(Path("out/straße 1_semantic.png")), segmenter(small).semantic)
    assert np.array_equal(read_label(Path("out/straße 1_unknown.png")), segmenter(small).unknown)
    road = json.loads(Path("out/labels.json").read_text())["classes"][3]
    assert road == {"id": 3, "name": "road", "color": [128, 64, 128], "ground": True}


def test_files_as_people_save_them_give_the_same_masks(edapseg, segmenter, small):
    Path("in").mkdir()
    picture, turned = Image.fromarray(small), Image.Exif()
    turned[0x112] = 6
    picture.convert("RGBA").save("in/alpha.png")
    picture.save("in/lossless.webp", lossless=True)
    picture.save("in/plain.tiff")
    picture.rotate(90, expand=True).save("in/turned.png", exif=turned)
    cv2.imwrite("in/deep.png", small[..., ::-1] * np.uint16(257))
    Path("in/notes.txt").write_text("stray")
    Path("in/._alpha.png").write_text("a resource fork")
    assert edapseg("segment", "in", "--out", "out")[0] == 0
    masks = [read_label(path) for path in Path("out").glob("*_semantic.png")]
    assert np.array_equal(masks, [segmenter(small).semantic] * 5)


def test_nothing_overwrites_an_input_or_another_output(edapseg, small):
    inputs = ["a/x.png", "a/x.jpg", "b/x.png", "a/y.png", "a/y_semantic.png"]
    for name in inputs:
        write_image(Path(name), small)
    before = Path("a/y_semantic.png").read_bytes()
    assert edapseg("segment", "a", "b", "--out", "a")[0] == 0
    assert len(list(Path("a").glob("*_overlay.jpg"))) == len(inputs)
    assert Path("a/y_semantic.png").read_bytes() == before


def test_a_second_run_does_not_segment_its_own_outputs(edapseg, small):
    write_image(Path("in/day/x.png"), small)
    for _ in range(2):
        assert edapseg("segment", "in", "--out", "in/out")[0] == 0
        assert len(names("in/out/day")) == len(names("in/out")) - 1 == 3


def test_a_corrupt_file_is_named_and_the_rest_are_done(edapseg, small):
    for name in ("a.png", "b.jpg", "c.png"):
        write_image(Path("in", name), small)
    Path("in/b.jpg").write_bytes(Path("in/b.jpg").read_bytes()[:9000])
    status, _, errors = edapseg("segment", "in", "--out", "out")
    assert status == 1
    assert "b.jpg is damaged" in errors
    assert len(names("out")) == 7


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["segment", "absent", "--out", "out"], "absent does not exist"),
        (["segment", ".", "--out", "out"], "holds no images"),
        (["bench", "--backend", "openvin"], "Did you mean 'openvino'"),
        (["bench", "--camera", "insta"], "Did you mean 'insta360'"),
        (["bench", "--size", "big"], "WIDTHxHEIGHT"),
        (["evaluate", "camvd:."], "Did you mean 'camvid'"),
        (["evaluate", "camvid:."], "expects <split>/"),
    ],
)
def test_a_mistake_gets_one_line(edapseg, arguments, message):
    status, _, errors = edapseg(*arguments)
    assert status == 1
    assert message in errors.splitlines()[-1]


def test_a_video_gives_masks_and_an_overlay_video(edapseg, segmenter, small):
    with av.open("drive.mp4", "w") as container:
        stream = container.add_stream("libx264", 12, {"crf": "10"}, width=640, height=320)
        for step in range(6):
            container.mux(
                stream.encode(av.VideoFrame.from_ndarray(np.roll(small, 80 * step, 1), "rgb24"))
            )
        container.mux(stream.encode())
    Path("broken.mp4").write_bytes(b"not a video")
    status, _, errors = edapseg("segment", "broken.mp4", "drive.mp4", "--out", "out")
    assert status == 1
    assert "broken.mp4 is damaged" in errors
    assert len(names("out")) == 2 * 6 + 2
    expected = segmenter(np.roll(small, 400, 1)).semantic
    assert np.mean(read_label(Path("out/drive_semantic/000005.png")) == expected) > 0.97
    with av.open("out/drive_overlay.mp4") as container:
        assert [frame.time for frame in container.decode(video=0)] == pytest.approx(
            np.arange(6) / 12
        )
    assert "exists already" in edapseg("segment", "drive.mp4", "--out", "out")[2]


def test_evaluate_scores_each_domain_and_keeps_names_as_text(edapseg, street):
    for domain in ("day", "<b>night"):
        write_image(Path(f"set/images/{domain}/<i>.png"), street.rgb[300:660])
        write_image(Path(f"set/masks/{domain}/<i>.png"), street.labels[300:660])
    Path("set/classes.txt").write_text("\r\n".join(CLASSES), "utf-8-sig")
    scores = json.loads(edapseg("evaluate", "folder:set", "--json")[1])
    assert scores["iou"]["road"] > 90
    assert scores["iou"]["cyclist"] is None
    assert scores["domains"]["day"]["h_score"] == scores["h_score"] > 0
    assert "H-score" in edapseg("evaluate", "set")[1]
    page = Path("edapseg_report.html").read_text()
    assert "&lt;b&gt;night/&lt;i&gt;.png" in page
    assert "<b>" not in page
    assert page.count("<img") == 6


def test_the_shipped_models_scores(edapseg, data):
    assert json.loads(edapseg("evaluate", f"camvid:{data}/camvid", "--json")[1])["miou"] >= 61
    assert (
        json.loads(edapseg("evaluate", f"road_obstacles:{data}/road_obstacles", "--json")[1])["ap"]
        >= 85
    )


def test_bench_gives_parameters_macs_and_a_rate(edapseg):
    status, out, _ = edapseg("bench", "--seconds", "0", "--size", "640x480")
    assert status == 0
    assert all(word in out for word in ("M parameters", "GMACs", "a second"))


def test_doctor_checks_each_backend(edapseg):
    out = edapseg("doctor", "--size", "640x480")[1]
    assert re.search(r"ok +\w+ \(\w+\) has an engine for 640x480 that passes the probe", out)
    assert all(name in out for name in ("openvino", "onnxruntime"))
    if find_spec("onnxruntime"):
        assert "ok      onnxruntime (fp32) has an engine for 640x480 that passes the probe" in out


def test_doctor_finds_the_usual_traps(edapseg, monkeypatch, tmp_path):
    (script := tmp_path / "lib/edapseg_ros/panoramic_node").parent.mkdir(parents=True)
    script.write_text("#!/usr/bin/python3\n")
    monkeypatch.setenv("AMENT_PREFIX_PATH", str(tmp_path))
    monkeypatch.setenv("ROS_DISTRO", "humble")
    monkeypatch.setattr(checks.np, "__version__", "2.1.0")
    monkeypatch.setattr(checks, "has_nvidia_gpu", lambda: True)
    monkeypatch.setitem(sys.modules, "edapseg_core.runtime.backends.tensorrt", None)
    status, out, _ = edapseg("doctor", "--size", "640x480")
    assert status == 1
    assert all(trap in out for trap in ("breaks cv_bridge", "colcon ignored", "GPU is unused"))


def test_help_imports_nothing_heavy():
    script = "import sys, edapseg_core.cli; print({'numpy', 'cv2', 'pydantic'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"
