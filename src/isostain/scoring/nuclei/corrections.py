"""A pathologist's corrections of single cells.

A correction names a place, not a cell's number, so it still holds under new thresholds and after the cells are found
again.
"""

from collections.abc import Iterable, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pydantic import Field

from ...base.files import PathLike
from ...base.values import Value
from ...learning.cell_types import is_tumour
from ...learning.model_file import Array
from .found import MEASURES, GradingLike, Nuclei, members_of
from .kernels import RAYS
from .outlines import Outlines
from .whole_cells import WholeCells

REACH_UM = 3.0  # a cell whose centre is this near to a correction is the one that is meant
ADDED_RADIUS_UM = 3.5
NOT_SET = -1


class CellCorrection(Value):
    """What a pathologist says of the cell at a place. Of several corrections of one cell, the later ones win.

    Attributes
    ----------
    y, x : float
        The cell's centre, in level-0 pixels.
    grade : int or None
        0 (negative) to 3 (strong). If no cell was found at the place, one is added.
    label : str
        Its class, such as "tumour" or "stroma".
    deleted : bool
        There is no cell here.

    Examples
    --------
    >>> correction = iso.CellCorrection(y=120, x=300, grade=3, label="tumour")
    >>> study = iso.Study().add("Ki67/case-02_a.ome.tif", marker="Ki67")
    >>> study = study.edit("case-02_a", corrections={"cells": [correction]})
    """

    y: float
    x: float
    grade: int | None = Field(None, ge=0, le=3)
    label: str = ""
    deleted: bool = False


class CorrectedNuclei(Nuclei):
    """Nuclei with corrections. Added ones come last, as discs with no measures.

    Attributes
    ----------
    automatic : Nuclei
        The same without any correction.
    set_grade, set_tumour : (n,) int8
        What the corrections say of each nucleus; -1 where they say nothing.
    changed : (m, 2) float
        y and x of each cell that was changed, added or deleted.
    """

    automatic: Nuclei
    corrections: tuple[CellCorrection, ...]
    set_grade: Array
    set_tumour: Array
    changed: Array

    @cached_property
    def table(self) -> pd.DataFrame:
        return self.plain().table.assign(corrected=(self.set_grade != NOT_SET) | (self.set_tumour != NOT_SET))

    def plain(self) -> Nuclei:
        """The corrected nuclei, with no memory of the automatic ones."""
        return Nuclei.model_construct(**{name: getattr(self, name) for name in Nuclei.model_fields})

    def regrade(self, grading: GradingLike | None = None) -> Nuclei:
        return corrected(self.automatic.regrade(grading), self.corrections)

    def save(self, path: PathLike, overwrite: bool = False, inputs: Iterable[Path] = ()) -> Path:
        return self.plain().save(path, overwrite, inputs)


def uncorrected(nuclei: Nuclei) -> Nuclei:
    return nuclei.automatic if isinstance(nuclei, CorrectedNuclei) else nuclei


def cell_at(nuclei: Nuclei, y: float, x: float, reach: float | None = None) -> int | None:
    """The position of the nucleus whose centre is nearest to a place, within `reach` level-0 pixels."""
    if reach is None:
        reach = REACH_UM / nuclei.mpp
    near = nuclei.outlines.inside(y - reach, x - reach, y + reach, x + reach)
    distances = np.hypot(*(nuclei.outlines.centres[near] - (y, x)).T)
    if not len(near) or distances.min() > reach:
        return None
    return int(near[distances.argmin()])


class _Verdicts(NamedTuple):
    """The corrections merged to one for each cell."""

    found: dict[int, CellCorrection]  # by the position of the nucleus
    added: list[CellCorrection]


def _merged(nuclei: Nuclei, corrections: Sequence[CellCorrection]) -> _Verdicts:
    found: dict[int, CellCorrection] = {}
    elsewhere: dict[tuple[float, float], CellCorrection] = {}
    for correction in corrections:
        place = correction.y, correction.x
        index = cell_at(nuclei, *place)
        if index is None:
            elsewhere[place] = _on_top(elsewhere.get(place), correction)
        else:
            found[index] = _on_top(found.get(index), correction)
    return _Verdicts(found, [each for each in elsewhere.values() if each.grade is not None and not each.deleted])


def _on_top(earlier: CellCorrection | None, later: CellCorrection) -> CellCorrection:
    if earlier is None:
        return later
    grade = earlier.grade if later.grade is None else later.grade
    return later.replace(grade=grade, label=later.label or earlier.label)


