"""How well nuclei are found, graded and scored on public labelled images.

Run with ``python tests/benchmarks/accuracy_nuclei.py``. ISOSTAIN_DATA must hold ``ki67-bcdata``, ``ki67-shidc`` and
``tumour-nuclei`` (images, each with a CSV of x, y and label), ``nuclear-cores`` and ``two-scanners``.
"""

import os
from pathlib import Path

import numpy as np
import pandas as pd

import isostain as iso
from isostain.scoring.clinical.agreement import point_agreement, score_agreement
from isostain.scoring.taught.graders import train_grader

DATA = Path(os.environ["ISOSTAIN_DATA"])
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
    same, found, marked = (table.f1 * (table.found + table.marked) / 2).sum(), table.found.sum(), table.marked.sum()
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


def index_error(pairs):
    return 100 * np.mean([abs(np.mean(n.grade > 0) - np.mean(marks.label == "positive")) for n, marks in pairs])


def detectors_and_graders():
    rows = {}
    for name, where in SETS.items():
        examples = labelled(*where)
        profile = iso.fit_profile([slide for slide, _ in examples])
        runs = {
            method: [(iso.find_nuclei(s, profile=profile, settings={"method": method}), m) for s, m in examples]
            for method in ("rings", "fauzi")
        }
        runs["taught"] = []
        for train, test in folds(examples):
            model = iso.train_nuclei(train, profile=profile)
            runs["taught"] += [(iso.find_nuclei(s, profile=profile, model=model), m) for s, m in test]
        for rule in ("cmyk", "fauzi") if name == "BCData" else ():
            graders = [(train_grader(train, rule), test) for train, test in folds(runs["rings"])]
            runs[f"rings, {rule} grader"] = [(n.regrade(grader), m) for grader, test in graders for n, m in test]
        for method, pairs in runs.items():
            rows[name, method] = pooled(pairs) | ({"index off": index_error(pairs)} if name == "BCData" else {})
    return pd.DataFrame(rows).T


def cores():
    theirs = pd.read_csv(DATA / "nuclear-cores/pathologist.csv")
    slides = [iso.open_slide(DATA / "nuclear-cores" / name, 0.23) for name in theirs.image]
    profile = iso.fit_profile(slides)
    ours = pd.concat([iso.score_nuclei(iso.find_nuclei(slide, profile=profile)).table for slide in slides])
    return score_agreement(ours.assign(image=theirs.image.to_numpy()), theirs, "percent_positive", "image").table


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
    for measure in (detectors_and_graders, cores, scanners):
        print(measure().round(3).to_string(), end="\n\n", flush=True)
