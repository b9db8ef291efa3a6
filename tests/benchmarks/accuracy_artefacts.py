"""What the artefact map marks on real images without artefacts, and how far drawn artefacts move the LI of real cores.

Run with ``python tests/benchmarks/accuracy_artefacts.py``. ISOSTAIN_DATA must hold the folders named below.
"""

import os
from pathlib import Path

import cv2
import numpy as np

import isostain as iso

DATA = Path(os.environ.get("ISOSTAIN_DATA", "."))
MPP = 0.46
CLEAN = {  # µm per pixel
    "nuclear-cores/ZT[78]*.jpg": 0.23,
    "nuclear-cores/ZT1*.jpg": 0.46,
    "her2-cores/*.jpg": 0.25,
    "her2-snapshots/*.jpg": 0.4,
    "ki67-bcdata/*.png": 0.23,
    "ki67-shidc/*.jpg": 0.18,
    "lymphocytes/*[0-9].jpg": 0.12,
    "he/*.png": 0.25,
    "two-scanners/*.tif": None,
    "slides/*.svs": None,
    "training/brca-m2c/*[!k].jpg": 0.5,
}


def under(image, colour, cover):
    return np.rint(image * np.exp(np.log(np.float32(colour) / 255) * cover[..., None])).astype(np.uint8)


def spoilt(image, rng):
    """Each kind of artefact on a core that has 300 px of glass around it."""
    side = len(image)
    white = image[0, 0].astype(np.float32)

    def stroke(left, right, width):
        line = cv2.line(np.zeros((side, side), np.float32), (left, 100), (right, side - 100), 1, width)
        return cv2.GaussianBlur(line, (0, 0), 3)

    streaks = cv2.GaussianBlur(rng.normal(size=(side, side)).astype(np.float32), (0, 0), sigmaX=3, sigmaY=40)
    dry = stroke(140, 150, 150) * (0.8 + 0.25 * streaks / streaks.std()).clip(0, 1.3)
    yield "streaky red ink on the glass", under(image, (200, 20, 25), dry)
    yield "blue ink across the tissue", under(image, (75, 130, 210), stroke(700, 1300, 80))
    grains = np.zeros((side, side), np.float32)
    for centre in rng.integers(600, side - 600, (150, 2)):
        for offset in rng.integers(-8, 8, (8, 2)):
            cv2.circle(grains, (centre + offset).tolist(), int(rng.integers(1, 4)), 1, -1)
    yield "150 clumps of carbon", under(image, (20, 20, 20), cv2.GaussianBlur(grains, (0, 0), 1))
    folded = image.astype(np.float32)
    folded[900:1020] *= image[1020:1140][::-1] / white * image[780:900][::-1] / white
    yield "a threefold fold", folded.clip(0, 255).astype(np.uint8)
    y, x = np.mgrid[-1 : 1 : 1j * side, -1 : 1 : 1j * side].astype(np.float32)
    inside = ((0.95 - np.hypot(y, x)) * 20).clip(0, 1)[..., None]
    yield "a dark surround", np.rint(image * inside + 25 * (1 - inside)).astype(np.uint8)


def main():
    print("| images | count | most of an image that is marked (%) |\n| --- | --- | --- |")
    for pattern, mpp in CLEAN.items():
        maps = [iso.find_artefacts(path, mpp=mpp) for path in sorted(DATA.glob(pattern))]
        shares = [100 * each.table.area_px.sum() / np.prod(each.slide.shape) for each in maps]
        print(f"| {pattern} | {len(maps)} | {max(shares):.2f} |", flush=True)
    moves = {}
    rng = np.random.default_rng(0)
    for path in sorted(DATA.glob("nuclear-cores/ZT[78]*.jpg")):
        core = cv2.resize(cv2.imread(str(path))[..., ::-1], None, fx=0.5, fy=0.5, interpolation=cv2.INTER_AREA)
        glass = np.quantile(core[::8, ::8].reshape(-1, 3), 0.95, axis=0).round().tolist()
        image = cv2.copyMakeBorder(core, 300, 300, 300, 300, cv2.BORDER_CONSTANT, value=glass)
        clean = iso.score_area(image, mpp=MPP).table.li.item()
        for name, other in spoilt(image, rng):
            moves.setdefault(name, []).append(abs(iso.score_area(other, mpp=MPP).table.li.item() - clean))
    print("\n| artefact | LI moves, median | at most |\n| --- | --- | --- |")
    for name, points in moves.items():
        print(f"| {name} | {np.median(points):.2f} | {max(points):.2f} |")


if __name__ == "__main__":
    main()
