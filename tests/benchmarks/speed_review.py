"""From a click on one of a million cells to the new score: ``python tests/benchmarks/speed_review.py``."""

import time

import numpy as np
import shapely
from speed_many_nuclei import PROFILE

import isostain as iso
from isostain.scoring.nuclei.outlines import Outlines
from isostain.slides.regions import Region
from isostain.study.analyses.cells import CELLS

SIDE = 20_000


def main():
    rng = np.random.default_rng(0)
    centres = np.mgrid[10:SIDE:20, 10:SIDE:20].reshape(2, -1).T.astype(float)
    count = len(centres)
    label = rng.integers(0, 2, count).astype(np.uint8)
    nuclei = iso.Nuclei(
        name="lattice",
        shape=(SIDE, SIDE),
        mpp=0.5,
        profile=PROFILE,
        rows=[Region(name="all", geometry=shapely.box(0, 0, SIDE, SIDE))],
        outlines=Outlines(centres=centres, radii=np.full((count, 24), 6, np.float16)),
        measures=rng.random((count, 6), np.float32),
        grade=rng.integers(0, 4, count).astype(np.uint8),
        label=label,
        classes=("tumour", "stroma"),
        tumour=label == 0,
        found_by="a lattice",
    )
    scores = iso.score_nuclei(nuclei, "Ki67")
    CELLS.quick_row(scores, None)
    verdicts = {"grade": ({"grade": 0}, 0), "class": ({"label": "stroma"}, 0), "delete": ({"deleted": True}, 0)}
    for name, (verdict, beside) in (verdicts | {"add": ({"grade": 3}, 10)}).items():
        times = []
        for y, x in centres[rng.integers(0, count, 5)] + beside:
            start = time.perf_counter()
            corrected = CELLS.corrected(scores, [iso.CellCorrection(y=y, x=x, **verdict)])
            CELLS.headline(CELLS.quick_row(corrected, None), iso.Marker.named("Ki67"))
            times.append(time.perf_counter() - start)
        print(f"{name}, of {count:,} cells: {np.median(times) * 1000:.0f} ms")


if __name__ == "__main__":
    main()
