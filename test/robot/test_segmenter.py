import json
import subprocess
import sys
import zipfile
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from importlib.util import find_spec

import cv2
import numpy as np
import pytest
from cameras import simulate

from edapseg_core import BackendError, InputError, Segmenter
from edapseg_core.geometry.camera import Camera, load_camera, shows_two_lens_circles
from edapseg_core.labels import CAMVID, membership
from edapseg_core.media.images import list_files, read_image
from edapseg_core.media.street import Street
from edapseg_core.runtime import backends
from edapseg_core.runtime.health import FrameCheck
from edapseg_core.runtime.navigation import Navigator
from edapseg_core.runtime.obstacles import unknown_obstacles

OUTPUTS = ("semantic", "unknown", "unknown_score", "confidence")


@pytest.mark.parametrize(
    "size",
    [
        (1920, 960),
        (640, 320),
        (5761, 2880),
        (2048, 400),
        (4000, 16),
        (641, 481),
        (16, 16),
        (480, 1280),
    ],
)
def test_outputs_have_the_frames_size(segmenter, street, size):
    result = segmenter(cv2.resize(street.rgb, size))
    for name in OUTPUTS:
        assert getattr(result, name).shape == size[::-1]
        assert getattr(result, name).dtype == np.uint8


def test_the_street_is_segmented_and_the_rest_is_unobserved(segmenter, street):
    assert segmenter.class_names == [*CAMVID, "unknown"]
    result, band = segmenter(street.rgb), np.s_[327:747]
    assert np.mean(result.semantic[band] == street.labels[band]) > 0.9
    assert np.mean(result.unknown[street.labels == 11] == 255) > 0.8
    assert np.mean(result.unknown[street.labels != 11] == 255) < 0.005
    for outside in (np.s_[:327], np.s_[747:]):
        assert (result.semantic[outside] == 255).all()
        assert not result.unknown[outside].any()


@pytest.mark.parametrize("streams", [1, 3])
@pytest.mark.parametrize("backend", ["openvino", "onnxruntime"])
def test_a_result_outlives_later_calls_and_threads(street, backend, streams):
    if not find_spec(backend):
        pytest.skip(f"needs {backend}")
    segmenter = Segmenter(backend=backend, streams=streams)
    frames = [np.roll(street.rgb, 300 * turn, axis=1) for turn in range(6)]
    expected = [segmenter(frame).semantic for frame in frames]
    with ThreadPoolExecutor(3) as pool:
        results = list(pool.map(segmenter, frames))
    assert all(map(np.array_equal, (result.semantic for result in results), expected))
    assert segmenter.backend.engines_built == 1


def test_prepare_builds_the_engine_that_the_first_frame_uses(street):
    segmenter = Segmenter()
    segmenter.prepare(street.rgb.shape[1::-1])
    assert segmenter.backend.engines_built == 1
    segmenter(street.rgb)
    assert segmenter.backend.engines_built == 1


def test_a_strided_frame_equals_its_copy(segmenter, street):
    frame = street.rgb[:, ::-1, ::-1]
    assert np.array_equal(segmenter(frame).semantic, segmenter(frame.copy()).semantic)


def test_an_obstacle_across_the_seam_is_whole(segmenter):
    scene = Street(obstacles=0)
    scene.add("unknown", -2, 0, (0.6, 0.8, 0.6), (200, 90, 30))
    view = scene.render()
    found = segmenter(view.rgb).unknown == 255
    for side in (np.s_[:, :8], np.s_[:, -8:]):
        assert found[side][view.labels[side] == 11].mean() > 0.9


def test_half_a_turn_rolls_the_masks(segmenter, data):
    agreeing = []
    for path in list_files(data / "amsterdam/images"):
        rgb = cv2.resize(read_image(path), (2048, 1024))
        plain = np.roll(segmenter(rgb).semantic, 1024, axis=1)[:, 960:1088]
        rolled = segmenter(np.roll(rgb, 1024, axis=1)).semantic[:, 960:1088]
        agreeing.append((plain == rolled)[plain != 255])
    assert np.mean(agreeing) >= 0.97


