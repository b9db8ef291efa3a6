"""Time other tools on one feature's job. It runs in the peers' environment, which need not have the product."""

import sys
from pathlib import Path

import numpy as np
from speed_timing import best, report, view_time

DARKNESS = -np.log10(np.maximum(np.arange(256), 1) / 234).astype(np.float32)
MIXING = np.array([[0.93, 0.08, 0.02], [0.04, 0.88, 0.06], [0.01, 0.09, 0.92]], np.float32)


def pixels(name, feature):
    import openslide

    corner, side = ((222, 222), 256) if feature == "patch" else ((0, 0), 3072)
    return np.array(openslide.OpenSlide(name).read_region(corner, 0, (side, side)).convert("RGB"))


def numpy(feature):
    """Colour matching alone, with no curves, in float32."""
    image, mixing = pixels("b.tif", feature), MIXING * np.float32(-np.log(10))
    return best(lambda: np.minimum(np.exp(DARKNESS[image].reshape(-1, 3) @ mixing) * 241, 255).astype(np.uint8))


def torchstain(feature):
    import torch
    from torchstain import normalizers

    target, image = (torch.from_numpy(pixels(name, feature)).permute(2, 0, 1) for name in ("a.tif", "b.tif"))
    normaliser = normalizers.MacenkoNormalizer(backend="torch")
    normaliser.fit(target)
    return best(lambda: normaliser.normalize(image, stains=False))


def histomicstk(feature):
    from histomicstk.preprocessing.color_normalization import deconvolution_based_normalization

    image, vectors = pixels("b.tif", feature), np.array([[0.65, 0.27, 0.63], [0.70, 0.57, -0.71], [0.29, 0.78, 0.30]])
    return best(lambda: deconvolution_based_normalization(image, W_source=vectors, W_target=MIXING @ vectors))


def tiatoolbox(feature):
    from tiatoolbox.tools.stainnorm import MacenkoNormalizer

    image, normaliser = pixels("b.tif", feature), MacenkoNormalizer()
    normaliser.fit(pixels("a.tif", feature))
    return best(lambda: normaliser.transform(image))


def openslide(feature):
    """The plain slide, with no normalisation."""
    from openslide import OpenSlide

    slide = OpenSlide("b.tif")
    if feature == "open":
        return best(lambda: OpenSlide("b.tif"))
    return view_time(lambda y, x: np.asarray(slide.read_region((x, y), 0, (1920, 1080))), slide.dimensions[0])


def libvips(_):
    """Colour matching alone, through tables and a matrix, to a pyramid of the same tiles and quality."""
    import pyvips

    pyvips.cache_set_max(0)
    Path("out").mkdir(exist_ok=True)
    there = pyvips.Image.new_from_array(1000 * DARKNESS.clip(0)[None])
    back = pyvips.Image.new_from_array(np.rint(241 * 10 ** (np.arange(1 << 16) / -1000)).astype(np.uint8)[None])

    def job():
        image = pyvips.Image.new_from_file("b.tif").maplut(there).recomb(MIXING.tolist()).cast("ushort").maplut(back)
        tiles = {"tile": True, "tile_width": 512, "tile_height": 512, "pyramid": True, "bigtiff": True}
        image.copy(interpretation="srgb").tiffsave("out/vips.tif", compression="jpeg", Q=85, **tiles)

    return best(job)


def scikit_image(name):
    """Reading and thresholding 3072² px, for nuclei with a watershed too, scaled to the slide's area."""
    from openslide import OpenSlide
    from scipy import ndimage
    from skimage import color, feature, filters, measure, segmentation

    def area():
        haematoxylin, _, dab = np.moveaxis(color.rgb2hed(pixels("b.tif", "array")), 2, 0)
        positive = (dab > 0.03) & (dab > haematoxylin)
        return positive.sum() / np.sum(np.hypot(haematoxylin, dab) > 0.003), dab[positive].mean()

    def cells():
        stains = color.rgb2hed(pixels("b.tif", "array"))
        nuclear = ndimage.gaussian_filter(stains[..., 0] + stains[..., 2], 3)
        inside = nuclear > filters.threshold_otsu(nuclear)
        depth, markers = ndimage.distance_transform_edt(inside), np.zeros(inside.shape, np.int32)
        markers[tuple(feature.peak_local_max(depth, min_distance=6).T)] = 1
        nuclei = segmentation.watershed(-depth, measure.label(markers), mask=inside)
        measure.regionprops_table(nuclei, stains[..., 2], ("centroid", "area", "intensity_mean"))

    return best(area if name == "area" else cells) * np.prod(OpenSlide("b.tif").dimensions) / 3072**2


NORMALISERS = [numpy, torchstain, histomicstk, tiatoolbox]
PEERS = {
    "patch": NORMALISERS,
    "array": NORMALISERS,
    "open": [openslide],
    "view": [openslide],
    "export": [libvips],
    "area": [scikit_image],
    "cells": [scikit_image],
}

if __name__ == "__main__":
    figures = {}
    for peer in PEERS.get(sys.argv[1], ()):
        try:
            figures[peer.__name__.replace("_", "-")] = peer(sys.argv[1])
        except ImportError:
            continue
    report(figures)
