"""Which view a camera and its frame sizes call for."""

from collections.abc import Sequence

import numpy as np

from edapseg_core.errors import InputError
from edapseg_core.geometry.camera import Camera, shows_two_lens_circles
from edapseg_core.geometry.lens import Lens
from edapseg_core.geometry.sphere import Equirect
from edapseg_core.geometry.views import Band, BandView, FlatView, Size, View
from edapseg_core.geometry.warped_views import StitchedView, TiltedView


def make_view(camera: Camera, band: Band, frame_sizes: Sequence[Size]) -> View:
    if len(frame_sizes) != (expected := len(camera.body_masks)):
        raise InputError(f"This camera takes {expected} frames at a time, not {len(frame_sizes)}.")
    width, height = frame_sizes[0]
    view: View
    if camera.stitched:
        view = StitchedView(camera, band, frame_sizes)
    elif camera.type == "pinhole" or (camera.type == "auto" and width < 2 * height):
        with_lens = camera.model_copy(update={"lenses": camera.lenses or (Lens(),)})
        view = FlatView(with_lens, band, (width, height))
    else:
        # Square pixels, except that a frame narrower than 2:1 is the whole sphere, stretched.
        top = min(90.0, 180 * height / width) if camera.top is None else camera.top
        frame = Equirect(width, height, top, -top if camera.bottom is None else camera.bottom)
        level = camera.pitch == 0 and camera.roll == 0
        view = (
            BandView(camera, band, frame, camera.rotation())
            if level
            else TiltedView(camera, band, frame)
        )
    view.hide_body(frame_sizes)
    return view


def refuse_unstitched(camera: Camera, frame: np.ndarray) -> None:
    """`auto` would take a raw dual-fisheye `frame` (H x W x 3 uint8) for a panorama."""
    if camera.type == "auto" and shows_two_lens_circles(frame):
        raise InputError(
            "The frame shows two lens circles; set camera to 'insta360', 'dual_fisheye' or a "
            "camera file."
        )
