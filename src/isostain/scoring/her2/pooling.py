"""One grade from counts of cells: those of a region, or those of all the regions and slides of a case together."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from ...base.errors import IsostainError
from .rules import CATEGORIES, CLASSES, PERCENT, PERCENTS, Her2Grade, Her2Settings, by_the_guideline

CELL_MM2 = 150e-6  # the area of a tumour cell
# The dark stain that a 0 or a 1+ can have, as a share of the area of each cell, and besides that of each stained one.
MOST_DARK = 0.25
MOST_DARK_IF_STAINED = 2.0
FEWEST_TO_OBJECT = 20  # tumour cells
MUCH_DAB = "there is much dark DAB, but few stained membranes were found in it: look at the slide"
TAUGHT = "a taught model"

TUMOUR_COLUMNS = ("tumour_cells", *(f"tumour_{name}" for name in CLASSES[1:]))
ALL_COLUMNS = ("all_cells", *(f"all_{name}" for name in CLASSES[1:]))
TALLY_COLUMNS = (*TUMOUR_COLUMNS, *ALL_COLUMNS, "clustered_class", "dark_mm2", "counterstained")


class Her2Tally(NamedTuple):
    """All that a grade is made from. The tallies of separate regions can be added up.

    Attributes
    ----------
    tumour, everything : list of 4 int
        How many tumour cells, and how many cells of any kind, have each of `CLASSES`.
    clustered_class : int
        The highest class that five touching cells reach.
    dark_mm2 : float
        The area of dark DAB outside the nuclei.
    counterstained : bool
        Whether unstained cells can be seen.
    """

    tumour: list[int]
    everything: list[int]
    clustered_class: int
    dark_mm2: float
    counterstained: bool = True

    def columns(self) -> dict[str, float]:
        """The `TALLY_COLUMNS` of a table's row."""
        tumour = sum(self.tumour), *self.tumour[1:]
        everything = sum(self.everything), *self.everything[1:]
        values = *tumour, *everything, self.clustered_class, self.dark_mm2, self.counterstained
        return dict(zip(TALLY_COLUMNS, values, strict=True))

    @classmethod
    def of_rows(cls, table: pd.DataFrame) -> "Her2Tally":
        """The sum of some rows of a table."""
        if "all_cells" not in table:
            # A table from 0.2.0 has percentages of all cells, and shows its clusters only in its grades.
            counts = table[list(PERCENTS)].astype(float).mul(table.cells / 100, axis=0).sum().round()
            clustered = table.grade[table.reason.astype(str).str.contains("cluster")].astype(int)
            return cls([0] * len(CLASSES), counts.astype(int).tolist(), max(clustered, default=0), 0.0)
        sums = table[list(TALLY_COLUMNS)].astype(float).sum()

        def counted(columns: tuple[str, ...]) -> list[int]:
            cells, *stained = (int(sums[name]) for name in columns)
            return [cells - sum(stained), *stained]

        clustered = max(table.clustered_class.dropna().astype(int), default=0)
        counterstained = bool(table.counterstained.dropna().all())
        return cls(counted(TUMOUR_COLUMNS), counted(ALL_COLUMNS), clustered, sums.dark_mm2, counterstained)

    def counts_tumour(self, settings: Her2Settings) -> bool:
        """Whether the grade is that of the tumour cells. Where too few are recognised, it is that of all cells."""
        return settings.count == "tumour cells" and sum(self.tumour) >= settings.least_cells


