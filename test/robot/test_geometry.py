import cv2
import numpy as np
import pytest
from cameras import CAMERAS, pinhole, simulate, turn
from PIL import Image

from edapseg_core import InputError
from edapseg_core.geometry.camera import PRESETS, Camera, load_camera
from edapseg_core.geometry.ground import GroundGrid
from edapseg_core.geometry.lens import Lens
from edapseg_core.geometry.view_choice import make_view
from edapseg_core.geometry.views import Band
from edapseg_core.labels import UNOBSERVED, membership
from edapseg_core.media.street import CLASSES, Street

MOUNTS = {
    "level": {},
    "turned": {"yaw": 37},
    "tilted": {"yaw": -20, "pitch": 9, "roll": -6},
    "upside down": {"yaw": 15, "pitch": 4, "roll": 180},
}
FREE = membership(["free", "blocked"], ["free"])


@pytest.fixture(scope="module")
def scene():
    """An exact free-ground picture of boxes and kerbs, and the true range at 4096 bearings."""
    street = Street(obstacles=0)
    street.boxes.clear()
    for x, y in [(1.6, 1.2), (4, -1), (6.6, 0.4), (-2.5, -2), (-5, 1.5), (0.3, -1.6)]:
        street.add("unknown", x, y, (0.6, 0.6, 0.7), 200)
    view = street.render(4096, y=0.3)
    blocked = view.labels != CLASSES.index("road")
    ranges = view.ranges[::-1][blocked[::-1].argmax(axis=0), np.arange(4096)]
    return np.dstack([blocked * np.uint8(255)] * 3), ranges


def view_of(camera, frames):
    return make_view(camera, Band(), [frame.shape[1::-1] for frame in frames])


def exact_cells(view, frames):
    """What a perfect network would answer: 1 where most of a cell is white."""
    pixels = view.network_input(frames)[..., 0]
    cells = view.trim(cv2.resize(pixels, None, fx=0.25, fy=0.25, interpolation=cv2.INTER_AREA))
    return np.where(view.observed, cells > 127, UNOBSERVED).astype(np.uint8)


@pytest.mark.parametrize("mount", MOUNTS)
@pytest.mark.parametrize("name", CAMERAS)
def test_scan_is_within_five_percent_and_one_degree(scene, name, mount):
    picture, truth = scene
    camera, frames = simulate(name, picture, **MOUNTS[mount])
    view = view_of(camera, frames)
    grid = GroundGrid(view, 1.0)
    scan = grid.scan(grid.sample(exact_cells(view, frames), UNOBSERVED), FREE)

    bearings = scan.angle_min + scan.angle_increment * np.arange(len(scan.ranges))
    columns = np.int32((0.5 - bearings / (2 * np.pi)) * 4096)
    nearby = truth[(columns[:, None] + np.arange(-11, 12)) % 4096]  # within 1°
    finite, clear = np.isfinite(scan.ranges), np.isposinf(scan.ranges)
    assert (finite | clear).mean() > (0.2 if name == "pinhole" else 0.99)
    assert (nearby[clear].max(axis=1) > 0.95 * scan.range_max).all()
    ranges, nearby = scan.ranges[finite], nearby[finite]
    too_near = ranges < 0.95 * nearby.min(axis=1)
    # An obstacle whose foot is below the view is reported at the nearest row in view.
    all_blocked = np.where(view.observed, 1, UNOBSERVED).astype(np.uint8)
    nearest = grid.scan(grid.sample(all_blocked, UNOBSERVED), FREE).ranges[finite]
    too_far = ranges > np.maximum(1.05 * nearby.max(axis=1), nearest)
    assert not too_near.any()
    assert not too_far.any()


@pytest.mark.parametrize("mount", [*MOUNTS.values(), {"roll": 90}, {"roll": -90}])
@pytest.mark.parametrize("name", ["equirect", "stretched", "band", "pinhole"])
def test_outputs_line_up_with_the_frame(scene, name, mount):
    camera, frames = simulate(name, scene[0], **mount)
    view = view_of(camera, frames)
    output = view.expand(exact_cells(view, frames), UNOBSERVED)
    observed = output != UNOBSERVED
    assert output.shape == frames[0].shape[:2]
    assert observed.mean() > 0.2
    assert np.mean(output[observed] == (frames[0][observed][:, 0] > 127)) > 0.99


