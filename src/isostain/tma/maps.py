"""Laying a map of cases on a grid, and saying where it does not fit."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from pydantic import Field

from ..base.errors import IsostainError
from ..base.values import Value
from .grid import Grid
from .lattice import main_block
from .map_files import CaseMap, MapEntry, read_map
from .naming import listed, plain
from .orientations import ORIENTATIONS, Orientation, oriented

if TYPE_CHECKING:
    import pandas as pd

__all__ = ["CaseMap", "MapFit", "Placement", "apply_map", "fit_map", "fitting_orientations", "read_map"]

CLEARLY = 3  # cores


class Placement(Value):
    """How a map lies on the slide.

    Examples
    --------
    >>> cases = [[f"P{row}{column}" for column in range(6)] for row in range(4)]
    >>> pd.DataFrame(cases).to_csv("turned.csv", index=False, header=False)
    >>> placement = iso.Placement(orientation="turned 180°")
    >>> iso.apply_map(iso.find_cores("control A.ome.tif"), iso.read_map("turned.csv"), placement).core("A1").case
    'P35'
    """

    orientation: Orientation = Field(
        "as drawn", title="Map is", description="What is done to the map so that it looks like the image."
    )
    close_gaps: bool = Field(
        False, title="Ignore empty lines", description="Pass over empty rows and columns, of the map and of the slide."
    )
    first_core: str = Field(
        "",
        title="Top left cell on core",
        description="Put the map's top left cell, after turning, on this core, and accept any mismatch.",
    )
    partial: bool = Field(
        False, title="Accept a mismatch", description="Apply what fits, though the map and the slide disagree."
    )


@dataclass(frozen=True, eq=False)
class MapFit:
    """A map laid on a grid.

    Attributes
    ----------
    grid : Grid
        With the map's IDs, as a preview even if there are problems.
    problems : list of str
        Mismatches, for which `apply_map` refuses.
    notes : list of str
        What the user should know, but that is no reason to refuse.
    unlabelled : list of str
        The cores that have tissue and get nothing from the map.

    Examples
    --------
    >>> pd.DataFrame({"core": ["A1", "A2"], "case": ["P1", "P2"]}).to_csv("two cores.csv", index=False)
    >>> "A3" in iso.fit_map(iso.find_cores("control A.ome.tif"), iso.read_map("two cores.csv")).unlabelled
    True
    """

    grid: Grid
    problems: list[str]
    notes: list[str]
    unlabelled: list[str]

    @property
    def table(self) -> "pd.DataFrame":
        """The table of the grid, with the map's IDs."""
        return self.grid.table


def apply_map(grid: Grid, case_map: CaseMap, placement: Placement | None = None) -> Grid:
    """Give the cores their case IDs or tissue types, or refuse and name the mismatch.

    Parameters
    ----------
    grid : Grid
        The cores, as `find_cores` gives them.
    case_map : CaseMap
        As `read_map` gives it.
    placement : Placement, optional
        How the map lies on the slide; by default as it is drawn.

    Returns
    -------
    Grid
        A copy whose cores have the map's IDs.

    Examples
    --------
    >>> cases = [[f"P{row}{column}" for column in range(6)] for row in range(4)]
    >>> pd.DataFrame(cases).to_csv("map.csv", index=False, header=False)
    >>> iso.apply_map(iso.find_cores("control A.ome.tif"), iso.read_map("map.csv")).core("B3").case
    'P12'
    """
    fit = fit_map(grid, case_map, placement)
    if fit.problems:
        raise IsostainError(
            f"{' '.join(fit.problems)} Flip or turn the map, insert or delete a row or column of cores, "
            "or say which core its top left cell lies on."
        )
    return fit.grid


