# 360° around. Square pixels if 2:1 or wider, otherwise the whole sphere, stretched.
type: equirect
