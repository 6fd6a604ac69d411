# Ricoh Theta V, Z1 and X, which stitch the whole sphere in the camera.
type: equirect
top: 90
bottom: -90