def fit_map(grid: Grid, case_map: CaseMap, placement: Placement | None = None) -> MapFit:
    """Lay a map on a grid without refusing a mismatch, for a preview.

    Parameters
    ----------
    grid : Grid
        The cores, as `find_cores` gives them.
    case_map : CaseMap
        As `read_map` gives it.
    placement : Placement, optional
        How the map lies on the slide; by default as it is drawn.

    Returns
    -------
    MapFit
        The grid with the map's IDs, and what does not fit.

    Examples
    --------
    >>> pd.DataFrame([["P1", "P2"], ["P3", "P4"]]).to_csv("too small.csv", index=False, header=False)
    >>> bool(iso.fit_map(iso.find_cores("control A.ome.tif"), iso.read_map("too small.csv")).problems)
    True
    """
    placement = placement or Placement()
    fit = _fit(grid, case_map, placement)
    if placement.partial or placement.first_core:
        return MapFit(fit.grid, [], fit.notes + fit.problems, fit.unlabelled)
    if placement.orientation == "as drawn" and case_map.corner not in ("top left", grid.naming.corner):
        fit.problems.append(
            f"The map's headings start at the {case_map.corner} and the cores' names at the {grid.naming.corner}, so "
            f"one of them is mirrored. If the map does look like the image, name the cores from the {case_map.corner}."
        )
    elif fit.problems or len(fit.unlabelled) >= CLEARLY:
        most = len(grid.cores) if fit.problems else len(fit.unlabelled) - CLEARLY
        if better := [name for name, count in fitting_orientations(grid, case_map, placement).items() if count <= most]:
            fit.problems.append(f"The map fits the slide better if {listed(better, 'or')}.")
    return fit


def fitting_orientations(grid: Grid, case_map: CaseMap, placement: Placement | None = None) -> dict[str, int]:
    """The orientations whose shape fits, best first, each with the number of cores that it leaves without an ID.

    A map with no empty cell fits in four or eight ways, and only a known core, such as a marker, can tell them apart.
    """
    names = ["as drawn"] if case_map.entries[0].core else list(ORIENTATIONS)
    fits = {name: _fit(grid, case_map, (placement or Placement()).replace(orientation=name)) for name in names}
    counts = {name: len(fit.unlabelled) for name, fit in fits.items() if not fit.problems}
    return dict(sorted(counts.items(), key=lambda item: item[1]))


def _fit(grid: Grid, case_map: CaseMap, placement: Placement) -> MapFit:
    """Lines that could be headings or IDs are headings if the map fits only without them, as in QuPath."""
    fit = _lay(grid, case_map, placement)
    if fit.problems and any(case_map.unsure_headings):
        headed = _lay(grid, case_map.without_headings(), placement)
        if not headed.problems:
            return headed
    return fit


def _lay(grid: Grid, case_map: CaseMap, placement: Placement) -> MapFit:
    if not grid.cores:
        raise IsostainError("The grid has no cores for a map to lie on. Find or draw the cores first.")
    entries = case_map.entries
    notes = list(case_map.notes)
    present = np.array([(core.row, core.column) for core in grid.cores if not core.missing]).reshape(-1, 2)
    every = np.array([(core.row, core.column) for core in grid.cores])
    used = np.array([bool(each.case or each.tissue) for each in entries])
    if entries[0].core:
        places, problems = _by_name(grid, case_map, placement, every)
    else:
        places = oriented(np.array([(each.row, each.column) for each in entries]), placement.orientation)
        if placement.first_core:
            first = grid.core(placement.first_core)
            places = places - places.min(axis=0) + (first.row, first.column)
            problems = []
        else:
            places, problems = _by_position(places, used, every, present, placement.close_gaps, notes)
    at = {tuple(place): each for place, each, filled in zip(places.tolist(), entries, used, strict=True) if filled}
    changes: dict[int, dict[str, str]] = {
        core.id: {name: getattr(at.get((core.row, core.column), MapEntry()), name) for name in case_map.holds}
        for core in grid.cores
    }
    unlabelled = [
        name for name, core in grid.items() if not (core.missing or core.excluded or (core.row, core.column) in at)
    ]
    cores = {(core.row, core.column) for core in grid.cores + grid.deleted}
    if lost := [each.case or each.tissue for place, each in at.items() if place not in cores]:
        notes.append(f"These entries of the map lie on no core: {listed(lost)}.")
    if unlabelled:
        notes.append(f"The map has nothing for these cores: {listed(unlabelled)}.")
    return MapFit(grid.changed(changes), problems or _crossed(places[used], present), notes, unlabelled)


