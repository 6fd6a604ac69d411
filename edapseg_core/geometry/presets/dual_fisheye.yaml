# Two upright equidistant lenses side by side, each circle filling its half. The left looks forward.
type: dual_fisheye
lenses:
  - {fov: 194}
  - {fov: 194, yaw: 180}
