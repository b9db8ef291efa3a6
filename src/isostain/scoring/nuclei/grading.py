"""The four grades of a nucleus, and the default way to give them: by its mean DAB."""

from collections.abc import Mapping, Sequence
from typing import Literal, Self, TypeAlias

import numpy as np
from pydantic import Field, model_validator

from ...base.errors import IsostainError
from ...base.values import Value

Compartment = Literal["nucleus", "cytoplasm", "membrane"]

GRADES = ("negative", "weak", "moderate", "strong")
GRADE_COLOURS = ((60, 110, 230), (250, 215, 0), (250, 130, 20), (210, 20, 30))
POSITIVE = -1  # marked as positive, with no strength
_NAMED = {"positive": POSITIVE} | {
    name: grade for grade, word in enumerate(GRADES) for name in (word, str(grade), f"{grade}+")
}


class Grading(Value):
    """The least mean DAB of each grade, in log10 SDA units of the target batch, as in QuPath.

    Examples
    --------
    >>> nuclei = iso.find_nuclei("Ki67/case-02_a.ome.tif", grading=iso.Grading(weak=0.25, moderate=0.45, strong=0.7))
    """

    weak: float = Field(0.2, ge=0, le=5, title="Weak from DAB", description="A nucleus with less is negative.")
    moderate: float = Field(0.4, ge=0, le=5, title="Moderate from DAB", description="The least mean DAB of grade 2.")
    strong: float = Field(0.6, ge=0, le=5, title="Strong from DAB", description="The least mean DAB of grade 3.")
    completeness: float = Field(
        0.8,
        gt=0,
        le=1,
        title="Membrane completeness",
        description="A membrane that is stained along less than this share of the cell's outline is negative.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.weak <= self.moderate <= self.strong:
            raise ValueError("the thresholds must rise from weak to moderate to strong")
        return self

    def of(self, dab: np.ndarray) -> np.ndarray:
        """The grade, 0 to 3, of each mean DAB."""
        cuts = np.array([self.weak, self.moderate, self.strong], np.float32)
        grades = np.zeros(np.shape(dab), np.uint8)
        for grade, cut in enumerate(cuts, 1):
            grades[np.asarray(dab, np.float32) >= cut] = grade
        return grades


GradingThresholds: TypeAlias = Grading | Mapping[str, float] | Sequence[float] | np.ndarray


def as_grading(thresholds: GradingThresholds | None) -> Grading:
    if thresholds is None or isinstance(thresholds, Mapping):
        return Grading(**thresholds or {})
    if isinstance(thresholds, Sequence | np.ndarray) and len(thresholds) == 3:
        return Grading(**dict(zip(GRADES[1:], thresholds, strict=True)))
    if not isinstance(thresholds, Grading):
        raise IsostainError("Give three DAB thresholds: for weak, moderate and strong.")
    return thresholds


def grade_named(label: str) -> int | None:
    """The grade that a class stands for, `POSITIVE` for any grade above 0, or None if it says nothing of stain."""
    return _NAMED.get(label.strip().lower())


def with_labels(grades: np.ndarray, labels: np.ndarray, classes: Sequence[str]) -> np.ndarray:
    """Grades overruled by classes such as positive, negative or weak, if the model tells stained from unstained."""
    named = {code: grade for code, name in enumerate(classes) if (grade := grade_named(name)) is not None}
    if 0 not in named.values() or not any(named.values()):
        return grades
    grades = grades.copy()
    for code, grade in named.items():
        grades[labels == code] = np.maximum(grades[labels == code], 1) if grade == POSITIVE else grade
    return grades