def _by_name(grid: Grid, case_map: CaseMap, placement: Placement, every: np.ndarray) -> tuple[np.ndarray, list[str]]:
    if placement.orientation != "as drawn" or placement.first_core:
        raise IsostainError(
            f"{case_map.name} lists cores by name, so it cannot be turned or moved. "
            "Choose the grid's naming scheme and starting corner instead."
        )
    known = {plain(grid.naming.name(core.row, core.column, grid.shape)): core for core in grid.deleted + grid.cores}
    known |= {plain(name): core for name, core in grid.items()}
    cores = [known.get(plain(each.core)) for each in case_map.entries]
    places = np.array([(core.row, core.column) if core else (-1, -1) for core in cores])
    if unknown := [each.core for each, core in zip(case_map.entries, cores, strict=True) if not core]:
        return places, [f"The map lists cores that the slide lacks: {listed(unknown)}."]
    first, last = main_block(every)
    if (places.min(axis=0) > first).any() or (places.max(axis=0) < last).any():
        return places, [_mismatch(places, every)]
    return places, []


def _by_position(
    places: np.ndarray, used: np.ndarray, every: np.ndarray, present: np.ndarray, close_gaps: bool, notes: list[str]
) -> tuple[np.ndarray, list[str]]:
    """The grid's row and column for each of the map's. Marker cores apart from the array need not be on the map."""
    first, last = main_block(every)
    blocks = every, every[((every >= first) & (every <= last)).all(axis=1)]
    for block in blocks:
        tissue = present[((present >= block.min(axis=0)) & (present <= block.max(axis=0))).all(axis=1)]
        lines = [_lines(places[:, n], used, block[:, n], tissue[:, n], close_gaps) for n in (0, 1)]
        if lines[0] is not None and lines[1] is not None:
            moved = np.column_stack([lines[0], lines[1]])
            if np.ptp((moved - places)[used], axis=0).any():
                notes.append("Empty rows or columns differ between the map and the slide, and were passed over.")
            return moved, []
    return places - places.min(axis=0) + first, [_mismatch(places, blocks[1])]


def _lines(
    own: np.ndarray, used: np.ndarray, block: np.ndarray, tissue: np.ndarray, close_gaps: bool
) -> np.ndarray | None:
    """The slide's line for each of the map's, along one axis, or None if they cannot be paired."""
    drawn = np.unique(own[used])
    seen = np.unique(tissue)
    if len(drawn) == len(seen) and (close_gaps or np.array_equal(np.diff(drawn) > 1, np.diff(seen) > 1)):
        return np.asarray(seen[np.searchsorted(drawn, own).clip(max=len(seen) - 1)])
    for span in (own, own[used]):
        if np.ptp(span) == np.ptp(block):
            return np.asarray(own - span.min() + block.min())
    return None


def _crossed(labelled: np.ndarray, present: np.ndarray) -> list[str]:
    """Whole lines of cores, inside the map, that lie on one of its empty lines."""
    problems = []
    for axis, what in enumerate(("row", "column")):
        lines, counts = np.unique(present[:, axis], return_counts=True)
        inside = (lines > labelled[:, axis].min()) & (lines < labelled[:, axis].max())
        for line in lines[inside & (counts >= CLEARLY) & ~np.isin(lines, labelled[:, axis])]:
            problems.append(f"The map's {what} is empty where the slide's {what} {line + 1} has cores.")
    return problems


def _mismatch(*both: np.ndarray) -> str:
    own, slide = (" rows × ".join(map(str, np.ptp(each, axis=0) + 1)) + " columns" for each in both)
    return f"The map has {own}, but the slide has {slide}."
