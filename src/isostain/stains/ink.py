"""Pen marks and margin ink, which are no part of the stain."""

from collections.abc import Sequence

import cv2
import numpy as np

from .dyes import Stains, hue, norm, unit

GREENEST = {"H-DAB": 23, "H&E": 8}  # degrees that tissue reaches; eosin keeps H&E on the pink side
STROKE = np.ones((25, 25), np.uint8)  # blocks; wider than any nucleus
MARGIN = np.ones((11, 11), np.uint8)
ALIKE = 6  # degrees


def ink_blocks(dark: np.ndarray, stains: Stains) -> np.ndarray:
    """Which blocks of an SDA image lie under ink.

    Green ink has a colour that no stain has. Blue, black and red ink can pass for a stain in colour, but tissue always
    has pale gaps and a stroke has none.
    """
    around = cv2.blur(dark, (5, 5))
    strong = norm(around) > 0.3
    if not strong.any():
        return strong
    brown, green = np.zeros((2, *strong.shape), np.float32)
    brown[strong], green[strong] = hue(around[strong])
    stain_like = (green < -4) if stains == "H&E" else (brown > 24) & (green > -12)
    solid = (strong & (norm(dark) > 0.45) & ~stain_like).view(np.uint8)
    too_green = cv2.erode((strong & (green > GREENEST[stains])).view(np.uint8), np.ones((3, 3), np.uint8))
    return np.asarray((cv2.morphologyEx(solid, cv2.MORPH_OPEN, STROKE) | too_green) > 0)


def ink_masks(darks: Sequence[np.ndarray], sure: Sequence[np.ndarray]) -> list[np.ndarray]:
    """What to leave out of each crop of a slide, given the `ink_blocks` of each.

    A crop may hold only a sliver of a stroke, too thin to tell from a nucleus. It is known by having the colour of ink
    that was found elsewhere, and by running off the crop's edge.
    """
    colours = [unit(np.median(dark[ink], axis=0)) for dark, ink in zip(darks, sure, strict=True) if ink.any()]
    if not colours:
        return list(sure)
    masks = []
    for dark, ink in zip(darks, sure, strict=True):
        alike = (unit(dark) @ np.transpose(colours[:: 1 + len(colours) // 8])).max(axis=2) > np.cos(np.radians(ALIKE))
        _, patches = cv2.connectedComponents((alike & (norm(dark) > 0.45)).view(np.uint8))
        edge = np.r_[patches[0], patches[-1], patches[:, 0], patches[:, -1]]
        masks.append(cv2.dilate((ink | np.isin(patches, edge[edge > 0])).view(np.uint8), MARGIN) > 0)
    return masks
