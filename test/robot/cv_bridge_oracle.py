"""Runs in the system's Python. For each Image on stdin: cv_bridge's RGB, and its message."""

import json
import sys

from cv_bridge import CvBridge
from sensor_msgs.msg import Image

FIELDS = ("encoding", "width", "height", "step", "is_bigendian")

answers = []
for fields in json.load(sys.stdin):
    rgb = CvBridge().imgmsg_to_cv2(Image(**{**fields, "data": bytes(fields["data"])}), "rgb8")
    back = CvBridge().cv2_to_imgmsg(rgb[..., ::-1], "bgr8")
    message = {name: getattr(back, name) for name in FIELDS}
    answers.append({"rgb": rgb.tolist(), "message": message, "data": list(back.data)})
json.dump(answers, sys.stdout)
