"""Time one feature through the API, in the folder of the slides. Imports and compilation are warm."""

import shutil
import subprocess
import sys

import numpy as np
import speed_timing
from speed_timing import report, view_time

import isostain as iso
from isostain.stains.artefacts.artefact_map import recent_searches
from isostain.stains.overview import recent_overviews


def best(job):
    """No run profits from the overview or the artefact map of the one before."""
    return speed_timing.best(lambda: (recent_overviews.clear(), recent_searches.clear(), job()))


def codec(slide, encode):
    """Decoding every tile, and encoding as many as an export writes, on the same threads."""
    import imagecodecs

    from isostain.slides.runner import run_tiles

    level = slide.pyramid[0]
    blocks = [window.overlap(level.whole) for *_, window in level.whole.tiles(512, 1536)]
    samples = [np.ascontiguousarray(level.read(each)[:, :512]) for each in blocks[:: 1 + len(blocks) // 50]]

    def work(index):
        for _ in level.parts(blocks[index]):
            pass
        for turn in range(round(blocks[index].shape[1] / 384) * encode):  # the lower levels add a third
            imagecodecs.jpeg8_encode(samples[(index + turn) % len(samples)], level=85, subsampling="420")

    return best(lambda: list(run_tiles(work, range(len(blocks)), len(blocks))))


def run():
    shutil.rmtree("out", ignore_errors=True)
    iso.run_study("sheet.csv", "out", "A")


def figures(name):
    if name == "import":
        code = "import time; start = time.perf_counter(); import isostain; print(time.perf_counter() - start)"
        return {"api": min(float(subprocess.check_output([sys.executable, "-c", code])) for _ in range(3))}
    scan, transform = iso.open_slide("b.tif"), iso.Transform.load("t.json")
    slide, corner = transform.apply(scan), [[(0, 0), (0, 700), (700, 700), (700, 0)]]
    if name in ("patch", "array"):
        pixels = np.asarray(scan.levels[0][222:478, 222:478] if name == "patch" else scan.levels[0][:3072, :3072])
        return {"api": best(lambda: transform.apply(pixels))}
    if name == "view":
        return {"api": view_time(lambda y, x: np.asarray(slide.levels[0][y : y + 1080, x : x + 1920]), scan.shape[0])}
    analyses = {
        "area": lambda regions: iso.score_area(slide, regions),
        "focus": lambda regions: iso.measure_focus(scan, regions),
        "cells": lambda regions: iso.score_nuclei(iso.find_nuclei(slide, regions)).table,
        "CD8": lambda regions: iso.score_nuclei(iso.find_nuclei(slide, regions, marker="CD8"), "CD8").table,
        "her2": lambda regions: iso.score_her2(slide, regions).table,
        "regions": lambda regions: iso.find_regions(slide, "regions.model", regions).table,
    }
    if name in analyses:
        analyses[name](corner)
        found = {"api": best(lambda: analyses[name](None))}
        return found | ({"decoding alone": codec(scan, False)} if name in ("area", "focus") else {})
    if name == "pages":
        study = iso.Study().add("b.tif", marker="Ki67").scored(folder="out/cells")
        return {"api": best(lambda: iso.write_case_pages(study, "out/pages", overwrite=True))}
    blank = np.full((*np.ceil(np.divide(scan.shape, 16)).astype(int), 3), 230, np.uint8)
    jobs = {
        "open": lambda: iso.open_slide("b.tif").levels,
        "outlines": lambda: iso.combine_regions(scan, "drawn.geojson").table,
        "artefacts": lambda: iso.find_artefacts("b.tif").table,
        "profile": lambda: iso.fit_profile("b.tif"),
        "normalise": lambda: iso.match(iso.fit_profile("b.tif"), iso.fit_profile("a.tif"), True).apply("b.tif"),
        "even light": lambda: iso.write_slide(iso.even_light(scan, blank), "out/even.ome.tif", 85, overwrite=True),
        "export": lambda: iso.write_slide(slide, "out/b.ome.tif", 85, overwrite=True),
        "qc": lambda: iso.compare(iso.fit_profile("b.tif"), iso.fit_profile("a.tif"), True).sentence,
        "cores": lambda: iso.find_cores("b.tif"),
        "texture": lambda: iso.TextureModel.load("texture.model").classify(scan, "drawn.geojson"),
        "run": run,
    }
    iso.write_slide(transform.apply(np.asarray(scan.levels[0][:600, :600])), "out/warm.tif")
    return {"api": best(jobs[name])} | ({"codec alone": codec(scan, True)} if name == "export" else {})


if __name__ == "__main__":
    report(figures(sys.argv[1]))
