"""A random forest that grades HER2 as its teacher does."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol, Self

import numpy as np
import pandas as pd
from pydantic import model_validator

from ...base.errors import IsostainError
from ...learning.model_file import Array, Model
from ...learning.trees import Trees
from .features import FEATURES
from .rules import Her2Settings

FOLDS = 5
FEWEST = 2  # regions of each grade

MembraneMethod = Literal["network", "lines"]
GivenGrade = int | float | str | None


class GradedRegions(Protocol):
    """What teaching needs of a result of `score_her2`."""

    @property
    def table(self) -> pd.DataFrame: ...

    @property
    def settings(self) -> Her2Settings: ...

    @property
    def method(self) -> MembraneMethod: ...


def _with_method(saved: dict[str, Any]) -> dict[str, Any]:
    return saved | {"method": "lines"}


class Her2Model(Model):
    """A forest over the features of a HER2 table.

    Attributes
    ----------
    kappa : float
        Quadratic-weighted, between the given grades and those of forests that had not seen the region.
    table : DataFrame
        How many regions of each given grade (rows) those forests called each grade (columns).
    method : {"network", "lines"}
        How the membranes of its examples were found. Slides are measured in the same way for it.

    Examples
    --------
    With a model that `train_her2` made, saved as ``her2.model``:

    >>> scores = iso.score_her2("HER2/case-07_a.ome.tif", model=iso.Her2Model.load("her2.model"))
    >>> "rule_grade" in scores.table
    True
    """

    kind = "her2-model"
    version = 2
    migrations = {1: _with_method}  # noqa: RUF012

    method: MembraneMethod = "network"
    settings: Her2Settings
    trees: Trees
    examples: Array
    grades: tuple[int, ...]
    left_out: tuple[int, ...]

    @model_validator(mode="after")
    def _check(self) -> Self:
        known = set(self.grades)
        if len(known) != self.trees.start.size or known - {0, 1, 2, 3} or len(self.grades) != len(self.left_out):
            raise ValueError("the grades and the trees do not fit together")
        return self

    @property
    def kappa(self) -> float:
        given = np.array(self.grades)
        called = np.array(self.left_out)
        return float(1 - np.mean((given - called) ** 2) / np.mean((given[:, None] - called) ** 2))

    @property
    def table(self) -> pd.DataFrame:
        counts = np.zeros((4, 4), int)
        np.add.at(counts, (self.grades, self.left_out), 1)
        table = pd.DataFrame(counts, columns=[f"called {grade}" for grade in range(4)])
        return table.rename_axis("grade").reset_index()

    def grade(self, row: Mapping[str, float]) -> int:
        """The grade of a row that has the `FEATURES`."""
        votes = self.trees.predict(np.array([[row[name] for name in FEATURES]]))
        return sorted(set(self.grades))[int(votes.argmax())]

    def check_settings(self, settings: Her2Settings) -> None:
        """Refuse other settings than those that the model was taught with."""
        if settings.replace(least_cells=self.settings.least_cells) != self.settings:
            raise IsostainError(
                f"This model was taught with other settings ({self.settings.variant} variant). "
                "Leave the variant and the thresholds to the model, or teach another."
            )

    def __repr__(self) -> str:
        return f"<Her2Model {self.settings.variant}: {len(self.grades)} regions, kappa {self.kappa:.2f}>"

    __str__ = __repr__


def train_her2(
    examples: Sequence[tuple[GradedRegions, GivenGrade | Sequence[GivenGrade] | Mapping[str, GivenGrade]]],
) -> Her2Model:
    """Teach a random forest from graded regions, and cross-validate it.

    Parameters
    ----------
    examples : list of (scores, grades)
        A result of `score_her2`, and a grade (0 to 3, or "2+") for each of its rows, or a dict of region to grade.
        A region whose grade is None or blank is not used.

    Returns
    -------
    Her2Model
        For `score_her2`. Its kappa and table come from cross-validation.

    Examples
    --------
    Here squares of two images stand in for graded cores.

    >>> corners = [(y, x) for y in (0, 400) for x in (0, 400, 800)]
    >>> squares = [np.add(corner, [(0, 0), (0, 400), (400, 400), (400, 0)]) for corner in corners]
    >>> weak = iso.score_her2("HER2/case-05_a.ome.tif", squares, settings={"least_cells": 20})
    >>> strong = iso.score_her2("HER2/case-07_a.ome.tif", squares, settings={"least_cells": 20})
    >>> model = iso.train_her2([(weak, ["1+"] * 6), (strong, ["3+"] * 6)])
    """
    if not examples or not all(isinstance(each, tuple | list) and len(each) == 2 for each in examples):
        raise IsostainError("Give the examples as a list of (HER2 scores, grades) pairs, at least one.")
    if not all(isinstance(getattr(scores, "settings", None), Her2Settings) for scores, _ in examples):
        raise IsostainError("Each example starts with a result of score_her2. Score the graded slides first.")
    if len({(scores.settings, scores.method) for scores, _ in examples}) > 1:
        raise IsostainError("The examples were scored with different settings. Score them all alike.")
    table = pd.concat([_graded(scores.table, grades) for scores, grades in examples])
    features = table[list(FEATURES)].to_numpy(np.float32)
    grades = table.given.to_numpy(int)
    known, counts = np.unique(grades, return_counts=True)
    if len(known) < 2 or counts.min() < FEWEST:
        raise IsostainError(f"Teaching needs two grades or more, with {FEWEST} regions each. Grade more regions.")
    folds = np.argsort(np.argsort(grades, kind="stable")) % FOLDS
    called = grades.copy()
    for fold in np.unique(folds):
        out = folds == fold
        called[out] = known[_forest(features[~out], grades[~out]).predict(features[out]).argmax(axis=1)]
    return Her2Model(
        classes=tuple(f"{grade}+" if grade else "0" for grade in known),
        stains="H-DAB",
        method=examples[0][0].method,
        settings=examples[0][0].settings,
        trees=_forest(features, grades),
        examples=features,
        grades=grades.tolist(),
        left_out=called.tolist(),
    )


def _graded(table: pd.DataFrame, grades: Any) -> pd.DataFrame:
    if isinstance(grades, Mapping):
        if unknown := sorted(map(str, grades.keys() - set(table.region))):
            raise IsostainError(f"There is no region {unknown[0]} among the scores. Check its name.")
        grades = [grades.get(name) for name in table.region]
    grades = list(np.atleast_1d(np.array(grades, object)))
    if len(grades) != len(table):
        raise IsostainError(f"There are {len(grades)} grades for {len(table)} regions. Give one each, None to skip.")
    table = table.assign(given=[_grade(each) for each in grades]).query("given >= 0")
    if len(failed := table[table.note != ""]):
        raise IsostainError(f"{failed.region.iloc[0]} has a grade but {failed.note.iloc[0]}. Remove its grade.")
    return table


def _grade(value: Any) -> int:
    if pd.isna(value) or not str(value).strip():
        return -1
    if not (match := re.fullmatch(r"([0-3])(\.0| ?\+| \(ultralow\))?", str(value).strip())):
        raise IsostainError(f"{value!r} is not a HER2 grade. Give 0, 1+, 2+ or 3+.")
    return int(match[1])


def _forest(features: np.ndarray, grades: np.ndarray) -> Trees:
    from sklearn.ensemble import RandomForestClassifier

    return Trees.of(RandomForestClassifier(100, class_weight="balanced", random_state=0).fit(features, grades))
