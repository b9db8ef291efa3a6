"""The registry of analyses. Their order is that of their columns in a study's tables."""

from ...base.errors import IsostainError
from ..analysis import Analysis
from ..files import File
from ..records import Entry, Marker
from .area import AREA, AREA_BEFORE
from .cells import CELLS
from .focus import FOCUS
from .her2 import HER2
from .texture import TEXTURE
from .tissue import TISSUE

ANALYSES: dict[str, Analysis] = {each.name: each for each in (AREA, AREA_BEFORE, CELLS, HER2, TEXTURE, TISSUE, FOCUS)}
BUILT_IN = frozenset(ANALYSES)


def register_analysis(analysis: Analysis) -> None:
    """Make an analysis known to studies, runs, their tables and the report.

    Parameters
    ----------
    analysis : Analysis
        It replaces any that was registered under its name before, except one of ours.

    Examples
    --------
    `Analysis` explains what a subclass must define.

    >>> class RegionCount(iso.Analysis):
    ...     name = "count"
    ...
    ...     def run(self, slide, regions):
    ...         return iso.combine_regions(slide.slide, regions)
    ...
    ...     def summary(self, result):
    ...         return pd.DataFrame({"regions": [len(result.table)]})
    ...
    ...     def describe(self, marker):
    ...         return "The regions were counted."
    >>> iso.register_analysis(RegionCount())
    >>> study = iso.Study().add("Ki67/case-02_a.ome.tif").with_marker(analyses={"count": {}})
    >>> study.scored().score_table("slide").regions.tolist()
    [1]
    """
    if not isinstance(analysis, Analysis):
        raise IsostainError("Only an instance of a subclass of Analysis can be registered.")
    if analysis.name in BUILT_IN:
        raise IsostainError(f"The name {analysis.name} is that of a built-in analysis. Choose another.")
    ANALYSES[analysis.name] = analysis


def is_registered(name: str) -> bool:
    return name in ANALYSES


def analysis_named(name: str) -> Analysis:
    if name not in ANALYSES:
        raise IsostainError(f"No analysis is named {name!r}. Register it, or choose one of: {', '.join(ANALYSES)}.")
    return ANALYSES[name]


def check_analyses(marker: Marker) -> None:
    """Refuse a further analysis that is not registered, or settings that it does not have."""
    for name in marker.analyses:
        if name in BUILT_IN:
            raise IsostainError(f"The analysis {name} has its own field of the marker. Give its settings there.")
        analysis_named(name).settings(marker)


def wanted_analyses(entry: Entry, marker: Marker) -> list[Analysis]:
    """What scoring a study runs on a slide."""
    return [each for each in ANALYSES.values() if each.is_wanted(entry, marker)]


def lead_analysis(marker: Marker) -> Analysis | None:
    """The analysis that gives a marker's own score. The area score leads only where there is no other."""
    entry = Entry(name="any slide", file=File(path=""), marker=marker.name)
    scoring = [each for each in wanted_analyses(entry, marker) if each.tabled and not each.prepares]
    return min(scoring, key=lambda each: each.is_fallback, default=None)


def narrowing_analyses(analysis: Analysis, marker: Marker) -> list[Analysis]:
    """Those that narrow the regions on which an analysis runs."""
    if analysis.prepares:
        return []
    return [each for each in ANALYSES.values() if each.narrowing(marker)]
