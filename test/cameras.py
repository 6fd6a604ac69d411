"""Simulated cameras that look at a panorama.

They go from pixel to ray, in OpenCV's axes, where the product goes from ray to pixel in ROS's. So
a mistake in one is not repeated in the other.
"""

import cv2
import numpy as np

from edapseg_core.geometry.camera import Camera, load_camera


def turn(yaw=0, pitch=0, roll=0):
    """In OpenCV's axes: x right, y down, z forward."""
    steps = [(0, -yaw, 0), (-pitch, 0, 0), (0, 0, roll)]
    first, second, third = (cv2.Rodrigues(np.radians(step))[0] for step in steps)
    return first @ second @ third


def look(panorama, rays, pose):
    x, y, z = np.moveaxis(rays @ pose.T, -1, 0)
    height, width = panorama.shape[:2]
    column = (np.arctan2(x, z) / (2 * np.pi) + 0.5) * width - 0.5
    row = np.clip((np.arctan2(y, np.hypot(x, z)) / np.pi + 0.5) * height - 0.5, 0, height - 1)
    maps = np.float32(column), np.float32(row)
    return cv2.remap(panorama, *maps, cv2.INTER_LINEAR, borderMode=cv2.BORDER_WRAP)


def equirect(panorama, pose, size=(1920, 960), top=90, bottom=-90):
    right = ((np.arange(size[0]) + 0.5) / size[0] - 0.5) * 2 * np.pi
    up = np.radians(top + (bottom - top) * (np.arange(size[1]) + 0.5) / size[1])[:, None]
    rays = np.broadcast_arrays(np.cos(up) * np.sin(right), -np.sin(up), np.cos(up) * np.cos(right))
    return look(panorama, np.stack(rays, -1), pose)


def from_centre(size):
    return np.meshgrid(*(np.arange(n) - (n - 1) / 2 for n in size))


def pinhole(panorama, pose, fov=100, size=(800, 720), distortion=None):
    points = np.stack(from_centre(size), -1) * np.tan(np.radians(fov / 2)) / (size[0] / 2)
    if distortion:
        flat = cv2.undistortPoints(points.reshape(1, -1, 2), np.eye(3), np.array(distortion))
        points = flat.reshape(points.shape)
    return look(panorama, np.dstack([points, np.ones(points.shape[:2])]), pose)


def fisheye(panorama, pose, fov=194, side=1000, focal=None, distortion=(0, 0, 0, 0)):
    x, y = from_centre((side, side))
    radius, angles = np.hypot(x, y), np.linspace(0, np.radians(fov / 2), 999)
    radii = (
        angles * np.polyval([*distortion[::-1], 1], angles**2) * (focal or side / np.radians(fov))
    )
    angle = np.interp(radius, radii, angles)
    rays = np.dstack([np.sin(angle) * x / radius, np.sin(angle) * y / radius, np.cos(angle)])
    return look(panorama, rays, pose) * (radius <= radii[-1])[..., None]


def dual_fisheye(panorama, pose):
    return np.hstack([fisheye(panorama, pose @ turn(yaw)) for yaw in (0, 180)])


def insta360(panorama, pose):
    """The reverse of what the driver does to show its lenses upright."""
    lens = {
        "fov": 196,
        "side": 1152,
        "focal": 305.85,
        "distortion": (0.083, -0.0279, 0.0076, -0.0011),
    }
    front, back = (fisheye(panorama, pose @ turn(yaw), **lens) for yaw in (0, 180))
    return np.hstack(
        [
            cv2.rotate(back, cv2.ROTATE_90_COUNTERCLOCKWISE),
            cv2.rotate(front, cv2.ROTATE_90_CLOCKWISE),
        ]
    )


YAWS = (0, 90, 180, 270)
BARREL = (-0.05, 0.01, 0.002, -0.001)
BARREL_LENS = {"size": (800, 720), "fx": 400 / np.tan(np.radians(50)), "distortion": BARREL}

# Name: the camera's description, and what it sees of a panorama from a pose.
CAMERAS = {
    "equirect": (load_camera("equirect"), lambda *scene: [equirect(*scene)]),
    "stretched": (load_camera("ricoh_theta"), lambda *scene: [equirect(*scene, (1920, 1080))]),
    "band": (
        Camera(type="equirect", top=20, bottom=-50),
        lambda *scene: [equirect(*scene, (2048, 400), 20, -50)],
    ),
    "dual_fisheye": (load_camera("dual_fisheye"), lambda *scene: [dual_fisheye(*scene)]),
    "insta360": (load_camera("insta360"), lambda *scene: [insta360(*scene)]),
    "pinhole": (
        Camera(type="pinhole", lenses=[BARREL_LENS]),
        lambda *scene: [pinhole(*scene, distortion=BARREL)],
    ),
    "rig": (
        Camera(type="rig", lenses=[{"yaw": yaw, "pitch": 10, "fov": 110} for yaw in YAWS]),
        lambda panorama, pose: [
            pinhole(panorama, pose @ turn(yaw, 10), 110, (1000, 900)) for yaw in YAWS
        ],
    ),
    "fisheye_rig": (
        Camera(
            type="rig",
            lenses=[{"yaw": yaw, "model": "fisheye", "fov": 160} for yaw in (0, 120, 240)],
        ),
        lambda panorama, pose: [fisheye(panorama, pose @ turn(yaw), 160) for yaw in (0, 120, 240)],
    ),
}


def simulate(name, panorama, **mount):
    """A camera 1 m above the ground, and its frames."""
    camera, see = CAMERAS[name]
    return camera.model_copy(update={"height": 1.0, **mount}), see(panorama, turn(**mount))
