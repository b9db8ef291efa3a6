"""How well nuclei are found, graded and scored on public labelled images.

Run with ``python tests/benchmarks/accuracy_nuclei.py``. ISOSTAIN_DATA must hold ``ki67-bcdata``, ``ki67-shidc`` and
``tumour-nuclei`` (images, each with a CSV of x, y and label), ``nuclear-cores``, ``ki67-outlines``,
``two-scanners`` and the network's ``training`` sets.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd
import shapely
from PIL import Image
from scipy import ndimage

import isostain as iso
from isostain.scoring.clinical.agreement import point_agreement, score_agreement
from isostain.scoring.taught.graders import train_grader

DATA = Path(os.environ["ISOSTAIN_DATA"])
METHODS = ("network", "rings", "fauzi")
COUNTED = ("all", "tumour")
PERCENT = "_percent_positive"
SETS = {  # the pixel sizes are assumed
    "BCData": ("ki67-bcdata/*.png", ".csv", 0.23),
    "SHIDC": ("ki67-shidc/*.jpg", ".csv", 0.18),
    "prostate": ("tumour-nuclei/prostate*.jpg", ".pathologist1.csv", 0.23),
    "kidney": ("tumour-nuclei/renal*.png", ".pathologist1.csv", 0.23),
}


def labelled(pattern, suffix, mpp):
    return [
        (iso.open_slide(path, mpp), pd.read_csv(path.with_suffix(suffix)).replace({"label": {"unknown": ""}}))
        for path in sorted(DATA.glob(pattern))
    ]


def pooled(pairs):
    """Detection over all the images, and the share of found nuclei that got the mark's call."""
    table = pd.concat([point_agreement(*pair).table for pair in pairs])
    same = (table.f1 * (table.found + table.marked) / 2).sum()
    found = table.found.sum()
    marked = table.marked.sum()
    calls = (table.percent_agreement * table.compared).sum() / table.compared.sum() if table.compared.any() else np.nan
    return {
        "precision": same / found,
        "sensitivity": same / marked,
        "F1": 2 * same / (found + marked),
        "calls %": calls,
    }


def folds(examples):
    halves = examples[: len(examples) // 2], examples[len(examples) // 2 :]
    return halves, halves[::-1]


def index_error(pairs, column):
    """The mean points by which a percent misses the marks' Ki67 index. Lymphocytes are no part of that index."""
    errors = []
    for nuclei, marks in pairs:
        labels = marks.label[marks.label != "lymphocyte"]
        if len(labels) >= 10:
            percent = iso.score_nuclei(nuclei, least_cells=1).table[column].item()
            errors.append(abs(percent - 100 * np.mean(labels == "positive")))
    return pd.Series(errors).mean()


def detectors_and_graders():
    """Each image is measured with its own profile, as a user's single field would be."""
    rows = {}
    for name, where in SETS.items():
        examples = labelled(*where)
        runs = {
            method: [(iso.find_nuclei(slide, settings={"method": method}), marks) for slide, marks in examples]
            for method in METHODS
        }
        runs["taught"] = []
        for train, test in folds(examples):
            model = iso.train_nuclei(train)
            runs["taught"] += [(iso.find_nuclei(slide, model=model), marks) for slide, marks in test]
        for rule in ("cmyk", "fauzi") if name == "BCData" else ():
            graders = [(train_grader(train, rule), test) for train, test in folds(runs["network"])]
            runs[f"network, {rule} grader"] = [(n.regrade(grader), m) for grader, test in graders for n, m in test]
        for method, pairs in runs.items():
            rows[name, method] = pooled(pairs)
            if name in ("BCData", "SHIDC"):
                rows[name, method] |= {f"index off, {kind}": index_error(pairs, kind + PERCENT) for kind in COUNTED}
    return pd.DataFrame(rows).T


def cores():
    theirs = pd.read_csv(DATA / "nuclear-cores/pathologist.csv")
    slides = [iso.open_slide(DATA / "nuclear-cores" / name, 0.23) for name in theirs.image]
    profile = iso.fit_profile(slides)
    ours = pd.concat([iso.score_nuclei(iso.find_nuclei(slide, profile=profile)).table for slide in slides])
    tables = {}
    for kind in COUNTED:
        percent = {"image": theirs.image.to_numpy(), "percent_positive": ours[kind + PERCENT].to_numpy()}
        tables[kind] = score_agreement(percent, theirs, "percent_positive", "image").table
    return pd.concat(tables)


def outlines():
    """F1 of outlines that overlap a filled nucleus by over half. The montage's masks lie a few pixels off its image."""
    montage = np.array(Image.open(next(DATA.glob("ki67-outlines/*.png"))).convert("RGB"))
    image = montage[:, :512].copy()
    filled = (montage[:, -512:, ::2].max(axis=2) > 127) & (montage[:, -512:, 1] < 127)
    steps = np.mgrid[-12:13, -12:13].reshape(2, -1).T
    shift = min(steps, key=lambda step: image[np.roll(filled, step, (0, 1))].mean())
    truth, count = ndimage.label(ndimage.shift(filled, shift, order=0))
    rows = {}
    for method in METHODS:
        nuclei = iso.find_nuclei(image, mpp=0.25, settings={"method": method})
        shared = np.zeros((len(nuclei) + 1, count + 1))
        np.add.at(shared, (nuclei.paint((0, 0, *truth.shape), by="index"), truth), 1)
        union = shared.sum(axis=0) + shared.sum(axis=1, keepdims=True) - shared
        rows[method] = {"F1": 2 * np.sum((shared > union / 2)[1:, 1:]) / (len(nuclei) + count), "nuclei": count}
    return pd.DataFrame(rows).T


def tumour_regions():
    """The share of each kind of marked cell that lies in the untaught tumour regions, on H&E of left-out patients."""
    from isostain.training.sets import read_sets, split_by_patient

    fields = split_by_patient(read_sets(DATA / "training"))[1]["brca-m2c"]
    tables = []
    for field in fields:
        marks = pd.read_csv(DATA / "training/brca-m2c" / f"{field.name}.csv")
        tumour = iso.find_regions(field.pixels, mpp=0.5).select("tumour").items[0].geometry
        tables.append(marks.assign(inside=shapely.intersects_xy(tumour, marks.x, marks.y)))
    table = pd.concat(tables).groupby("label").inside.agg(["size", "mean"])
    return table.assign(fields=len(fields), patients=len({field.patient for field in fields}))


def scanners():
    source, target = (iso.open_slide(next(DATA.glob(f"two-scanners/*{name}*"))) for name in ("vsi", "ndpi"))
    profile = iso.fit_profile(target)
    matched = iso.match(iso.fit_profile(source), profile, controls=True).apply(source)
    rows = {}
    for name, slide in {"Hamamatsu": target, "Olympus as scanned": source, "Olympus matched": matched}.items():
        dab = iso.find_nuclei(slide, profile=profile).dab
        rows[name] = {"nuclei": len(dab)} | {f"% from DAB {cut}": 100 * np.mean(dab >= cut) for cut in (0.2, 0.5, 0.8)}
    return pd.DataFrame(rows).T


if __name__ == "__main__":
    for measure in (detectors_and_graders, cores, outlines, tumour_regions, scanners):
        print(measure().round(3).to_string(), end="\n\n", flush=True)
