"""`edapseg adapt`. To keep the tests short, `fast` is its own teacher in most of them."""

import subprocess
import sys
import time
from pathlib import Path

import av
import cv2
import numpy as np
import pytest
import torch
from cameras import simulate
from rosbags.rosbag2 import StoragePlugin, Writer

from edapseg_core import InputError, Segmenter
from edapseg_core.adaptation.body import find_body
from edapseg_core.adaptation.camera_file import write_camera_file
from edapseg_core.adaptation.report import Agreement, Comparison
from edapseg_core.adaptation.selection import pick_frames
from edapseg_core.adaptation.survey import Candidate, Survey
from edapseg_core.geometry.camera import load_camera
from edapseg_core.geometry.view_choice import make_view
from edapseg_core.geometry.views import Band, resample
from edapseg_core.media.bag_reader import TYPES
from edapseg_core.media.images import list_files, read_image, read_label, write_image
from edapseg_core.media.messages import IMAGE, Messages
from edapseg_core.media.recordings import sample_frames
from edapseg_core.media.sources import find_sources
from edapseg_core.media.street import Street
from edapseg_core.methods.dha.discover import Style
from edapseg_core.training.checkpoints import read_checkpoint

QUICK = ["--set", "data.batch=2", "--set", "data.crop.size=96", "--set", "export.int8=false"]


@pytest.fixture(scope="module")
def drive():
    """Twelve 640x320 panoramas from a robot that turns as it goes, and where they show its body."""
    body = np.zeros((320, 640), np.uint8)
    cv2.rectangle(body, (250, 225), (390, 320), 255, -1)
    cv2.rectangle(body, (312, 185), (328, 225), 255, -1)
    frames = []
    for step in range(12):
        rgb = np.roll(Street(100 + step).render(640, y=step % 3 - 1).rgb, 97 * step, axis=1)
        rgb[body > 0] = (40, 44, 52)
        rgb[232:236, 255:385] = (220, 190, 30)
        frames.append(rgb)
    return frames, body > 0


@pytest.fixture
def recording(drive, edapseg):
    try:
        Style()
    except InputError as error:
        pytest.skip(f"needs Hugging Face: {error}")
    for number, frame in enumerate(drive[0]):
        write_image(Path(f"drive/<b>{number:02}.png"), frame)
    Path("drive/cut.jpg").write_bytes(b"\xff\xd8\xff")
    return "drive"


def test_a_killed_run_resumes_into_a_model_a_mask_and_a_report(edapseg, accurate, recording, drive):
    arguments = ["adapt", recording, "--camera", "equirect", "--out", "site.edapseg", *QUICK]
    arguments += ["--set", "steps=60", "--set", "checkpoint_every=5"]
    with subprocess.Popen(
        [sys.executable, "-m", "edapseg_core.cli", *arguments], stdout=subprocess.DEVNULL
    ) as run:
        while not Path("site_work/run/last.ckpt").exists() and run.poll() is None:
            time.sleep(0.01)
        run.kill()
    assert not Path("site.edapseg").exists()
    assert "holds another recording" in edapseg(*arguments, "--camera", "pinhole")[2]
    status, out, errors = edapseg(*arguments)
    assert status == 0
    assert "Resuming at step" in errors
    assert "60/60" in out
    kept = errors.split("kept as they were:")[1].split(".")[0]
    assert "cyclist" in kept
    assert "road" not in kept
    assert "unknown" not in kept
    assert "Agreement with the teacher" in out
    assert read_checkpoint(Path("site_work/run")).step == 60

    frames, body = drive
    site = Segmenter("site.edapseg", "site_camera.yaml")
    hidden = site(frames[0]).semantic[110:248] == 255
    assert hidden[body[110:248]].mean() > 0.97
    assert hidden[~body[110:248]].mean() < 0.03
    assert "commercial" in site.model.info.licence
    assert "model-labelled by accurate" in site.model.info.training_data
    page = Path("site_report.html").read_text()
    assert all(
        text in page for text in ("not accuracy", "site_body.png", "site_camera.yaml", "&lt;b&gt;")
    )
    assert "<b>" not in page
    rare = page.split("Too rare in these frames to be scored:")[1].split(".")[0]
    assert "cyclist" in rare
    assert "road" not in rare
    used = [
        {path.name for path in Path("site_work/model_labelled", use, "images").iterdir()}
        for use in ("train", "calibrate", "report")
    ]
    assert sum(map(len, used)) == len(set.union(*used)) == 12


