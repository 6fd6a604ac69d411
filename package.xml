<?xml version="1.0"?>
<?xml-model href="http://download.ros.org/schema/package_format3.xsd" schematypens="http://www.w3.org/2001/XMLSchema"?>
<package format="3">
  <name>edapseg_ros</name>
  <version>0.1.0</version>
  <description>
    360° semantic segmentation that also marks obstacles it has never seen. The code is Apache-2.0.
    The shipped weights learnt from CamVid, so they, and models adapted from them, are not for
    commercial use.
  </description>
  <maintainer email="maintainers@edapseg.invalid">The edapseg developers</maintainer>
  <license file="LICENSE">Apache-2.0</license>
  <license>CC-BY-NC-4.0</license>

  <!-- pip installs the other libraries in setup.py (docs/setup.md). They have no rosdep key, or
       Ubuntu's version is too old, or the key would run pip outside the virtual environment. -->
  <exec_depend>builtin_interfaces</exec_depend>
  <exec_depend>diagnostic_msgs</exec_depend>
  <exec_depend>launch</exec_depend>
  <exec_depend>launch_ros</exec_depend>
  <exec_depend>python3-numpy</exec_depend>
  <exec_depend>python3-opencv</exec_depend>
  <exec_depend>python3-pil</exec_depend>
  <exec_depend>python3-venv</exec_depend>
  <exec_depend>rcl_interfaces</exec_depend>
  <exec_depend>rclpy</exec_depend>
  <exec_depend>ros2launch</exec_depend>
  <exec_depend>sensor_msgs</exec_depend>
  <exec_depend>std_msgs</exec_depend>
  <exec_depend>tf2_ros</exec_depend>
  <exec_depend>vision_msgs</exec_depend>

  <test_depend>lifecycle_msgs</test_depend>
  <test_depend>python3-pytest</test_depend>

  <export>
    <build_type>ament_python</build_type>
  </export>
</package>
