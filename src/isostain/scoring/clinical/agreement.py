"""Agreement with a pathologist's scores or points."""

import os
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd
import shapely

from ...base.errors import IsostainError
from ...base.sheets import number, read_table
from ...learning.cell_types import TUMOUR, is_tumour
from ...slides.region_sources import RegionsLike, as_regions
from ..nuclei.found import Nuclei
from ..nuclei.grading import GRADES, POSITIVE, grade_named
from ..nuclei.marks import NEAR, PointsLike, TableLike, as_marks, as_table, paired, text_of

SCALES = (GRADES, ("negative", "low positive", "positive"), ("low", "intermediate", "high"))
CONTINUOUS = ("percent_positive", "h_score", "hot_spot", "li", "qs")


@dataclass(frozen=True, eq=False)
class Agreement:
    """How two sets of calls agree.

    Attributes
    ----------
    table : DataFrame
        One row of summary figures. Precision, sensitivity, F1 and the kappas run to 1.
    confusion : DataFrame
        Counts, with a row for each of the pathologist's calls and a column for each of ours.
    by_class : DataFrame
        For each call: how often each side made it, and our precision, sensitivity and F1.

    Examples
    --------
    >>> ours = pd.DataFrame({"region": ["A1", "A2", "A3"], "category": ["low", "high", "high"]})
    >>> agreement = iso.score_agreement(ours, ours.assign(category=["low", "low", "high"]))
    >>> int(agreement.confusion.loc["low", "high"])
    1
    """

    table: pd.DataFrame
    confusion: pd.DataFrame
    by_class: pd.DataFrame


def agreement_of(ours: Sequence[str] | np.ndarray, theirs: Sequence[str] | np.ndarray) -> Agreement:
    """The agreement of paired calls. Quadratic kappa is given where they are numbers or a known scale."""
    ours = np.asarray(ours, object)
    theirs = np.asarray(theirs, object)
    places = _places({*ours, *theirs})
    names = pd.Index(sorted({*ours, *theirs}, key=places.__getitem__ if places else None), dtype=object)
    counts = np.zeros((len(names), len(names)), int)
    np.add.at(counts, (names.get_indexer(theirs), names.get_indexer(ours)), 1)
    at = np.array([places.get(name, np.nan) for name in names])
    summary = {
        "compared": len(ours),
        "percent_agreement": 100 * _share(np.trace(counts), len(ours)),
        "kappa": _kappa(counts, 1 - np.eye(len(names))),
        "quadratic_kappa": _kappa(counts, (at[:, None] - at) ** 2),
    }
    confusion = pd.DataFrame(counts, names.rename("pathologist"), names.rename("isostain"))
    return Agreement(pd.DataFrame([summary]), confusion, _by_class(confusion, ours, theirs))


def agreement_of_points(
    found: np.ndarray, ours: np.ndarray, marked: np.ndarray, theirs: np.ndarray, radius: float
) -> Agreement:
    """The agreement of two sets of points with their calls. An empty call counts for detection only."""
    one, other = paired(found, marked, radius)
    called = theirs[other] != ""
    calls = agreement_of(ours[one][called], theirs[other][called])
    detection = pd.DataFrame(
        [{"marked": len(marked), "found": len(found), **_rates(len(one), len(found), len(marked))}]
    )
    by_class = _by_class(calls.confusion, np.delete(ours, one[~called]), theirs[theirs != ""])
    return Agreement(pd.concat([detection, calls.table], axis=1), calls.confusion, by_class)


def point_agreement(
    nuclei: Nuclei, points: PointsLike, fields: RegionsLike | None = None, radius: float = NEAR
) -> Agreement:
    """Compare nuclei with a pathologist's points: which were found, and which got the same call.

    Parameters
    ----------
    nuclei : Nuclei
        As `find_nuclei` gives them.
    points : Points layer, or table of x, y and label
        Labels that name grades, or positive and negative, are compared with the grades; others with a model's classes.
    fields : regions, optional
        Where every nucleus was marked. By default, all the regions that the nuclei were found in.
    radius : float
        How far apart, in µm, a point and a nucleus's centre may be.

    Returns
    -------
    Agreement
        Precision, sensitivity and F1 of the detection, and how the calls agree.

    Examples
    --------
    Here the nuclei's own centres stand in for a pathologist's points.

    >>> nuclei = iso.find_nuclei("Ki67/case-02_a.ome.tif")
    >>> points = nuclei.table[["x", "y"]].assign(label=nuclei.table.grade)
    >>> agreement = iso.point_agreement(nuclei, points)
    """
    nuclei = Nuclei.given(nuclei)
    if not 0 < radius <= 50:
        raise IsostainError(f"A radius of {radius} µm cannot pair nuclei. Give more than 0 and up to 50.")
    marks = as_marks(points, nuclei.slide, nuclei.shape)
    area = shapely.union_all([r.geometry for r in nuclei.rows])
    if fields is not None:
        area &= as_regions(fields, nuclei.pixels()).area(nuclei.pixels())
    shapely.prepare(area)
    marks = marks.where(shapely.intersects_xy(area, *marks.points.T[::-1]))
    if not len(marks.points):
        raise IsostainError("No point lies where the nuclei were looked for. Check the points and the fields.")
    if nuclei.classed_by_network:
        marks = marks._replace(labels=_comparable(marks.labels, nuclei.classes))
    named = {label: grade_named(label) for label in set(marks.labels) - {""}}
    if named and None not in named.values():
        words = ("negative", *["positive"] * 3) if POSITIVE in named.values() else GRADES
        ours = np.array(words, object)[nuclei.grade]
        theirs = np.array([words[named[label] or 0] if label else "" for label in marks.labels], object)
    else:
        ours = np.array(nuclei.classes or [""], object)[nuclei.label]
        theirs = marks.labels if nuclei.classes else np.full(len(marks.labels), "", object)
    inside = shapely.intersects_xy(area, *nuclei.outlines.centres.T[::-1])
    return agreement_of_points(nuclei.outlines.centres[inside], ours[inside], marks.points, theirs, radius / nuclei.mpp)


