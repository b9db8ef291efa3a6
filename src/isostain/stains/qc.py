"""All that quality control shows of one batch, worked out on demand."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

import numpy as np
import pandas as pd

from ..base.errors import IsostainError
from ..slides.region_sources import RegionsLike
from ..slides.sources import Source
from . import diagnostics
from .comparison import Comparison, compare
from .fitting import ProfileSettings, is_profile_file, load_profile, profile_of, sample_of
from .icc_notes import icc_notes
from .profile import Profile
from .sampling import TissueSample
from .vectors import Method


@dataclass(frozen=True, eq=False)
class BatchQC:
    """A comparison with the samples behind it. A sample is None where only a saved profile is at hand.

    Attributes
    ----------
    name : str
        That of the slide or batch that was checked.
    comparison : Comparison
        The advice, and the figures behind it.

    Examples
    --------
    >>> qc = iso.check_batch("Ki67/case-02_a.ome.tif", "Ki67/case-02_b.ome.tif")
    >>> table = qc.comparison.table
    """

    name: str
    comparison: Comparison
    source: TissueSample | None = None
    target: TissueSample | None = None
    scores: Mapping[str, pd.DataFrame] | None = None  # of the cores, as `compare_scores` takes them

    @property
    def table(self) -> pd.DataFrame:
        """The table of the comparison."""
        return self.comparison.table

    @property
    def method(self) -> Method:
        """How the batch's stain vectors were found."""
        method = self.comparison.source.method
        return method if method in get_args(Method) else "macenko"  # type: ignore[return-value]

    @cached_property
    def kept(self) -> list[diagnostics.CropPair]:
        """Crops under the furthest-reaching transform that was compared, the worst kept first."""
        return (
            diagnostics.structure_kept(self.source, [*self.comparison.transforms.values()][-1]) if self.source else []
        )

    @cached_property
    def quality(self) -> pd.DataFrame:
        """A row for each measure, for the batch and for the target."""
        sides = {"batch": self.comparison.source, "target": self.comparison.target}
        table = pd.DataFrame({side: diagnostics.quality(profile) for side, profile in sides.items()})
        table.index = ["Explained variance (%)", "Residual (RMS)", *(f"Negative {n} (%)" for n in sides["batch"].names)]
        if shares := self.comparison.shares:
            table.loc["Positive tissue (%)"] = np.multiply(shares, 100)
        if self.kept:
            table.loc["Structure kept, median crop", "batch"] = self.kept[len(self.kept) // 2].score
            table.loc["Structure kept, worst crop", "batch"] = self.kept[0].score
        return table.rename_axis("measure").reset_index()

    def worked_out(self) -> "BatchQC":
        _ = self.comparison.worked_out(), self.quality
        return self

    @property
    def notes(self) -> list[str]:
        """What a reader should know of the batch and of the target."""
        sides = (("Batch", self.comparison.source, self.source), ("Target", self.comparison.target, self.target))
        notes = [
            f"{side}: {note}"
            for side, profile, sample in sides
            for note in profile.notes + stray_notes(profile) + (diagnostics.core_notes(sample) if sample else ())
        ]
        if self.source and self.target:
            notes += icc_notes({crop.slide for crop in self.source.crops}, {crop.slide for crop in self.target.crops})
        return notes + list([*self.comparison.transforms.values()][-1].notes)

    @cached_property
    def ranking(self) -> pd.DataFrame:
        """The methods, tried on these two sides and ranked. It needs both slides, not a saved profile."""
        if not (self.source and self.target):
            raise IsostainError(
                "Ranking the methods needs both slides. A saved profile holds only one method's result."
            )
        return diagnostics.rank_methods(self.source, self.target, self.comparison.controls)

    @cached_property
    def spread(self) -> pd.DataFrame:
        sides = {"batch": self.source, "target": self.target}
        tables = {side: diagnostics.vector_spread(sample, self.method) for side, sample in sides.items() if sample}
        return (
            pd.concat(tables, names=["side", None]).reset_index(0).reset_index(drop=True) if tables else pd.DataFrame()
        )

    @cached_property
    def settling(self) -> pd.DataFrame:
        if not self.source:
            return pd.DataFrame()
        return diagnostics.settling(self.source, self.comparison.target, self.method, self.comparison.controls)


def stray_notes(profile: Profile) -> tuple[str, ...]:
    """A sentence on each slide that does not belong in its batch."""
    return tuple(f"{name} does not belong, and had no say in the vectors. {fault}" for name, fault in profile.strays)


def check_batch(
    source: Source,
    target: Source,
    regions: tuple[RegionsLike | None, RegionsLike | None] = (None, None),
    **settings: object,
) -> BatchQC:
    """Compare two slides, with all that the Batch QC dock shows.

    Parameters
    ----------
    source, target : source
        The target may also be the path of a saved profile.
    regions : pair of regions
        Where to measure each.
    **settings : object
        `stains` and `method` as for `fit_profile`; `controls` and `fit` as for `compare`.

    Returns
    -------
    BatchQC
        With `.comparison`, `.quality`, `.ranking`, `.spread` and `.settling`.

    References
    ----------
    Van Eycke et al., "Image processing in digital pathology: an opportunity to solve inter-batch variability of
    immunohistochemical staining", Scientific Reports, 2017.

    Examples
    --------
    >>> qc = iso.check_batch("control B.ome.tif", "control A.ome.tif", controls=True)
    >>> qc.comparison.advice
    'fit'
    """
    profiling = ProfileSettings(
        **{name: settings.pop(name) for name in ProfileSettings.model_fields if name in settings}
    )
    comparing: dict[str, Any] = settings  # `compare` checks them
    ours = sample_of(source, regions[0], profiling.stains)
    if is_profile_file(target):
        theirs = None
        wanted = load_profile(target)
    else:
        theirs = sample_of(target, regions[1], profiling.stains)
        wanted = profile_of(theirs, profiling.method)
    return BatchQC(ours.name, compare(profile_of(ours, profiling.method), wanted, **comparing), ours, theirs)
