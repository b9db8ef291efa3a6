"""Drawn fields of nuclei whose places, sizes and stains are known."""

import cv2
import numpy as np
import pandas as pd
from synthetic import DAB, HAEMATOXYLIN, WHITE, paint

import isostain as iso
from isostain.stains.dyes import basis

PROFILE = iso.Profile(white=WHITE, vectors=basis(np.array([HAEMATOXYLIN, DAB])))
# Haematoxylin, DAB and radius in pixels of 0.5 µm.
KINDS = {
    "negative": (0.4, 0, 7),
    "weak": (0.15, 0.33, 7),
    "moderate": (0.1, 0.54, 7),
    "strong": (0.1, 0.9, 7),
    "pale": (0.14, 0, 7),
    "black": (1.6, 2.2, 8),
    "tumour": (0.3, 0, 10),
    "lymphocyte": (0.8, 0, 5),
}
GRADED = ("negative", "weak", "moderate", "strong")


def field(kinds=GRADED, side=384, seed=0, apart=32, jitter=3):
    """An image at 0.5 µm per pixel, and a table of its nuclei's y, x and label, row by row."""
    rng, layers, rows = np.random.default_rng(seed), np.zeros((2, side, side), np.float32), []
    layers[0] = 0.04
    for y in range(apart, side - apart + 1, apart):
        for x in range(apart, side - apart + 1, apart):
            label, (down, across) = (
                str(rng.choice(kinds)),
                np.add((y, x), rng.integers(-jitter, jitter + 1, 2)).tolist(),
            )
            *stains, radius = KINDS[label]
            for layer, amount in zip(layers, stains, strict=True):
                cv2.circle(layer, (across, down), radius, amount, -1)
            rows.append({"y": down + 0.5, "x": across + 0.5, "label": label})
    return paint(cv2.GaussianBlur(np.dstack(layers), (0, 0), 0.6), seed=seed), pd.DataFrame(rows)


def find(image, regions=None, **options):
    return iso.find_nuclei(image, regions, **{"mpp": 0.5, "profile": PROFILE} | options)


def matching(nuclei, truth, within=2):
    """The row of the nuclei's table for each row of the truth, which must be all that was found."""
    distance = np.hypot(*(truth[["y", "x"]].to_numpy()[:, None] - nuclei.outlines.centres).T)
    assert len(nuclei) == len(truth)
    assert distance.min(axis=0).max() <= within
    return nuclei.table.iloc[distance.argmin(axis=0)].reset_index(drop=True)


def box(top, left, bottom, right):
    return [(top, left), (top, right), (bottom, right), (bottom, left)]


def small_network(path, outputs=("centres", "rays"), rays=24, **metadata):
    """An ONNX file whose centres are the blurred darkness, and whose nuclei are all 7 pixels in radius."""
    import onnx

    make = onnx.helper
    bump = cv2.getGaussianKernel(18, 4)
    arrays = {
        "bump": np.tile(bump * bump.T, (1, 3, 1, 1)) / 6,
        "nothing": np.zeros((rays, 3, 4, 4)),
        "radius": np.full(rays, 7),
    }
    nodes = [
        make.make_node("Conv", ["image", "bump"], [outputs[0]], pads=[8] * 4, strides=[2, 2]),
        make.make_node("Conv", ["image", "nothing", "radius"], [outputs[1]], strides=[4, 4]),
    ]
    graph = make.make_graph(
        nodes,
        "discs",
        [make.make_tensor_value_info("image", onnx.TensorProto.FLOAT, [1, 3, "y", "x"])],
        [make.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs],
        [onnx.numpy_helper.from_array(array.astype(np.float32), name) for name, array in arrays.items()],
    )
    saved = make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=9)
    make.set_model_props(saved, {"centre_threshold": "0.2", "halo": "16"} | metadata)
    onnx.save(saved, path)
    return path
