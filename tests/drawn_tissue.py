"""Drawn membranes, sections and smears, and a small network."""

import cv2
import numpy as np
import pytest
from synthetic import EOSIN, HAEMATOXYLIN, paint

KINDS = ["fibrillary", "smooth"]


def sheet(dab=0.0, arc=360, stained=144, cytoplasm=0.0, nucleus=0.45, seed=0, radii=(7, 12), width=2):
    """12 × 12 cells at 0.5 µm/px. The first `stained` have a membrane of `dab` over `arc` degrees.

    `radii` are those of the nucleus and the membrane, in pixels.
    """
    rng, layers = np.random.default_rng(seed), np.zeros((2, 440, 440), np.float32)
    layers[0, 20:-20, 20:-20] = 0.05
    layers[0] = cv2.GaussianBlur(layers[0], (0, 0), 8)
    for row, column in np.ndindex(12, 12):
        centre = 44 + 32 * column + int(rng.integers(-1, 2)), 44 + 32 * row + int(rng.integers(-1, 2))
        cv2.circle(layers[1], centre, 17, cytoplasm, -1)
        cv2.circle(layers[1], centre, radii[0], 0, -1)
        cv2.circle(layers[0], centre, radii[0], nucleus, -1)
    for row, column in list(np.ndindex(12, 12))[:stained] if dab else ():
        cv2.ellipse(layers[1], (44 + 32 * column, 44 + 32 * row), (radii[1],) * 2, 0, 0, arc, dab + cytoplasm, width)
    return paint(cv2.GaussianBlur(np.dstack(layers), (0, 0), 0.6), seed=seed)


def network(path, side, **metadata):
    """A network that calls tissue tumour where its surroundings are dark in blue."""
    onnx = pytest.importorskip("onnx")
    pytest.importorskip("onnxruntime")
    make, weights = onnx.helper, np.zeros((2, 3, 1, 1), np.float32)
    weights[0, 2] = -1
    graph = make.make_graph(
        [
            make.make_node("AveragePool", ["rgb"], ["near"], kernel_shape=[31, 31], pads=[15] * 4, strides=[4, 4]),
            make.make_node("Conv", ["near", "weights", "bias"], ["scores"]),
        ],
        "blue",
        [make.make_tensor_value_info("rgb", onnx.TensorProto.FLOAT, [1, 3, side, side])],
        [make.make_tensor_value_info("scores", onnx.TensorProto.FLOAT, None)],
        [
            onnx.numpy_helper.from_array(weights, "weights"),
            onnx.numpy_helper.from_array(np.float32([0.845, 0]), "bias"),
        ],
    )
    saved = make.make_model(graph, opset_imports=[make.make_opsetid("", 17)], ir_version=9)
    make.set_model_props(saved, metadata)
    onnx.save(saved, path)
    return path


def square(y, x, side=100):
    return [(y, x), (y, x + side), (y + side, x + side), (y + side, x)]


def section(seed=0):
    """At 1 µm/px: brown, crowded nuclei in the left half and fibres in the right, with glass around them."""
    rng = np.random.default_rng(seed)
    layers = np.zeros((2, 512, 768), np.float32)
    layers[0] = 0.08
    for _ in range(1500):
        cv2.circle(layers[int(rng.random() < 0.4)], (int(rng.integers(384)), int(rng.integers(512))), 4, 0.5, -1)
        start = np.array([rng.integers(384, 768), rng.integers(512)])
        cv2.line(layers[0], start, start + np.array([12, 20]), 0.2)
    return np.pad(cv2.GaussianBlur(np.dstack(layers), (0, 0), 0.7), ((64, 64), (64, 64), (0, 0)))


def smear(kind, seed, nuclei=None, side=192):
    """A drawn background of thin fibres, or a smooth one, with any number of nuclei on it."""
    rng = np.random.default_rng([seed, KINDS.index(kind)])
    eosin = 0.2 + cv2.GaussianBlur(rng.normal(0, 0.4, (side, side)).astype(np.float32), (0, 0), 6)
    for _ in range(side**2 // 250 if kind == "fibrillary" else 0):
        start = rng.integers(0, side, 2)
        cv2.line(eosin, start, start + rng.integers(-40, 40, 2), rng.uniform(0.25, 0.32))
    haematoxylin = np.zeros_like(eosin)
    for _ in range(rng.integers(3, 60) if nuclei is None else nuclei):
        cv2.circle(haematoxylin, rng.integers(0, side, 2), int(rng.integers(4, 8)), rng.uniform(0.5, 0.9), -1)
    return paint(cv2.GaussianBlur(np.dstack([haematoxylin, eosin]), (0, 0), 0.6), (HAEMATOXYLIN, EOSIN), seed=seed)
