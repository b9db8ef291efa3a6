"""Nuclei that someone marked with points, and which of ours each mark means."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from ...base.errors import IsostainError
from ...base.files import PathLike
from ...base.sheets import read_table
from ...base.tables import HasTable
from ...slides.region_sources import to_slide
from ...slides.slide import Slide
from ...slides.sources import NapariLayer, is_layer

NEAR = 3.7  # µm: a mark and a centre this close are the same nucleus
LABEL_COLUMNS = ("label", "class", "name", "grade")


TableLike: TypeAlias = pd.DataFrame | Mapping[str, object] | HasTable | PathLike
PointsLike: TypeAlias = NapariLayer | TableLike | Sequence[NapariLayer | TableLike]


class MarkedPoints(NamedTuple):
    """Points (n, 2) as (y, x) in level-0 pixels, and each one's class: text, empty where it has none."""

    points: np.ndarray
    labels: np.ndarray

    def where(self, chosen: np.ndarray) -> "MarkedPoints":
        return MarkedPoints(self.points[chosen], self.labels[chosen])


def as_marks(points: PointsLike, slide: Slide | None, shape: tuple[int, int]) -> MarkedPoints:
    """Marks from a Points layer, a table or sheet of x, y and label, or a list of those.

    A layer with no label, class or name among its features gives its own name to all its points.
    """
    if isinstance(points, list | tuple) and points:
        return MarkedPoints(*map(np.concatenate, zip(*(as_marks(each, slide, shape) for each in points), strict=True)))
    if is_layer(points) and hasattr(points, "symbol"):
        if slide is None:
            raise IsostainError("A Points layer is placed by its slide. Call nuclei.on(slide) first.")
        marks = MarkedPoints(to_slide(points.data, points, slide), _labels(points.features, points.name))
    else:
        table = _read_points(points) if isinstance(points, str | os.PathLike) else as_table(points)
        table = table.rename(columns=lambda name: str(name).strip().lower())
        table = table.rename(columns={"axis-0": "y", "axis-1": "x"} if "axis-2" not in table else {})
        try:
            marks = MarkedPoints(table[["y", "x"]].to_numpy(float).reshape(len(table), 2), _labels(table, ""))
        except (KeyError, ValueError, TypeError):
            raise IsostainError(
                "The points need one column x and one column y, with numbers in pixels. Name them so."
            ) from None
    inside = np.asarray(((marks.points >= 0) & (marks.points <= shape)).all(axis=1))
    if 2 * inside.sum() < len(inside):
        raise IsostainError("Most of the points lie outside the image. Give them in its full-resolution pixels.")
    marks = marks.where(inside)
    return MarkedPoints(np.minimum(marks.points, np.subtract(shape, 0.01)), marks.labels)


def _read_points(path: PathLike) -> pd.DataFrame:
    table = read_table(path, {"y": ["axis-0"], "x": ["axis-1"]}, [*LABEL_COLUMNS, "axis-2"])
    if "axis-2" in table.columns:
        raise IsostainError(f"{table.name} has points in three dimensions. Give a column x and a column y.")
    if lacking := next((row for row in table.rows if None in map(row.number, "yx")), None):
        raise IsostainError(f"{lacking.where} lacks its x or y. Fill it in, or remove the line.")
    rows = [row.cells | {axis: row.number(axis) for axis in "yx"} for row in table.rows]
    return pd.DataFrame(rows, columns=list(table.columns))


def as_table(table: Any) -> pd.DataFrame:
    """A DataFrame from itself, a result or a dict of columns."""
    try:
        table = pd.DataFrame(table) if isinstance(table, dict) else table
    except ValueError as error:
        raise IsostainError(f"The table cannot be read ({str(error).strip()}). Give each row every column.") from None
    table = table if isinstance(table, pd.DataFrame) else getattr(table, "table", table)
    if not isinstance(table, pd.DataFrame):
        raise IsostainError(f"A {type(table).__name__} is not a table. Give a DataFrame or a CSV file.")
    return table


def text_of(value: object) -> str:
    """A cell as text: empty if missing, and whole numbers without decimals."""
    return "" if pd.isna(value) else f"{value:.15g}" if isinstance(value, float) else str(value).strip()


def _labels(table: pd.DataFrame, default: str) -> np.ndarray:
    columns = [column for name in LABEL_COLUMNS for column in table if str(column).lower() == name]
    return np.array([text_of(each) for each in table[columns[0]]] if columns else [default] * len(table), object)


def paired(one: np.ndarray, other: np.ndarray, radius: float) -> tuple[np.ndarray, np.ndarray]:
    """The positions of the most pairs within `radius` that use no point twice, and of those the closest."""
    if not len(one) or not len(other):
        return np.zeros(0, int), np.zeros(0, int)
    near = KDTree(one).sparse_distance_matrix(KDTree(other), radius, output_type="ndarray")
    plain = (np.bincount(near["i"])[near["i"]] == 1) & (np.bincount(near["j"])[near["j"]] == 1)
    settled = near[plain]
    near = near[~plain]
    if not len(near):
        return settled["i"], settled["j"]
    (ones, row), (others, column) = (np.unique(near[side], return_inverse=True) for side in "ij")
    alone = np.arange(len(ones))  # each point may instead take a partner of its own, at a high price
    costs = np.r_[1 + near["v"] / radius, np.full(len(ones), 1e3)]
    where = np.r_[row, alone].astype(np.int32), np.r_[column, alone + len(others)].astype(np.int32)
    row, column = min_weight_full_bipartite_matching(csr_array((costs, where)))
    real = column < len(others)
    return np.r_[settled["i"], ones[row[real]]], np.r_[settled["j"], others[column[real]]]
