# Guesses from the frame's shape: 2:1 or wider is a panorama, anything else a pinhole frame.
type: auto
