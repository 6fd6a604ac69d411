# An example camera file: an Insta360 that hangs upside down. docs/cameras.md has every key.
version: 1
base: insta360
height: 1.0  # metres from the ground to the lens
yaw: 0  # degrees to the left of the robot's heading
pitch: 0  # degrees downward
roll: 180
# body_mask: body.png  # white where a frame shows the robot itself