@pytest.mark.parametrize("name", ["dual_fisheye", "rig"])
def test_other_cameras_agree_with_the_panorama(segmenter, data, name):
    agreeing, other = [], None
    for path in list_files(data / "amsterdam/images")[::2]:
        camera, frames = simulate(name, rgb := cv2.resize(read_image(path), (2048, 1024)))
        other = other or Segmenter(camera=camera)
        stitched, direct = other(frames).semantic, segmenter(rgb).semantic
        agreeing.append((stitched == direct)[stitched != 255].mean())
    assert np.mean(agreeing) >= 0.93


def test_a_real_dual_fisheye_frame_stitches_upright(segmenter, data):
    rgb = read_image(data / "dual_fisheye/street.jpg")
    with pytest.raises(InputError, match=r"two lens circles.*insta360"):
        segmenter(rgb)
    result = Segmenter(camera="dual_fisheye")(rgb)
    assert result.panorama.shape == (*result.semantic.shape, 3) == (1024, 2048, 3)
    ground = np.isin(result.semantic, [CAMVID.index("road"), CAMVID.index("sidewalk")])
    assert ground[512:].sum() > 20 * ground[:512].sum()


def test_no_ordinary_frame_is_taken_for_lens_circles(data, street):
    letterboxed = street.rgb.copy()
    letterboxed[:280] = letterboxed[-280:] = 0
    frames = [letterboxed, 0 * street.rgb, *map(read_image, list_files(data / "unlabelled"))]
    assert not any(map(shows_two_lens_circles, frames))


def test_a_rig_says_255_where_it_is_blind(street):
    camera, frames = simulate("rig", street.rgb)
    result = Segmenter(camera=camera.model_copy(update={"lenses": camera.lenses[:2]}))(frames[:2])
    before = frames[0].copy()
    frames[0][:] = 0  # the caller reuses its buffer
    assert (result.semantic[:, 1400:] == 255).all()
    assert (result.semantic[400:700, 400:1200] != 255).all()
    assert not result.unknown[:, 1400:].any()
    assert result.panorama[512, 1024].tolist() == pytest.approx(before[388, 500].tolist(), abs=25)


def test_an_approaching_box_stays_in_the_scan_until_the_blind_ring():
    scene, segmenter = Street(obstacles=0), Segmenter(camera=load_camera("equirect", height=1.0))
    scene.add("unknown", 0.25, -1.5, (0.5, 0.5, 0.5), (170, 125, 80))
    navigator = Navigator(segmenter, ["road"])
    for distance in (6.5, 5, 4, 3, 2, 1.5, 1.1, 0.85):
        ahead = navigator.scan(segmenter(scene.render(x=-distance, y=-1.5).rgb)).ranges[254:258]
        assert ahead.min() == pytest.approx(distance, rel=0.15)


def test_ranges_need_a_camera_its_height_and_drivable_classes(segmenter, street):
    with pytest.raises(InputError, match=r"camera \(.*camera_height.*drivable"):
        Navigator(segmenter, []).scan(segmenter(street.rgb))
    for name in ("raod", "unknown"):
        with pytest.raises(InputError, match="cannot be drivable"):
            Navigator(segmenter, [name])
    pinhole = Segmenter(camera=Camera(type="pinhole", height=1))
    assert "CameraInfo" in Navigator(pinhole, ["road"]).missing()[0]


