"""HER2 grades from cells that a pathologist has corrected."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ..nuclei.corrections import NOT_SET, CellCorrection, CorrectedNuclei, corrected
from .scores import Her2Scores


@dataclass(frozen=True, eq=False)
class CorrectedHer2Scores(Her2Scores):
    """A corrected cell has the class that it was given, whatever its membrane measures."""

    nuclei: CorrectedNuclei

    @cached_property
    def classes(self) -> np.ndarray:
        given = self.nuclei.set_grade
        return np.where(given == NOT_SET, super().classes, given).astype(np.uint8)

    @cached_property
    def tumour(self) -> np.ndarray:
        given = self.nuclei.set_tumour
        return np.where(given == NOT_SET, super().tumour, given == 1)


def corrected_her2(scores: Her2Scores, corrections: Sequence[CellCorrection]) -> Her2Scores:
    """The automatic scores with corrections applied. Any that were applied before are dropped first."""
    nuclei = corrected(scores.nuclei, corrections)
    if isinstance(nuclei, CorrectedNuclei):
        return CorrectedHer2Scores(nuclei, scores.settings, scores.model)
    return scores if nuclei is scores.nuclei else Her2Scores(nuclei, scores.settings, scores.model)
