import os

# Humble checks the type of every message field; Jazzy does so only on request. The nodes that
# the tests start inherit this.
os.environ["ROS_PYTHON_CHECK_FIELDS"] = "1"
