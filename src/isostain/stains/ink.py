"""Pen marks and margin ink, which are no part of the stain."""

import cv2
import numpy as np

from .dyes import Stains, hue, norm

GREENEST = {"H-DAB": 23, "H&E": 8}  # degrees that tissue reaches; eosin keeps H&E on the pink side
STROKE = np.ones((25, 25), np.uint8)  # blocks; wider than any nucleus
MARGIN = np.ones((11, 11), np.uint8)


def ink_blocks(dark: np.ndarray, stains: Stains) -> np.ndarray:
    """Which blocks of an SDA image lie under ink.

    Green ink has a colour that no stain has. Blue, black and red ink can pass for a stain in colour, but tissue always
    has pale gaps and a stroke has none.
    """
    around = cv2.blur(dark, (5, 5))
    strong = norm(around) > 0.3
    if not strong.any():
        return strong
    brown, green = hue(around)
    stain_like = (green < -4) if stains == "H&E" else (brown > 24) & (green > -12)
    unbroken = cv2.morphologyEx(((norm(dark) > 0.45) & ~stain_like).view(np.uint8), cv2.MORPH_OPEN, STROKE)
    too_green = cv2.erode((strong & (green > GREENEST[stains])).view(np.uint8), np.ones((3, 3), np.uint8))
    return np.asarray(cv2.dilate(unbroken | too_green, MARGIN) > 0)