def _comparable(labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Labels as the untaught network's classes if all are such. Otherwise only those that name a grade are kept."""
    known = {label: TUMOUR if is_tumour(label) else label.casefold() for label in set(labels) - {""}}
    if not set(known.values()) <= set(classes):
        known = {label: label for label in known if grade_named(label) is not None}
    return np.array([known.get(label, "") for label in labels], object)


def score_agreement(
    ours: TableLike, theirs: TableLike, column: str = "category", on: str | Sequence[str] = "region"
) -> Agreement:
    """Compare a column of scores with a pathologist's.

    Categories and whole scores get percent agreement, kappa and a confusion matrix. Percentages and H-scores get
    Pearson's r, the mean difference (ours less theirs) and the mean absolute difference.

    Parameters
    ----------
    ours, theirs : result, DataFrame, or CSV or XLSX file
        Rows that either side lacks or left unscored are counted as `left_out`.
    column : str
        The score, such as category, allred or percent_positive.
    on : str or list of str
        The columns that name a row, such as region, case, or slide and region.

    Returns
    -------
    Agreement
        The summary figures and, for categories, the confusion matrix.

    Examples
    --------
    >>> ours = pd.DataFrame({"case": ["P1", "P2", "P3"], "category": ["low", "high", "high"]})
    >>> theirs = ours.assign(category=["low", "low", "high"])
    >>> iso.score_agreement(ours, theirs, "category", on="case").confusion.shape
    (2, 2)
    """
    keys = [on] if isinstance(on, str) else list(on)
    both = pd.concat([_scores(ours, keys, column, "Our"), _scores(theirs, keys, column, "The other")], axis=1)
    if column in CONTINUOUS:
        both = both.map(lambda cell: number(cell, f"The column {column}"), na_action="ignore")
    scored = both.dropna().to_numpy(object).T
    if not scored.size:
        raise IsostainError(f"No {' and '.join(keys)} has a {column} in both tables. Check that the names agree.")
    if column in CONTINUOUS:
        result = Agreement(_correlation(*scored.astype(float)), pd.DataFrame(), pd.DataFrame())
    else:
        result = agreement_of(*np.vectorize(_spelled, [object])(scored))
    return Agreement(result.table.assign(left_out=len(both) - scored.shape[1]), result.confusion, result.by_class)


def _scores(table: TableLike, keys: list[str], column: str, whose: str) -> pd.Series:
    wanted = [name.lower() for name in (*keys, column)]
    if isinstance(table, str | os.PathLike):
        table = pd.DataFrame([row.cells for row in read_table(table, wanted).rows], columns=wanted)
    table = as_table(table).rename(columns=lambda name: str(name).strip().lower())
    if missing := [name for name in wanted if list(table).count(name) != 1]:
        raise IsostainError(f"{whose} table needs one column {missing[0]}. It has {', '.join(table)}.")
    rows = [[text_of(cell) for cell in row] for row in table[wanted].astype(object).itertuples(index=False)]
    scores = pd.Series([row[-1] or None for row in rows], [" ".join(row[:-1]) for row in rows], object).dropna()
    if scores.index.has_duplicates:
        twice = scores.index[scores.index.duplicated()][0]
        raise IsostainError(f"{whose} table scores {twice} twice. Give columns that tell the rows apart.")
    return scores


def _spelled(call: str) -> str:
    """One spelling for 2, 2.0 and 2+, and for any case."""
    try:
        return text_of(float(call.removesuffix("+")))
    except ValueError:
        return " ".join(call.lower().replace("-", " ").split()) or call


def _correlation(ours: np.ndarray, theirs: np.ndarray) -> pd.DataFrame:
    summary = {
        "compared": len(ours),
        "pearson": np.corrcoef(ours, theirs)[0, 1] if np.ptp(ours) and np.ptp(theirs) else np.nan,
        "mean_difference": np.mean(ours - theirs),
        "mean_absolute_difference": np.mean(np.abs(ours - theirs)),
    }
    return pd.DataFrame([summary])


def _places(names: set[str]) -> dict[str, float]:
    """Where each call lies on its scale; empty if they have no order."""
    try:
        return {name: float(name) for name in names}
    except ValueError:
        return next(({name: each.index(name) for name in names} for each in SCALES if names <= set(each)), {})


def _kappa(counts: np.ndarray, penalty: np.ndarray) -> float:
    chance = np.outer(counts.sum(axis=1), counts.sum(axis=0))
    return 1 - _share(counts.sum() * (penalty * counts).sum(), (penalty * chance).sum())


def _by_class(confusion: pd.DataFrame, ours: np.ndarray, theirs: np.ndarray) -> pd.DataFrame:
    rows = []
    for name in dict.fromkeys([*confusion.index, *sorted(set(theirs))]):
        same = confusion.at[name, name] if name in confusion.index else 0
        called = int(np.sum(ours == name))
        marked = int(np.sum(theirs == name))
        rows.append({"label": name, "pathologist": marked, "isostain": called, **_rates(same, called, marked)})
    return pd.DataFrame(rows, columns=["label", "pathologist", "isostain", "precision", "sensitivity", "f1"])


def _rates(same: int, ours: int, theirs: int) -> dict[str, float]:
    return {"precision": _share(same, ours), "sensitivity": _share(same, theirs), "f1": _share(2 * same, ours + theirs)}


def _share(part: float, whole: float) -> float:
    return float(part / whole) if whole else np.nan
