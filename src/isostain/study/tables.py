"""A study's scores as one table."""

from collections.abc import Iterable
from functools import reduce

import pandas as pd

from ..base.errors import IsostainError
from ..scoring.clinical.scores import Scoring, score_counts
from ..scoring.nuclei.grading import GRADES
from ..tma.cases import GROUPS, by_case
from .model import Study
from .records import Entry, Scores
from .staleness import is_current, wanted_kinds

SHARED = ("region", "row", "column", "case", "tissue", "marker", "within")
PREFIXES = {"her2": "her2_", "texture": "texture_"}
ORDER = ("area", "cells", "her2", "texture", "tissue", "focus")


def score_table(study: Study, per: str = "region") -> pd.DataFrame:
    if per not in ("region", "slide", "case"):
        raise IsostainError(f"Scores come for each region, slide or case, not for each {per}.")
    by_slide: dict[str, list[Scores]] = {}
    for scores in study.scores:
        by_slide.setdefault(scores.slide, []).append(scores)
    tables = [_slide_rows(study, entry, by_slide.get(entry.name, []), per == "slide") for entry in study.slides]
    table = pd.concat(tables, ignore_index=True) if tables else pd.DataFrame(columns=["slide", "case", "note"])
    table = table[[*table.columns.drop("note"), "note"]]
    if per != "case":
        return table
    cases = table[table.case.fillna("").astype(bool) & ~table.get("control", False)].drop(
        columns="control", errors="ignore"
    )
    if not len(cases):
        return pd.DataFrame(columns=["case"])
    cases = cases.drop(columns=["slide", "batch"]).infer_objects()
    parts = [pooled_cases(rows, study.marker(name).cells) for name, rows in cases.groupby("marker", sort=False)]
    return pd.concat(parts, ignore_index=True)


def pooled_cases(table: pd.DataFrame, scoring: Scoring | None = None) -> pd.DataFrame:
    """`by_case`, with cell scores worked out afresh from the pooled counts, and HER2 grades as a range."""
    cases = by_case(table)
    if scoring is None or "cells" not in table:
        return cases
    table = table[table.case.fillna("").astype(bool)]
    withheld = (table.cells >= scoring.least_cells) & table.percent_positive.isna()
    keys = [table[name] for name in GROUPS if name in table]
    counts = table[list(GRADES)].mask(withheld).groupby(keys, sort=False, dropna=False).sum()
    scores = score_counts(counts.to_numpy(), scoring).drop(columns=["marker", "counted"])
    return cases.drop(columns=scores.columns, errors="ignore").join(scores)


def _slide_rows(study: Study, entry: Entry, found: Iterable[Scores], whole: bool) -> pd.DataFrame:
    """Stale scores never show as numbers."""
    notes, tables, wanted = [], [], wanted_kinds(study, entry)
    found = (each for each in found if each.kind in wanted)
    for scores in sorted((each for each in found if each.kind in ORDER), key=lambda each: ORDER.index(each.kind)):
        if not is_current(study, scores):
            notes.append(f"{scores.kind} scores are stale")
        elif scores.problem:
            notes.append(scores.problem)
        elif whole or scores.kind != "tissue":
            tables.append(_named(pd.DataFrame([scores.summary]) if whole else scores.table, scores.kind))
    table = reduce(_beside, tables) if tables else pd.DataFrame({"note": ["" if notes else "not scored"]})
    table["note"] = [_joined([each, *notes]) for each in table.note]
    case = table.pop("case").fillna("").replace("", entry.case) if "case" in table else entry.case
    lead = {"slide": entry.name, "batch": entry.batch, "marker": entry.marker, "control": entry.control, "case": case}
    lead["correction"], marker = study.correction(entry.name), study.marker(entry.marker)
    if "li" in table:
        table["share_of"] = marker.thresholds.share_of
    if marker.region_model and marker.region_classes:
        table["within"] = " or ".join(marker.region_classes)
    return pd.concat([pd.DataFrame(lead, index=table.index), table.drop(columns="marker", errors="ignore")], axis=1)


def with_blur(study: Study, scores: Scores) -> pd.DataFrame:
    """A table with the blur of its regions beside it, if that has been measured and is current."""
    table = scores.table
    for focus in study.scores if scores.kind not in ("focus", "tissue") else ():
        if (focus.slide, focus.kind, focus.problem) == (scores.slide, "focus", "") and is_current(study, focus):
            return table.join(focus.table[["blur", "blurred_percent", "blurred"]])
    return table


def _named(table: pd.DataFrame, kind: str) -> pd.DataFrame:
    prefix = PREFIXES.get(kind, "")
    table = table.drop(columns="image", errors="ignore").assign(note=table.get("note", ""))
    return table.rename(columns=lambda name: name if name in (*SHARED, "note") else prefix + name)


def _beside(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    """Every analysis of a slide has the same rows, in the same order."""
    notes = [_joined(pair) for pair in zip(left.note, right.note, strict=True)]
    return pd.concat([left, right.drop(columns=left.columns, errors="ignore")], axis=1).assign(note=notes)


def _joined(notes: Iterable[str | None]) -> str:
    return "; ".join(dict.fromkeys(each for each in notes if isinstance(each, str) and each))
