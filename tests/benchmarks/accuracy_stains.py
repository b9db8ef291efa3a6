"""What normalisation achieves on real slides, and that it invents no stain.

Run with ``python tests/benchmarks/accuracy_stains.py``. ISOSTAIN_DATA must hold ``two-scanners``, ``her2-cores`` and
``nuclear-cores``.
"""

import os
import time
from pathlib import Path

import numpy as np
import pandas as pd

import isostain as iso
from isostain.stains.fitting import profile_of, sample_of
from isostain.stains.vectors import METHODS

DATA = Path(os.environ["ISOSTAIN_DATA"])


def li(source, profile=None, **thresholds):
    return iso.score_area(source, profile=profile, thresholds=thresholds).table.li.item()


def two_scanners():
    source, target = (iso.open_slide(DATA / f"two-scanners/OS-2-{name}.ome.tif") for name in ("vsi", "ndpi"))
    comparison = iso.compare(iso.fit_profile(source), iso.fit_profile(target), controls=True)
    table = comparison.table.pivot(index="stage", columns="stain").round(3)
    slides = {stage: transform.apply(source) for stage, transform in comparison.transforms.items()}
    table["LI at 0.5", ""] = pd.Series({stage: round(li(slide, dab=0.5), 2) for stage, slide in slides.items()})
    print(table, f"target: LI at 0.5 is {li(target, comparison.target, dab=0.5):.2f}", sep="\n")


def negative_and_positive():
    profiles = {path: iso.fit_profile(path) for path in sorted(DATA.glob("her2-cores/[03]_*"))}
    for path, own in profiles.items():
        for other, wanted in profiles.items():
            if path.name[0] != other.name[0]:
                print(
                    f"{path.stem} to {other.stem}: {li(path, own):.3f} -> {li(iso.match(own, wanted).apply(path)):.3f}"
                )


def pathologist():
    table = pd.read_csv(DATA / "nuclear-cores/pathologist.csv")
    paths = [DATA / "nuclear-cores" / name for name in table.image]
    profile = iso.fit_profile(paths)
    found = [li(path, profile) for path in paths]
    print(f"LI and the pathologist, {len(found)} cores: r = {np.corrcoef(found, table.percent_positive)[0, 1]:.3f}")
    sample = sample_of(paths, None, "H-DAB")
    for method in METHODS:
        start = time.perf_counter()
        profile_of(sample, method)
        print(f"{method}: {time.perf_counter() - start:.2f} s once sampled")


if __name__ == "__main__":
    two_scanners()
    negative_and_positive()
    pathologist()