@pytest.mark.parametrize("roll", [0, 90, 180, -90])
def test_the_network_sees_a_rolled_pinhole_upright(street, roll):
    camera, frames = Camera(type="pinhole", roll=roll), [pinhole(street.rgb, turn(roll=roll))]
    upright = pinhole(street.rgb, turn())[160:560, 200:600]
    view = view_of(camera, frames)
    top, left = view.size[1] // 2 - 200, view.size[0] // 2 - 200
    assert (
        cv2.absdiff(view.network_input(frames)[top : top + 400, left : left + 400], upright).mean()
        < 2
    )


def test_the_band_is_cropped_and_wrapped(street):
    view, margin = view_of(load_camera("auto"), [street.rgb]), Band.margin
    pixels = view.network_input([street.rgb])
    assert pixels.shape == (448, 2048 + 2 * margin, 3)
    assert np.array_equal(pixels[:, margin:-margin], cv2.resize(street.rgb[327:747], (2048, 448)))
    assert np.array_equal(pixels[:, : 2 * margin], pixels[:, 2048:])


def test_a_large_pinhole_frame_gets_no_more_pixels_than_the_band():
    view = make_view(load_camera("auto"), Band(), [(4000, 3000)])
    assert not view.wraps
    assert 0.98 < np.prod(view.size) / Band().pixels <= 1


def test_pinhole_projection_equals_opencvs():
    distortion = (-0.2, 0.05, 0.001, -0.002, 0.01, 0.02, 0.003, 0.001)
    lens = Lens(size=(640, 480), fx=500, fy=510, cx=300, cy=250, distortion=distortion)
    points = np.random.default_rng(0).uniform((-0.4, -0.4, 1), (0.4, 0.4, 1.1), (50, 3))
    matrix = np.array([[500, 0, 300], [0, 510, 250], [0, 0, 1.0]])
    expected = cv2.projectPoints(points, np.zeros(3), np.zeros(3), matrix, np.array(distortion))[0]
    pixels, _ = lens.project(points[:, [2, 0, 1]] * (1, -1, -1), (640, 480))
    assert np.allclose(pixels, expected[:, 0], atol=0.01)


def test_barrel_distortion_does_not_fold_far_rays_into_the_picture():
    lens = Lens(size=(640, 480), fx=600, distortion=(-0.3, 0, 0, 0))
    assert lens.project(np.array([[0.5, 0.866, 0]]), (640, 480))[1] == -np.inf


class TestRays:
    """Each test paints one bearing of an otherwise free view."""

    view = make_view(Camera(type="equirect"), Band(), [(2048, 1024)])
    grid = GroundGrid(view, 1.0)

    def paint(self, *stretches):
        cells = np.zeros((112, 512), np.uint8)
        for rows, value in stretches:
            cells[rows, 128] = value  # to the left
        return cells

    def left_range(self, *stretches):
        scan = self.grid.scan(self.paint(*stretches), FREE)
        return scan.ranges[round((np.pi / 2 - scan.angle_min) / scan.angle_increment - 0.5)]

    def test_free_all_the_way_is_infinite(self):
        assert self.left_range((np.s_[:45], 1)) == np.inf

    def test_cut_short_is_nan(self):
        assert np.isnan(self.left_range((np.s_[60:70], UNOBSERVED), (np.s_[:60], 1)))

    def test_never_observed_is_nan(self):
        assert np.isnan(self.left_range((np.s_[:], UNOBSERVED)))

    def test_an_obstacle_at_the_nearest_row_is_reported_there(self):
        assert self.left_range((np.s_[:], 1)) == pytest.approx(1 / np.tan(np.radians(50)), rel=0.01)

    def test_the_ray_starts_beyond_the_robots_body(self):
        assert self.left_range((np.s_[100:], UNOBSERVED)) == np.inf
        assert self.left_range((np.s_[:], 1), (np.s_[100:], UNOBSERVED)) == pytest.approx(
            1.13, 0.01
        )

    def test_a_ray_that_starts_far_out_clears_nothing(self):
        assert np.isnan(self.left_range((np.s_[65:], UNOBSERVED)))
        assert self.left_range((np.s_[:], 1), (np.s_[65:], UNOBSERVED)) == pytest.approx(3.3, 0.02)

    def test_points_end_at_the_foot_and_below_the_horizon(self):
        points = self.grid.points(self.paint((np.s_[70:80], 1)), FREE)
        assert np.isnan(points[:41]).all()
        assert np.isnan(points[:79, 128]).all()
        assert np.isfinite(points[79:]).all()
        assert points[79, 128] == pytest.approx(
            [0, self.left_range((np.s_[70:80], 1)), 0], abs=0.02
        )

    def test_range_max_follows_the_height(self):
        assert GroundGrid(self.view, 0.5).range_max == 3.5

    def test_a_camera_that_sees_no_ground_is_refused(self):
        camera = Camera(type="pinhole", pitch=-60, lenses=[{"fov": 60}])
        with pytest.raises(InputError, match="sees no ground"):
            GroundGrid(make_view(camera, Band(), [(640, 480)]), 1.0)


