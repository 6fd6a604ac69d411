"""The ROS 2 node. It holds no perception logic: that is all in `edapseg_core`."""