def test_a_tiny_budget_still_ends_with_a_model(edapseg, recording):
    arguments = ["--teacher", "fast", "--minutes", "0.01", "--out", "site.edapseg", *QUICK]
    status, out, _ = edapseg("adapt", recording, *arguments)
    assert status == 0
    assert "no better" in out  # nothing agrees with `fast` more than it does itself
    assert "no better" in Path("site_report.html").read_text()
    assert read_checkpoint(Path("site_work/run")).step < 30
    # The schedule has to end with the clock's last step, not with the recipe's.
    (optimiser,) = torch.load("site_work/run/last.ckpt")["optimizer_states"]
    assert {group["lr"] for group in optimiser["param_groups"]} == {0}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["few", "--out", "site.edapseg"], "3 usable frames"),
        (["few", "--out", "site.onnx"], "must end in .edapseg"),
        (["few", "--out", "mine.edapseg"], "exists already"),
        (["few", "--out", "site.edapseg", "--minutes", "0"], "more than 0"),
        (["few", "--out", "site.edapseg", "--model", "accurate"], "can teach"),
        (["few", "--out", "site.edapseg", "--set", "stpes=3"], "Did you mean 'steps'"),
        (["absent", "--out", "site.edapseg"], "does not exist"),
    ],
)
def test_a_mistake_gets_one_line_and_loses_nothing(edapseg, drive, arguments, message):
    Path("mine.edapseg").write_text("precious")
    for number in range(3):
        write_image(Path(f"few/{number}.jpg"), drive[0][number])
    status, _, errors = edapseg("adapt", *arguments)
    assert status == 1
    assert message in errors.splitlines()[-1]
    assert Path("mine.edapseg").read_text() == "precious"


@pytest.mark.parametrize("name", ["drive.mkv", "bag"])
def test_frames_are_spread_over_a_video_or_bag(tmp_path, name):
    frames, path = [np.full((32, 64, 3), 2 * n, np.uint8) for n in range(100)], tmp_path / name
    if name == "bag":
        build = Messages(lambda kind, /, **fields: TYPES.types[kind](**fields))
        with Writer(path, version=8, storage_plugin=StoragePlugin.MCAP) as bag:
            topic = bag.add_connection("/image", IMAGE, typestore=TYPES)
            for stamp, frame in enumerate(frames, 1):
                bag.write(
                    topic,
                    stamp,
                    TYPES.serialize_cdr(build.image(build.header(stamp, ""), frame), IMAGE),
                )
    else:
        with av.open(str(path), "w") as video:
            stream = video.add_stream("libx264", 10, {"crf": "1"}, width=64, height=32)
            for frame in frames:
                video.mux(stream.encode(av.VideoFrame.from_ndarray(frame, "rgb24")))
            video.mux(stream.encode())
    shots = sample_frames(find_sources([path], tmp_path / "out"), load_camera("auto"), None, 10)
    assert [shot.frames[0]().mean() for shot in shots] == pytest.approx(range(0, 200, 20), abs=3)


def test_a_rare_style_gets_as_many_early_picks_and_a_stop_few():
    random = np.random.default_rng(0)
    styles, looks = random.normal(size=(2, 400, 128)).astype(np.float32)
    styles[::10] += 30  # a tenth is at night
    looks[100:300] = looks[100]  # and half is at a red light
    picks = pick_frames(styles, looks)
    first = [pick.frame for pick in picks if pick.use == "train"][:24]
    assert sum(frame % 10 == 0 for frame in first) == 12
    assert sum(100 <= frame < 300 for frame in first) <= 2
    trained, reported = (
        {pick.frame for pick in picks if pick.use == use} for use in ("train", "report")
    )
    assert min(abs(one - other) for one in trained for other in reported) > 1


def body_in(frames, teacher):
    results = [teacher(frame) for frame in frames]
    view, info = results[0].view, teacher.model.info
    pictures = [
        view.trim(resample(view.network_input([f]), tuple(np.array(view.input_shape[::-1]) // 4)))
        for f in frames
    ]
    classes = np.array([result.cell_classes for result in results])
    return find_body(np.array(pictures), classes, info.classes, info.ground, view.observed)


def test_a_robot_that_stands_still_has_no_body(segmenter, drive):
    assert not body_in([drive[0][0]] * 8, segmenter).any()


def test_a_real_dashboard_is_found_and_a_straight_road_is_not(segmenter, data):
    dusk = [read_image(path) for path in sorted(data.glob("camvid/train/0001TP*"))[::2]]
    body = body_in(dusk, segmenter)
    assert body[-6:, -60:].mean() > 0.9
    assert not body[:-25].any()
    by_day = [read_image(path) for path in list_files(data / "camvid/val")[::3]]
    assert body_in(by_day, segmenter).mean() < 0.01


@pytest.mark.parametrize("name", ["equirect", "pinhole", "insta360", "rig"])
def test_the_written_camera_file_hides_the_body_again(street, tmp_path, name):
    camera, frames = simulate(name, street.rgb, pitch=5)
    sizes = tuple(frame.shape[1::-1] for frame in frames)
    survey = Survey(
        camera=camera, band=Band(), candidates=[Candidate(name="", file="", sizes=sizes)]
    )
    view = survey.view(sizes)
    body = np.zeros_like(view.observed)
    body[-30:, 40:130] = True
    body &= view.observed
    files = write_camera_file(survey, body, tmp_path / "site_camera.yaml")
    assert [read_label(mask).shape[::-1] for mask in files[1:]] == list(sizes)
    hidden = view.observed & ~make_view(load_camera(files[0]), Band(), sizes).observed
    assert hidden[body].all()
    assert hidden.sum() < 1.3 * body.sum()


def test_more_obstacles_called_ground_is_never_better():
    def verdict(miou, risk):
        return Comparison(
            Agreement({}, 60, 90, 2), Agreement({}, miou, 90, risk), 9, [], []
        ).verdict()

    assert "is better" in verdict(65, 2)
    assert "no better" in verdict(60.2, 2)
    assert "more obstacles ground" in verdict(65, 4)