@pytest.mark.parametrize("mode", ["1", "L", "RGB", "RGBA"])
def test_a_body_mask_hides_its_cells(tmp_path, mode):
    mask = np.zeros((480, 960), np.uint8)
    mask[300:, :240] = 255
    Image.fromarray(mask).convert(mode).save(tmp_path / "body.png")
    (tmp_path / "camera.yaml").write_text("base: ricoh_theta\nbody_mask: body.png")
    view = make_view(load_camera(tmp_path / "camera.yaml"), Band(), [(1920, 960)])
    seen = view.expand(view.observed.view(np.uint8), 0)
    assert not seen[600:, :480].any()
    assert seen[330:590].all()
    assert seen[330:745, 490:].all()


@pytest.mark.parametrize("preset", [path.stem for path in PRESETS.iterdir()])
def test_no_preset_guesses_a_height(preset):
    assert load_camera(preset).height is None


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_camera_file_saved_on_windows(tmp_path, encoding):
    (tmp_path / "c.yaml").write_bytes("base: insta360\r\nheight: 8e-1 # 360°\r\n".encode(encoding))
    assert load_camera(tmp_path / "c.yaml") == load_camera("insta360", height=0.8)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("type: equirect\nhieght: 1", "Did you mean 'height'"),
        ("type: equirect\nheight: 120", "height: .* 20"),
        ("type: equirect\nheight: 1\nheight: 2", "duplicate key"),
        ("type: equirect\nversion: 2", "upgrade"),
        ("type: equirect\ntop: 30", "both 'top' and 'bottom'"),
        ("type: equirect\nbody_mask: no.png", "no.png is missing"),
        ("type: dual_fisheye\nlenses: [{fov: 190}]", "takes 2 lenses"),
        ("type: dual_fisheye\nlenses: [{fov: 190}, {fov: 190}]", "point the same way"),
        ("type: pinhole\nlenses: [{fx: 500}]", "need 'size'"),
        ("base: insta36", "Did you mean 'insta360'"),
        ("- a list", "key: value"),
    ],
)
def test_a_bad_camera_file_names_the_fix(tmp_path, text, message):
    (tmp_path / "c.yaml").write_text(text)
    with pytest.raises(InputError, match=message):
        load_camera(tmp_path / "c.yaml")


@pytest.mark.parametrize("size", [(500, 300), (20, 16)])
def test_padding_mirrors_the_picture(size):
    view = make_view(load_camera("pinhole"), Band(), [size])
    rgb = np.random.default_rng(0).integers(256, size=(size[1], size[0], 3), dtype=np.uint8)
    extra = [(0, padded - own) for padded, own in zip(view.input_shape, rgb.shape, strict=False)]
    assert np.array_equal(view.network_input([rgb]), np.pad(rgb, [*extra, (0, 0)], "symmetric"))
