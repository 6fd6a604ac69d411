"""What must hold for any input. Each seed draws its own sizes, angles and contents."""

import io

import numpy as np
import pytest
from PIL import Image

from edapseg_core import InputError
from edapseg_core.evaluation.metrics import Tally
from edapseg_core.geometry.camera import Camera
from edapseg_core.geometry.lens import Lens
from edapseg_core.geometry.sphere import Equirect, rotation
from edapseg_core.geometry.view_choice import make_view
from edapseg_core.geometry.views import Band, enlarge
from edapseg_core.media.images import decode_image


@pytest.fixture(params=range(20))
def random(request):
    return np.random.default_rng(request.param)


def test_a_rotation_keeps_lengths_and_handedness(random):
    turn = rotation(*random.uniform(-360, 360, 3))
    np.testing.assert_allclose(turn @ turn.T, np.eye(3), atol=1e-6)
    assert np.linalg.det(turn) == pytest.approx(1, abs=1e-5)


def test_a_panoramas_rays_project_onto_their_own_pixels(random):
    width, height = random.integers(16, 300, 2).tolist()
    frame = Equirect(width, height, random.uniform(5, 85), random.uniform(-85, -5))
    pixels, seen = frame.project(frame.rays())
    assert seen.all()
    np.testing.assert_allclose(pixels, np.dstack(np.mgrid[:height, :width][::-1]), atol=0.02)


@pytest.mark.parametrize("model", ["pinhole", "fisheye"])
def test_a_lens_sees_its_axis_in_the_middle_and_nothing_behind(random, model):
    yaw, pitch, roll = random.uniform(-180, 180, 3)
    lens = Lens(model=model, fov=random.uniform(30, 170), yaw=yaw, pitch=pitch, roll=roll)
    size, axis = random.integers(16, 4000, 2), lens.rotation()[:, 0]
    pixels, alignment = lens.project(np.array([axis, -axis]), tuple(size))
    np.testing.assert_allclose(pixels[0], (size - 1) / 2, atol=0.05)
    assert alignment.tolist() == [pytest.approx(1, abs=1e-5), -np.inf]


def test_any_frame_gives_a_valid_input_and_outputs_of_its_own_size(random):
    width, height = np.exp(random.uniform(np.log(16), np.log(3000), 2)).astype(int).tolist()
    band, frame = Band(zoom=random.uniform(1, 2)), np.full((height, width, 3), 77, np.uint8)
    view = make_view(Camera(type="auto"), band, [(width, height)])
    pixels = view.network_input([frame])
    assert (pixels == 77).all()
    assert not np.any(np.mod(pixels.shape[:2], band.multiple))
    assert view.wraps or np.prod(view.size) <= band.pixels
    output = view.expand(view.trim(pixels[::4, ::4, 0]), 255)
    assert output.shape == (height, width)
    assert {77} <= set(np.unique(output)) <= {77, 255}


def test_enlarging_ids_by_a_whole_factor_repeats_them(random):
    ids = random.integers(256, size=random.integers(1, 40, 2), dtype=np.uint8)
    down, across = random.integers(1, 9, 2)
    large = enlarge(ids, (across * ids.shape[1], down * len(ids)))
    assert np.array_equal(large, ids.repeat(down, 0).repeat(across, 1))
    assert np.array_equal(enlarge(large, ids.shape[::-1]), ids)


def saved(image, kind, **options):
    image.save(buffer := io.BytesIO(), kind, **options)
    return buffer.getvalue()


def noise(random):
    return random.integers(256, size=(*random.integers(16, 80, 2), 3), dtype=np.uint8)


@pytest.mark.parametrize("kind", ["PNG", "TIFF", "WEBP"])
def test_any_exif_orientation_comes_out_upright(random, kind):
    rgb, exif, orientation = noise(random), Image.Exif(), int(random.integers(1, 9))
    stored = {
        1: rgb, 2: rgb[:, ::-1], 3: rgb[::-1, ::-1], 4: rgb[::-1], 5: rgb.swapaxes(0, 1),
        6: np.rot90(rgb), 7: rgb[::-1, ::-1].swapaxes(0, 1), 8: np.rot90(rgb, -1),
    }[orientation]  # fmt: skip
    exif[0x112] = orientation
    content = saved(Image.fromarray(stored), kind, exif=exif, lossless=True)
    assert np.array_equal(decode_image(content, "it"), rgb)


@pytest.mark.parametrize("kind", ["PNG", "TIFF"])
def test_grey_of_any_depth_equals_its_colour_copy(random, kind):
    grey = noise(random)[..., 0]
    plain = Image.fromarray(grey)
    for image in (
        plain,
        plain.convert("LA"),
        plain.convert("P"),
        Image.fromarray(grey * np.uint16(257)),
    ):
        assert np.array_equal(decode_image(saved(image, kind), "it"), np.dstack([grey] * 3))


def test_a_huge_image_keeps_every_row():
    rgb = np.random.default_rng(0).integers(256, size=(2311, 4622, 3), dtype=np.uint8)
    assert np.array_equal(decode_image(saved(Image.fromarray(rgb), "BMP"), "it"), rgb)


@pytest.mark.parametrize("kind", ["JPEG", "PNG", "TIFF", "WEBP", "BMP"])
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_a_spoilt_file_is_a_picture_or_a_named_error(random, kind):
    content = bytearray(saved(Image.fromarray(noise(random)), kind))
    with pytest.raises(InputError, match=r"cut\.jpg"):
        decode_image(bytes(content[: int(len(content) * random.uniform(0, 0.9))]), "cut.jpg")
    for position in random.integers(min(len(content), 200), size=4):
        content[position] = int(random.integers(256))
    try:
        outcome = decode_image(bytes(content), "spoilt.jpg").shape[2]
    except InputError as error:
        outcome = str(error)[:10]
    assert outcome in (3, "spoilt.jpg")


def tally(label, prediction, score):
    (counts := Tally(["a", "b", "c", "unknown"])).add(label, prediction, score)
    return counts


def maps(random):
    label, prediction = random.choice(np.uint8([0, 1, 2, 3, 255]), (2, 30, 20))
    return label, prediction, random.integers(256, size=(30, 20), dtype=np.uint8)


def test_scores_ignore_the_order_and_grouping_of_pixels(random):
    arrays, order, cut = maps(random), random.permutation(30), random.integers(1, 30)
    parts = tally(*(array[order][:cut] for array in arrays))
    parts.merge(tally(*(array[order][cut:] for array in arrays)))
    assert parts.scores() == tally(*arrays).scores()


def test_mending_pixels_never_lowers_a_score(random):
    label, prediction, score = maps(random)
    mended, perfect = random.random(label.shape) < random.random(), (label == 3) * np.uint8(255)
    before = tally(label, prediction, score).scores()
    after = tally(label, np.where(mended, label, prediction), score).scores()
    best = tally(label, label, perfect).scores()
    assert all(
        0 <= before.iou[name] <= after.iou[name] <= best.iou[name] == 100 for name in best.iou
    )
    assert (
        min(after.common, after.private)
        <= after.h_score + 1e-9
        <= max(after.common, after.private) + 2e-9
    )
    assert (best.ap, best.fpr95) == (100, 0)