def graded_row(tally: Her2Tally, settings: Her2Settings, taught: int | None = None) -> dict[str, Any]:
    """The columns of a HER2 table that follow from a tally. `taught` is a model's grade, which replaces the rule's."""
    of_tumour = tally.counts_tumour(settings)
    counts = tally.tumour if of_tumour else tally.everything
    cells = sum(counts)
    row = ungraded_row(f"too few cells: {cells}") | tally.columns()
    row |= {"counted": "tumour cells" if of_tumour else "all cells", "cells": cells}
    if cells < settings.least_cells:
        return row
    row |= {name: 100 * count / cells for name, count in zip(PERCENTS, counts, strict=True)}
    ruled = by_the_guideline(counts, tally.clustered_class, settings)
    given = ruled if taught is None else Her2Grade(taught, TAUGHT, ruled.ultralow)
    explained_mm2 = (MOST_DARK * cells + MOST_DARK_IF_STAINED * sum(counts[1:])) * CELL_MM2
    if given.grade <= 1 and tally.dark_mm2 > explained_mm2:
        return row | {"note": MUCH_DAB}
    # Intense stain can hide all of the counterstain, so a 3+ stands without one.
    if not tally.counterstained and given.grade < 3:
        return row | {"note": "no counterstain was found, so unstained cells cannot be counted"}
    if _is_diluted(tally, ruled.grade, settings):
        return row | {"note": f"too few tumour cells: {sum(tally.tumour)}, which are stained more than the other cells"}
    if taught is not None:
        row["rule_grade"] = ruled.grade
    return row | {
        "grade": given.grade,
        "score": given.score,
        "category": CATEGORIES[given.grade],
        "reason": given.reason,
        "all_cells_score": by_the_guideline(tally.everything, tally.clustered_class, settings).score,
        "note": "",
    }


def ungraded_row(note: str) -> dict[str, Any]:
    """A row with no grade, and why."""
    return {"grade": None, "score": "", "category": "", "reason": "", "all_cells_score": "", "note": note}


def _is_diluted(tally: Her2Tally, grade: int, settings: Her2Settings) -> bool:
    """Whether all cells were counted for want of tumour cells, and the few that there are have a higher grade."""
    if settings.count == "all cells" or not FEWEST_TO_OBJECT <= sum(tally.tumour) < settings.least_cells:
        return False
    return by_the_guideline(tally.tumour, tally.clustered_class, settings).grade > grade


def pool_her2(table: pd.DataFrame, settings: Her2Settings | Mapping[str, object] | None = None) -> dict[str, object]:
    """One grade for several regions, such as the cores and slides of a case, from all their cells together.

    A region with too few cells for a grade of its own still adds its cells. Where a taught model gave the grades, the
    result is the highest grade that, with those above it, holds over 10 % of the cells.

    Parameters
    ----------
    table : DataFrame
        Rows of `Her2Scores.table` for regions that do not overlap.
    settings : Her2Settings or dict, optional
        Those that the rows were scored with.

    Returns
    -------
    dict
        grade, score, category, reason, the counts and percentages, and a note if there is no grade.

    Examples
    --------
    >>> cores = pd.concat([iso.score_her2(path).table for path in ("HER2/case-06_a.ome.tif", "HER2/case-07_a.ome.tif")])
    >>> iso.pool_her2(cores)["score"]
    '3+'
    """
    if not isinstance(table, pd.DataFrame) or not {"dark_mm2", "intense_percent"} & set(table):
        raise IsostainError("These are not rows of HER2 scores. Give rows of the table that score_her2 gives.")
    taught = None
    if "rule_grade" in table and table.rule_grade.notna().any():
        graded = table[table.grade.notna()]
        at_least = np.array([graded.cells[graded.grade >= grade].sum() for grade in range(len(CLASSES))])
        taught = int(np.flatnonzero(100 * at_least > PERCENT * at_least[0])[-1])
    row = graded_row(Her2Tally.of_rows(table), Her2Settings(**dict(settings or {})), taught)
    return unless_doubted(row, table.get("note", ()))


def unless_doubted(row: dict[str, Any], notes: Iterable[str]) -> dict[str, Any]:
    """A pooled row, given the notes of its regions. A negative grade cannot outvote a region's unexplained stain."""
    if row["grade"] in (0, 1) and MUCH_DAB in list(notes):
        return row | ungraded_row(f"in one of the regions {MUCH_DAB}")
    return row
