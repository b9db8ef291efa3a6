"""Drawn slides with known stains, and pyramids written without the product."""

import os
from pathlib import Path

import cv2
import numpy as np
import pytest
import tifffile

DATA = Path(os.environ.get("ISOSTAIN_DATA", Path(__file__).resolve().parents[2] / "shared/data"))
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="no real slides; set ISOSTAIN_DATA")

HAEMATOXYLIN = np.array([0.74, 0.61, 0.28]) / np.linalg.norm([0.74, 0.61, 0.28])
DAB = np.array([0.30, 0.55, 0.78]) / np.linalg.norm([0.30, 0.55, 0.78])
EOSIN = np.array([0.12, 0.87, 0.48]) / np.linalg.norm([0.12, 0.87, 0.48])
WHITE = np.array([236, 234, 238])


def amounts(side=512, positive=0.3, seed=0, margin=40):
    """Haematoxylin and DAB (side, side, 2): round nuclei, some of them brown, on pale tissue with glass around it."""
    rng = np.random.default_rng(seed)
    layers = np.zeros((2, side, side), np.float32)
    texture = cv2.GaussianBlur(rng.normal(size=(side, side)).astype(np.float32), (0, 0), 3)
    layers[0] = (0.07 + 0.25 * texture).clip(0)
    for y in range(margin + 12, side - margin - 11, 22):
        for x in range(margin + 12, side - margin - 11, 22):
            centre, brown = (x + int(rng.integers(-3, 4)), y + int(rng.integers(-3, 4))), rng.random() < positive
            cv2.circle(layers[0], centre, 7, 0.02 if brown else rng.uniform(0.3, 0.6), -1)
            if brown:
                cv2.circle(layers[1], centre, 7, rng.uniform(0.4, 0.9), -1)
    inside = np.zeros((side, side, 1), np.float32)
    inside[margin : side - margin, margin : side - margin] = 1
    return cv2.GaussianBlur(np.dstack(layers) * inside, (0, 0), 0.8)


def paint(amounts, vectors=(HAEMATOXYLIN, DAB), white=WHITE, noise=0.8, seed=0):
    """The RGB image of stain amounts."""
    image = white * 10 ** -(amounts @ np.array(vectors))
    return np.rint(image + np.random.default_rng(seed).normal(0, noise, image.shape)).clip(0, 255).astype(np.uint8)


def tissue(side=512, positive=0.3, seed=0):
    return paint(amounts(side, positive, seed), seed=seed)


def other_batch(amounts, gains=(1, 1), seed=0):
    """The same amounts in other colours, on other glass, and stronger or paler by `gains`."""
    vectors = np.array([[0.66, 0.68, 0.31], [0.36, 0.60, 0.71]])
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    return paint(amounts * gains, vectors, np.array([226, 229, 221]), seed=seed)


def write_pyramid(path, image, mpp=0.5, tile=256, compression="jpeg", factor=2):
    with tifffile.TiffWriter(path) as tiff:
        for level in range(20):
            per_cm = 1e4 / mpp / factor**level if mpp else None
            tiff.write(
                image,
                tile=(tile, tile),
                photometric="rgb",
                compression=compression,
                subfiletype=int(level > 0),
                resolution=per_cm and (per_cm, per_cm),
                resolutionunit=per_cm and "CENTIMETER",
                metadata=None,
            )
            if max(image.shape) <= 512:
                break
            size = image.shape[1] // factor, image.shape[0] // factor
            image = cv2.resize(image, size, interpolation=cv2.INTER_AREA)
    return path
