"""The peak memory of finding and scoring ten million nuclei: ``python tests/benchmarks/speed_many_nuclei.py``.

The network runs on the tiles along two edges, so that its memory counts. Every tile then gets the same made-up
nuclei, to save time.
"""

import resource
import time

import numpy as np

import isostain as iso
from isostain.scoring.nuclei.network import NetworkDetector
from isostain.slides.level import Level
from isostain.stains.dyes import basis

SIDE = 57_600
PROFILE = iso.Profile(white=[240] * 3, vectors=basis(np.array([[0.65, 0.70, 0.29], [0.27, 0.57, 0.78]])))


class Tissue(Level):
    shape = (SIDE, SIDE)
    token = "flat tissue"
    stained = np.random.default_rng(0).choice(np.uint8([[110, 120, 180], [150, 110, 80]]), (2048, 2048))

    def read(self, window):
        return self.stained[: window.shape[0], : window.shape[1]]


class Lattice(NetworkDetector):
    def detect(self, patch):
        if patch.window.left == 0 or patch.window.top == 0:
            super().detect(patch)
        height, width = patch.window.shape
        centres = np.mgrid[9:height:18, 9:width:18].reshape(2, -1).T + np.subtract(patch.window[:2], patch.outer[:2])
        return iso.PatchNuclei(centres, np.full((len(centres), 24), 2), np.arange(len(centres)) % 3)


def report(step, start):
    print(f"{step}: {time.perf_counter() - start:.0f} s, {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss >> 10} MB")


if __name__ == "__main__":
    start = time.perf_counter()
    nuclei = iso.find_nuclei(iso.Slide.of([Tissue()], mpp=0.5), profile=PROFILE, model=Lattice())
    report(f"{len(nuclei):,} nuclei found", start)
    scores = iso.score_nuclei(nuclei, "Ki67")
    report(f"{len(scores.table) + len(scores.by_slide)} rows scored", start)
