# The dual-fisheye topic of insta360_ros_driver: the lenses lie on their sides, and the right one
# looks forward. Their order varies by model: if `panorama` faces backward, set `yaw: 180`.
type: dual_fisheye
lenses:
  - &lens
    yaw: 180
    roll: 90
    fov: 196
    size: [1152, 1152]
    fx: 305.85
    distortion: [0.083, -0.0279, 0.0076, -0.0011]
  - {<<: *lens, yaw: 0, roll: -90}