def test_frames_that_must_not_be_driven_on(segmenter, street):
    def fault(frame, **options):
        return check.fault([frame], segmenter(frame), **options)

    check, one_lens_covered = FrameCheck(), street.rgb.copy()
    one_lens_covered[:, :900] = 4
    assert fault(street.rgb) is None
    assert fault(street.rgb) == "frozen"
    assert fault(street.rgb, check_frozen=False) is None
    assert fault(street.rgb // 40) == fault(one_lens_covered) == "black"
    assert fault(street.rgb | 248) == fault(np.full_like(street.rgb, 120)) == "blinded"


def test_real_frames_by_night_are_not_faults(segmenter, data):
    frames = map(read_image, list_files(data / "unlabelled/panoramas"))
    assert not any(FrameCheck().fault([frame], segmenter(frame)) for frame in frames)


class TestObstacles:
    def find(self, classes, wraps=True):
        return unknown_obstacles(classes, 2, membership(["wall", "road"], ["road"]), wraps)

    def scene(self):
        classes = np.zeros((40, 60), np.uint8)
        classes[30:] = 1
        return classes

    def test_only_what_stands_on_the_ground_counts(self):
        classes = self.scene()
        classes[5:10, 5:10] = classes[10:30, 20:25] = 2
        assert np.array_equal(self.find(classes) == 255, (classes == 2) & (np.arange(60) > 15))

    def test_a_part_across_the_seam_counts_only_in_a_ring(self):
        classes = self.scene()
        classes[10:30, :4] = classes[10:15, -6:] = 2
        assert self.find(classes)[10:15, -6:].all()
        assert not self.find(classes, wraps=False)[10:15, -6:].any()

    @pytest.mark.parametrize("body", [0, 10])
    def test_an_object_whose_foot_is_out_of_view_counts(self, body):
        classes = np.zeros((40, 60), np.uint8)
        classes[10:, 10:20] = 2
        classes[40 - body :] = 255
        assert self.find(classes)[10:30, 10:20].all()


@pytest.mark.parametrize(
    "frame",
    [
        None,
        np.zeros((64, 64), np.uint8),
        np.zeros((64, 64, 4), np.uint8),
        np.zeros((64, 64, 3), np.float32),
        np.zeros((0, 0, 3), np.uint8),
        np.broadcast_to(np.uint8(0), (20000, 40000, 3)),
        [np.zeros((64, 64, 3), np.uint8)] * 2,
        [],
    ],
)
def test_a_bad_frame_is_refused(segmenter, frame):
    with pytest.raises(InputError, match="frame"):
        segmenter(frame)


def test_a_bad_model_file_is_named(segmenter, tmp_path):
    (tmp_path / "cut.edapseg").write_bytes(segmenter.model.path.read_bytes()[:100_000])
    with zipfile.ZipFile(tmp_path / "new.edapseg", "w") as archive:
        archive.writestr("model.json", json.dumps({"version": 2}))
    for name, message in [("cut", "damaged"), ("new", "upgrade"), ("absent", "No model")]:
        with pytest.raises(InputError, match=message):
            Segmenter(tmp_path / f"{name}.edapseg")


def test_the_shipped_model_is_small_and_states_its_licence(segmenter):
    assert segmenter.model.path.stat().st_size <= 7e6
    assert "commercial" in segmenter.model.info.licence
    assert b"site-packages" not in segmenter.model.path.read_bytes()


@pytest.mark.parametrize("field", ["classes", "scores"])
def test_an_engine_that_fails_the_probe_never_answers(street, field):
    segmenter = Segmenter()
    probe = segmenter.model.probe
    segmenter.model.probe = replace(
        probe, **{field: getattr(probe, field) ^ (1 if field == "classes" else 128)}
    )
    for _ in range(2):
        with pytest.raises(BackendError, match="fails the probe"):
            segmenter(street.rgb)


def test_an_unused_gpu_is_reported_and_a_named_backend_must_run(monkeypatch):
    monkeypatch.setitem(sys.modules, "edapseg_core.runtime.backends.tensorrt", None)
    monkeypatch.setattr(backends, "has_nvidia_gpu", lambda: True)
    monkeypatch.setattr(backends.log, "warning", lambda *parts: warnings.append(parts[0]))
    warnings = []
    assert Segmenter().backend.name != "tensorrt"
    assert "present but unused" in warnings[0]
    with pytest.raises(BackendError, match="cannot run"):
        Segmenter(backend="tensorrt")


def test_the_robot_side_loads_no_pytorch_no_telemetry_and_one_backend():
    script = """
import sys, numpy
sys.addaudithook(lambda event, _: event.startswith(("socket.", "urllib.")) and print(event))
from edapseg_core import Segmenter
Segmenter(backend="openvino")(numpy.zeros((64, 128, 3), "uint8"))
print([*filter(sys.modules.get, ["torch", "openvino_telemetry", "onnxruntime", "rclpy"])])
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"
