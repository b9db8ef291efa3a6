"""How well cores are found on real arrays, as they are and altered.

Run with ``python tests/benchmarks/accuracy_tma.py``. ISOSTAIN_DATA must hold ``tma-overviews``: PNG files, each with
a CSV of labelled cores (x, y, radius).
"""

import os
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

import isostain as iso

LABELLED_ABOVE = {"ABC_103": 1015}  # y; the labels of this slide stop early
CHANGES = {
    "as scanned": {},
    "half size": {"scale": 0.5},
    "2.5 times the size": {"scale": 2.5},
    "mirrored": {"mirror": True},
    "turned 90°": {"angle": 90},
    "turned 20°": {"angle": 20},
    "half as dark": {"gain": 0.5},
    "twice as dark": {"gain": 2},
}


def altered(image, scale=1, angle=0, mirror=False, gain=1):
    """The changed image, and the matrix that takes its (x, y) back to the original's."""
    white = np.median(image[::4, ::4].reshape(-1, 3), axis=0)
    image = np.rint(white * (image / white) ** gain).clip(0, 255).astype(np.uint8)
    image = cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_CUBIC)
    turn = cv2.getRotationMatrix2D((0, 0), angle, 1)[:, :2] * [-1 if mirror else 1, 1]
    corners = np.array([[0, 0], [1, 0], [0, 1], [1, 1]]) * image.shape[1::-1] @ turn.T
    matrix = np.column_stack([turn, -corners.min(axis=0).round()])
    size = np.ptp(corners, axis=0).round().astype(int).tolist()
    return cv2.warpAffine(image, matrix, size, borderValue=white.tolist()), cv2.invertAffineTransform(matrix) / scale


def core_f1(path, **change):
    """F1 of found against labelled centres, paired one to one within three quarters of a radius."""
    image, back = altered(cv2.imread(str(path))[..., ::-1], **change)
    truth = pd.read_csv(path.with_suffix(".csv"))
    found = iso.find_cores(image).table.query("not missing")[["x", "y"]].to_numpy() @ back[:, :2].T + back[:, 2]
    found, known = (xy[xy[:, 1] < LABELLED_ABOVE.get(path.stem, np.inf)] for xy in (found, truth[["x", "y"]].values))
    far = cdist(found, known) > 0.75 * truth.radius.median()
    return 2 * (~far[linear_sum_assignment(far)]).sum() / (len(found) + len(known))


def main():
    paths = sorted(Path(os.environ["ISOSTAIN_DATA"], "tma-overviews").glob("*.png"))
    print(f"Core F1 on {len(paths)} arrays\n\n| slides | mean | worst |\n| --- | --- | --- |")
    for name, change in CHANGES.items():
        scores = [core_f1(path, **change) for path in paths]
        print(f"| {name} | {np.mean(scores):.3f} | {min(scores):.3f} |")


if __name__ == "__main__":
    main()
