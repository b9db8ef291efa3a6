"""Small arrays of drawn tissue, sharp or partly defocused, as slide files."""

import cv2
import numpy as np
from synthetic import amounts, other_batch, paint, write_pyramid

PITCH, RADIUS = 520, 215


def write_array(path, shape=(2, 4), gaps=((1, 2),), blurred=(), shift=0, other=False, mpp=0.5):
    """Cores that are more positive from one to the next. Those at the places in `blurred` are defocused."""
    stains = np.zeros((*(np.multiply(shape, PITCH) + 160), 2), np.float32)
    disc = cv2.circle(np.zeros((440, 440), np.float32), (220, 220), RADIUS, 1, -1)[..., None]
    for n, place in enumerate(np.ndindex(shape)):
        top, left = np.multiply(place, PITCH) + 90 + shift
        if place not in gaps:
            core = amounts(440, 0.1 + 0.07 * n, n, margin=0) * disc
            stains[top : top + 440, left : left + 440] = (
                cv2.GaussianBlur(core, (0, 0), 3.5) if place in blurred else core
            )
    return write_pyramid(path, other_batch(stains) if other else paint(stains), mpp)
