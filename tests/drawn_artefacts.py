"""Drawn tissue on glass, and what can spoil it."""

import cv2
import numpy as np
from synthetic import amounts, paint

SIDE = 1100
MARGIN = 150


def stains(positive=0.1):
    """Amounts of tissue with an uneven ground, so that it does not lie on a grid of pale gaps."""
    inner = amounts(SIDE - 2 * MARGIN, positive, margin=0)
    return np.pad(inner, ((MARGIN, MARGIN), (MARGIN, MARGIN), (0, 0)))


CLEAN = paint(stains())


def under(image, colour, cover):
    """An image seen through a film of a colour, `cover` thick."""
    return np.rint(image * np.exp(np.log(np.float32(colour) / 255) * cover[..., None])).astype(np.uint8)


def stroke(start, end, width, streaky=False):
    cover = cv2.line(np.zeros((SIDE, SIDE), np.float32), start, end, 1, width)
    if streaky:
        noise = np.random.default_rng(0).normal(size=cover.shape).astype(np.float32)
        streaks = cv2.GaussianBlur(noise, (0, 0), sigmaX=3, sigmaY=40)
        cover *= (0.8 + 0.25 * streaks / streaks.std()).clip(0, 1.3)
    return cv2.GaussianBlur(cover, (0, 0), min(3, width / 5))


def grains(clumps=60):
    rng = np.random.default_rng(0)
    cover = np.zeros((SIDE, SIDE), np.float32)
    for centre in rng.integers(MARGIN + 20, SIDE - MARGIN - 20, (clumps, 2)):
        for offset in rng.integers(-8, 8, (9, 2)):
            cv2.circle(cover, (centre + offset).tolist(), int(rng.integers(1, 4)), 1, -1)
    return cv2.GaussianBlur(cover, (0, 0), 0.8)


def folded(top=500, width=100, layers=3):
    tissue = stains()
    for layer in range(1, layers):
        tissue[top : top + width] += np.roll(tissue[MARGIN + layer * width :][:width], 7 * layer, axis=1)
    return paint(tissue)


def in_an_eyepiece(image, grey=25):
    y, x = np.mgrid[-1 : 1 : 1j * SIDE, -1 : 1 : 1j * SIDE]
    inside = ((0.98 - np.hypot(y, x)) * 20).clip(0, 1)[..., None]
    return np.rint(image * inside + grey * (1 - inside)).astype(np.uint8)
