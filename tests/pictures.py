"""Generated pictures that several tests use."""

import numpy as np
from PIL import Image


def photograph(random, size=(240, 180)):
    """Detail at every scale, as in a photograph."""
    total = np.full((size[1], size[0], 3), 128.0)
    for side, strength in [(3, 0.5), (9, 0.3), (27, 0.2), (81, 0.1)]:
        layer = random.integers(0, 256, (side, side, 3 if side < 20 else 1), np.uint8)
        total += strength * (np.atleast_3d(Image.fromarray(layer.squeeze()).resize(size)) - 128.0)
    return Image.fromarray(total.clip(0, 255).astype(np.uint8))
