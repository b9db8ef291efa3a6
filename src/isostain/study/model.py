"""A study, with all that can be asked of it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Self

import pandas as pd

from ..base.errors import IsostainError
from ..base.files import PathLike
from ..scoring.nuclei.corrections import CellCorrection
from ..stains.qc import BatchQC
from . import storage
from .analyses import lead_analysis
from .batches import batch_qc, fit_batches
from .contents import StudyContents
from .migrations import STUDY_MIGRATIONS
from .review import with_review
from .scoring import score_study
from .tables import Per, score_table


class Study(StudyContents):
    """Slides in batches, with one target batch and one set of thresholds for each marker.

    Every method that changes something returns a new study.

    Attributes
    ----------
    slides : tuple of Entry
        Each slide, with its batch, marker, case and drawings.
    markers : tuple of Marker
        How the slides of each marker are normalised and scored.
    batches : tuple
        The profiles of the batches that have been fitted.
    scores : tuple
        The stored results. `score_table` gives them as a table.
    reviews : tuple of CaseReview
        What a pathologist has decided.

    Examples
    --------
    >>> study = iso.Study().add("control A.ome.tif", "lot A", control=True)
    >>> study = study.add("control B.ome.tif", "lot B", control=True).with_target("lot A").fitted()
    >>> normalised = study.normalised("control B")
    >>> path = study.save("lots.study.json")
    """

    kind = "study"
    version = 2
    migrations = STUDY_MIGRATIONS

    def fitted(self) -> Self:
        """Profile and match the batches that are new, stale or of an older method. The others are kept exactly."""
        return fit_batches(self.refreshed())

    def qc(self, batch: str, marker: str | None = None) -> BatchQC:
        """A fitted batch against its target, with all that the QC dock shows."""
        return batch_qc(self, self.batch(batch, marker))

    def scored(self, names: Iterable[str] | None = None, *, folder: PathLike | None = None) -> Self:
        """Fit the batches, then run the analyses whose scores are missing, stale or of an older method.

        Parameters
        ----------
        names : list of str, optional
            The slides to score; all by default.
        folder : path, optional
            Where to keep each slide's cells, so that they show at once and new thresholds need no new look at it.
        """
        return score_study(self.fitted(), names, folder=None if folder is None else Path(folder).expanduser())

    def with_corrections(self, name: str, corrections: Iterable[CellCorrection]) -> Self:
        """Add corrections of single cells to those of a slide. Its scores are stale until it is scored again."""
        entry = self.entry(name)
        analysis = lead_analysis(self.marker(entry.marker))
        if analysis is None or not analysis.score_columns:
            raise IsostainError(f"The marker of {name} is not scored by cell, so it has no cells to correct.")
        both = (*entry.corrections.get(analysis.name, ()), *corrections)
        return self.edit(name, corrections=entry.corrections | {analysis.name: both})

    def accept(self, case: str, marker: str | None = None) -> Self:
        """Record that a pathologist agrees with the score of a case, or of a slide that has no case."""
        return with_review(self, case, "", "", marker)

    def overrule(self, case: str, grade: str, reason: str, marker: str | None = None) -> Self:
        """Record a pathologist's own grade of a case, or of a slide that has no case. The score stays beside it."""
        if not grade.strip():
            raise IsostainError("Overruling a score needs a grade. Choose or type one.")
        return with_review(self, case, grade, reason, marker)

    def score_table(self, per: Per = "region") -> pd.DataFrame:
        """The current scores of all slides in one table, with a row for each "region", "slide" or "case"."""
        return score_table(self, per)

    def save(self, path: PathLike, overwrite: bool = False) -> Path:
        """Write the study as JSON with relative paths. Models and nuclei are copied to a folder beside it."""
        return storage.write_study(self, path, overwrite)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open a saved study. Slides that are not where they were are listed in `missing`."""
        return cls.from_dict(storage.read_study(path), Path(path).name).replace(of_run=False).refreshed()

    def to_dict(self) -> dict[str, object]:
        return storage.sealed(super().to_dict(), self)

    @classmethod
    def from_dict(cls, saved: object, name: str = "The data") -> Self:
        saved, current = storage.unsealed(saved)
        return storage.with_todays_digests(super().from_dict(saved, name).made_upright(), current)

    def __repr__(self) -> str:
        return f"<Study: {len(self.slides)} slides in {len(self.groups)} batches>"

    __str__ = __repr__
