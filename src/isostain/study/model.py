"""A study, with all that can be asked of it."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any, Self

import pandas as pd

from ..base.files import PathLike
from ..stains.qc import BatchQC
from . import storage
from .batches import batch_qc, fit_batches
from .contents import StudyContents
from .migrations import STUDY_MIGRATIONS
from .scoring import score_study
from .tables import Per, score_table


class Study(StudyContents):
    """Slides in batches, with one target batch and one set of thresholds for each marker.

    Every method that changes something returns a new study.

    Examples
    --------
    >>> study = iso.Study().add("a-control.svs", "lot A", control=True).add("b-control.svs", "lot B", control=True)
    >>> study = study.add(["b1.svs", "b2.svs"], "lot B").with_target("lot A").fitted()
    >>> iso.show(study.normalised("b1"))
    >>> study.save("ki67.study.json")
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

    def scored(self, names: Iterable[str] | None = None) -> Self:
        """Fit the batches, then run the analyses whose scores are missing, stale or of an older method."""
        return score_study(self.fitted(), names)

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

    def to_dict(self) -> dict[str, Any]:
        return storage.sealed(super().to_dict(), self)

    @classmethod
    def from_dict(cls, saved: Any, name: str = "The data") -> Self:
        saved, current = storage.unsealed(saved)
        return storage.with_todays_digests(super().from_dict(saved, name).made_upright(), current)

    def __repr__(self) -> str:
        return f"<Study: {len(self.slides)} slides in {len(self.groups)} batches>"

    __str__ = __repr__
