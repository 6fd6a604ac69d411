"""Camera models, frame <-> panorama, and pixel -> ground."""
