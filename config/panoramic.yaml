# Every parameter of the node, at its default. docs/node.md describes them.
/**:
  ros__parameters:
    model: fast  # or accurate, or the path of an .edapseg file
    camera: auto
    backend: auto
    threads: 0
    camera_height: 0.0
    drivable: ""  # such as [sidewalk]
    range_max: 0.0
    ground_frame: pano_ground
    camera_latency: 0.0
    max_frame_age: 0.5
    check_frozen: true
    sync_tolerance: 0.02
    autostart: true
