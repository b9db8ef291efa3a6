"""Print how the blur index follows defocus, and how scores drift with it. Needs ISOSTAIN_DATA."""

import os
from pathlib import Path

import cv2
import numpy as np
import pandas as pd
from PIL import Image

import isostain as iso

DATA = Path(os.environ["ISOSTAIN_DATA"])
RADII = (0, 0.5, 0.75, 1, 1.25, 1.5, 2, 3, 4)  # µm


def defocused(image, radius, rng):
    """The image under a disc of `radius` pixels, with a camera's noise and a scanner's JPEG."""
    y, x = np.ogrid[-20:21, -20:21]
    disc = (radius + 0.5 - np.hypot(y, x)).clip(0, 1).astype(np.float32)
    blurred = cv2.filter2D(image, cv2.CV_32F, disc / disc.sum()) + rng.standard_normal(image.shape, np.float32)
    pixels = np.rint(blurred.clip(0, 255)).astype(np.uint8)
    _, coded = cv2.imencode(".jpg", pixels[..., ::-1], (cv2.IMWRITE_JPEG_QUALITY, 80))
    return np.ascontiguousarray(cv2.imdecode(coded, cv2.IMREAD_COLOR)[..., ::-1])


def series(path, mpp, rng):
    """The middle 2,048 px of a core at each defocus, scored with the sharp core's profile."""
    core = np.array(Image.open(path))
    profile, start = iso.fit_profile(core), (len(core) - 2048) // 2
    rows, sharp = [], None
    for radius in RADII:
        image = defocused(core[start : start + 2048, start : start + 2048], radius / mpp, rng)
        focus = iso.measure_focus(image, mpp=mpp, reference=sharp)
        sharp = sharp or focus.baseline
        row = {"radius": radius, "width": focus.blur, "flagged": 100 * focus.rescan}
        row["li"] = iso.score_area(image, profile=profile).table.li.item()
        if "ZT" in path.name:
            scores = iso.score_nuclei(iso.find_nuclei(image, mpp=mpp, profile=profile)).table
            row |= {"positive": scores.percent_positive.item(), "cells": scores.cells.item()}
        else:
            row["her2"] = iso.score_her2(image, mpp=mpp, profile=profile, variant="gastric").table.score.item()
        rows.append(row)
    return pd.DataFrame(rows).set_index("radius")


def main():
    rng = np.random.default_rng(0)
    cores = [series(path, 0.23, rng) for path in sorted(DATA.glob("nuclear-cores/ZT[78]*.jpg"))]
    drift = pd.concat([100 * (each / each.iloc[0] - 1)[["li", "positive", "cells"]].abs() for each in cores])
    table = drift.groupby("radius").agg(["median", "max"])
    table.columns = table.columns.map(" ".join)
    both = pd.concat(cores).groupby("radius")
    print(f"Relative drift in percent, over {len(cores)} prostate cores")
    print(table.assign(width=both.width.median(), flagged=both.flagged.mean()).round(1).to_string())
    for path in sorted(DATA.glob("her2-cores/[23]*.jpg")):
        print(path.name, series(path, 0.25, rng).round(1).T.to_string(), sep="\n")
    for name in ("in_focus", "out_of_focus"):
        found = [iso.measure_focus(DATA / f"focus/{name}.png", mpp=0.25, method=each) for each in ("edge", "wavelet")]
        print(name, *(f"{each.blur:.2f} {each.unit}" for each in found), f"{found[0].blurred_percent:.0f} % blurred")
    print(iso.compare_scans(*sorted(DATA.glob("two-scanners/*.tif"))).table.round(3).to_string())


if __name__ == "__main__":
    main()
