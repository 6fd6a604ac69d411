"""Starts panoramic_node and its ground frame's transform; on request, RViz and a demo camera."""

import os

from launch import LaunchContext, LaunchDescription
from launch.actions import DeclareLaunchArgument, OpaqueFunction
from launch_ros.actions import Node
from launch_ros.parameter_descriptions import ParameterValue

from edapseg_ros.transport import config_folder, fast_transport

# Passed on as parameters. Left empty, the parameter file's value or the node's default stands.
PARAMETERS = {
    "model": "fast, accurate or the path of an .edapseg file",
    "camera": "auto, equirect, pinhole, a preset or a camera file",
    "backend": "auto, tensorrt, openvino or onnxruntime",
    "camera_height": "metres above the ground",
    "drivable": "the classes that the robot may drive on, such as road,sidewalk",
    "autostart": "false leaves configure and activate to a lifecycle manager",
}
ARGUMENTS = {
    "image_topic": ("image_raw", "the camera's Image or CompressedImage topic"),
    "namespace": ("pano", "of the node and its topics"),
    "params_file": ("", "a parameter file such as config/panoramic.yaml"),
    "use_sim_time": ("", "true with a simulator or a bag"),
    "respawn": ("false", "start the node again if it exits"),
    "base_frame": ("base_link", "the parent of the ground frame; none leaves it to the URDF"),
    "ground_frame": ("pano_ground", "the frame of scan and costmap/*"),
    "ground_xyz": ("0 0 0", "the point on the ground below the camera, in base_frame"),
    "rviz": ("false", "open RViz"),
    "demo": ("false", "play the rendered street"),
}
DEMO = {"camera": "equirect", "camera_height": "1.0", "drivable": "road"}


def nodes(context: LaunchContext) -> list[Node]:
    given = {name: context.launch_configurations[name] for name in (*PARAMETERS, *ARGUMENTS)}

    def is_on(name: str) -> bool:
        return given[name].lower() in ("true", "1")

    namespace, ground_frame = given["namespace"], given["ground_frame"]
    values = (DEMO if is_on("demo") else {}) | {
        name: given[name] for name in PARAMETERS if given[name]
    }
    values["ground_frame"] = ground_frame  # the transform below must agree
    # As text, which the node converts and checks.
    parameters = {name: ParameterValue(value, value_type=str) for name, value in values.items()}
    clock = [{"use_sim_time": is_on("use_sim_time")}] if given["use_sim_time"] else []
    files = [os.path.expanduser(given["params_file"])] if given["params_file"] else []
    if files and not os.path.isfile(files[0]):  # launch_ros would only warn
        raise FileNotFoundError(f"params_file {files[0]} does not exist.")
    ours = {
        "package": "edapseg_ros",
        "namespace": namespace,
        "remappings": [("image_raw", given["image_topic"])],
        "additional_env": fast_transport(os.environ),
        "output": "screen",
    }

    actions = [
        Node(
            executable="panoramic_node",
            parameters=[*files, parameters, *clock],
            respawn=is_on("respawn"),
            respawn_delay=2.0,
            **ours,
        )
    ]
    if given["base_frame"] != "none":
        x, y, z = given["ground_xyz"].replace(",", " ").split()
        frames = ["--frame-id", given["base_frame"], "--child-frame-id", ground_frame]
        actions.append(
            Node(
                package="tf2_ros",
                executable="static_transform_publisher",
                namespace=namespace,
                name="ground_transform",
                arguments=["--x", x, "--y", y, "--z", z, *frames],
            )
        )
    if is_on("demo"):
        actions.append(Node(executable="demo_camera", **ours))
    if is_on("rviz"):
        layout = ["-d", str(config_folder() / "panoramic.rviz"), "-f", ground_frame]
        actions.append(
            Node(
                package="rviz2",
                executable="rviz2",
                namespace=namespace,
                arguments=layout,
                parameters=clock,
            )
        )
    return actions


def generate_launch_description() -> LaunchDescription:
    arguments = {**{name: ("", text) for name, text in PARAMETERS.items()}, **ARGUMENTS}
    declarations = [
        DeclareLaunchArgument(name, default_value=default, description=text)
        for name, (default, text) in arguments.items()
    ]
    return LaunchDescription([*declarations, OpaqueFunction(function=nodes)])