def corrected(nuclei: Nuclei, corrections: Sequence[CellCorrection]) -> Nuclei:
    """The automatic nuclei with corrections applied. Any that were applied before are dropped first."""
    nuclei = uncorrected(nuclei)
    if not corrections:
        return nuclei
    verdicts = _merged(nuclei, corrections)
    gone = np.array(sorted(index for index, each in verdicts.found.items() if each.deleted), np.intp)
    added = _discs(nuclei, verdicts.added)
    fields = _joined_fields(nuclei, gone, added)
    count = len(nuclei) - len(gone) + len(added)
    said = {
        index - int(np.searchsorted(gone, index)): each for index, each in verdicts.found.items() if not each.deleted
    }
    said.update(enumerate(verdicts.added, count - len(added)))
    fields |= _with_verdicts(fields, said, count)
    changed = np.concatenate([nuclei.outlines.centres[list(verdicts.found)], added.centres])
    # Every array comes from checked ones, and checking a million nuclei again would delay each click.
    result = CorrectedNuclei.model_construct(
        **fields, automatic=nuclei, corrections=tuple(corrections), changed=changed
    )
    vars(result)["members"] = [
        np.concatenate([_renumbered(members, gone), members_of(row, added) + count - len(added)])
        for row, members in zip(nuclei.rows, nuclei.members, strict=True)
    ]
    return result


def _discs(nuclei: Nuclei, added: Sequence[CellCorrection]) -> Outlines:
    centres = np.array([(each.y, each.x) for each in added], float).reshape(-1, 2)
    radii = np.full((len(added), RAYS), ADDED_RADIUS_UM / nuclei.mpp, nuclei.outlines.radii.dtype)
    return Outlines(centres=centres, radii=radii)


def _renumbered(members: np.ndarray, gone: np.ndarray) -> np.ndarray:
    """Positions in ascending order, once some nuclei have been taken out."""
    if not len(gone) or not len(members):
        return members
    places = np.searchsorted(members, gone)
    shifted = members - np.repeat(np.arange(len(gone) + 1), np.diff(places, prepend=0, append=len(members)))
    return np.delete(shifted, places[members[places.clip(max=len(members) - 1)] == gone])


def _joined_fields(nuclei: Nuclei, gone: np.ndarray, added: Outlines) -> dict[str, Any]:
    """The fields of the nuclei without those that are gone, and with a blank row for each that is added."""
    fields = {name: getattr(nuclei, name) for name in Nuclei.model_fields}
    if not len(gone) and not len(added):
        return fields
    runs = [slice(start + 1, stop) for start, stop in zip([-1, *gone], [*gone, len(nuclei)], strict=True)]

    def joined(array: np.ndarray, new_rows: Any = 0) -> np.ndarray:
        tail = np.full((len(added), *array.shape[1:]), new_rows, array.dtype)
        return np.concatenate([*(array[run] for run in runs), tail])

    outlines = nuclei.outlines
    fields["outlines"] = Outlines.model_construct(
        centres=joined(outlines.centres, added.centres), radii=joined(outlines.radii, added.radii)
    )
    of_added = {"measures": np.where(np.array(MEASURES) == "area", np.pi * ADDED_RADIUS_UM**2, 0), "tumour": True}
    for name, value in fields.items():
        if isinstance(value, np.ndarray):  # every array of `Nuclei` has a row for each nucleus
            fields[name] = joined(value, of_added.get(name, 0))
    if nuclei.cells is not None:
        per_cell = {name: array for name, array in nuclei.cells if name != "dark_spots"}
        cells = {name: joined(array, added.radii if name == "radii" else 0) for name, array in per_cell.items()}
        fields["cells"] = WholeCells.model_construct(None, **cells, dark_spots=nuclei.cells.dark_spots)
    return fields


def _with_verdicts(fields: dict[str, Any], said: dict[int, CellCorrection], count: int) -> dict[str, np.ndarray]:
    arrays = {name: fields[name].copy() for name in ("grade", "label", "tumour") if fields[name] is not None}
    arrays |= {name: np.full(count, NOT_SET, np.int8) for name in ("set_grade", "set_tumour")}
    classes = [name.casefold() for name in fields["classes"]]
    for index, verdict in said.items():
        if verdict.grade is not None:
            arrays["grade"][index] = arrays["set_grade"][index] = verdict.grade
        if label := verdict.label.casefold():
            arrays["set_tumour"][index] = is_tumour(label)
            if label in classes:
                arrays["label"][index] = classes.index(label)
            if "tumour" in arrays:
                arrays["tumour"][index] = is_tumour(label)
    return arrays
