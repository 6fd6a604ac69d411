# An ordinary camera. For ranges, the node takes the lens from CameraInfo.
type: pinhole
