"""From the membranes of cells to a HER2 grade, by the ASCO/CAP guidelines."""

from collections.abc import Sequence
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ...base.values import Value
from ..nuclei.whole_cells import WholeCells

CLASSES = ("unstained", "faint", "moderate", "intense")
PERCENTS = tuple(f"{name}_percent" for name in CLASSES)
CATEGORIES = ("negative", "negative", "equivocal", "positive")
STAINING = ("no", "any", "weak to moderate or stronger", "intense")

# Shares of a cell's outline.
PARTIAL = 0.25
LATERAL = 0.5
COMPLETE = 0.75

THIN_WALL = 0.75  # the share of `moderate` that the thin side walls of a gland's cells must reach
PERCENT = 10
CLUSTER = 5  # cells
TOUCHING = 20.0  # µm between the centres of cohesive cells


class Her2Settings(Value):
    """How membranes are graded. DAB is in log10 SDA units of the target batch, above the background.

    Examples
    --------
    >>> scores = iso.score_her2("HER2/case-06_a.ome.tif", settings=iso.Her2Settings(variant="gastric", biopsy=True))
    """

    variant: Literal["breast", "gastric"] = Field(
        "breast", title="Guideline", description="Gastro-oesophageal grading also accepts basolateral staining as 3+."
    )
    biopsy: bool = Field(
        False, title="Biopsy", description="Gastro-oesophageal only: a cluster of five cells counts, in place of 10 %."
    )
    faint: float = Field(0.02, ge=0.005, le=1, title="Faint from DAB", description="A paler membrane is unstained.")
    moderate: float = Field(0.18, gt=0, le=3, title="Weak to moderate from DAB", description="Above the background.")
    intense: float = Field(0.4, gt=0, le=3, title="Intense from DAB", description="Set it with a 3+ control.")
    sensitivity: float = Field(
        1.5, ge=0.1, le=10, title="Nucleus sensitivity", description="Raise it for a paler counterstain."
    )
    least_cells: int = Field(100, ge=1, title="Least cells", description="A region with fewer cells gets no grade.")
    count: Literal["tumour cells", "all cells"] = Field(
        "tumour cells", title="Count", description="Choose all cells where your regions hold nothing but tumour."
    )
    stray_percent: float = Field(
        0.5,
        ge=0,
        le=5,
        title="Stray cells (%)",
        description="Fewer scattered stained cells than this are taken for artefacts, and give no ultralow or 2+.",
    )

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.faint < self.moderate < self.intense:
            raise ValueError("the thresholds must rise from faint over moderate to intense")
        if self.biopsy and self.variant == "breast":
            raise ValueError("the biopsy rule belongs to the gastric variant")
        return self


class Her2Grade(NamedTuple):
    """A grade from 0 to 3, whether a 0 has some staining, and why."""

    grade: int
    reason: str
    ultralow: bool = False

    @property
    def score(self) -> str:
        if self.grade:
            return f"{self.grade}+"
        return "0 (ultralow)" if self.ultralow else "0"


def classes_of(cells: WholeCells, settings: Her2Settings) -> np.ndarray:
    """Each cell's index in `CLASSES`.

    Every test asks whether a share of the outline reaches some DAB, so a darker membrane never has a lower class.
    """
    partial = cells.reached_along(PARTIAL)
    lateral = cells.reached_along(LATERAL)
    if settings.variant == "breast":
        complete = cells.reached_along(COMPLETE)
        intense = complete >= settings.intense
        moderate = (complete >= settings.faint) & (lateral >= settings.moderate)
        moderate |= cells.reached_along_arc(LATERAL) >= settings.moderate  # basolateral
        moderate |= lateral >= settings.intense
    else:
        # The stain of a tall cell is judged on its side walls, which are nearest to its nucleus.
        intense = (lateral >= settings.faint) & (partial >= settings.intense)
        moderate = (lateral >= settings.faint) & (partial >= THIN_WALL * settings.moderate)
    return np.select([cells.solid, intense, moderate, partial >= settings.faint], [0, 3, 2, 1]).astype(np.uint8)


def clustered_class(classes: np.ndarray, places: np.ndarray) -> int:
    """The highest class that five touching cells all reach. `places` are in µm."""
    stained = np.flatnonzero(classes)
    if len(stained) < CLUSTER:
        return 0
    tree = KDTree(places[stained], balanced_tree=False, compact_nodes=False)
    pairs = tree.query_pairs(TOUCHING, output_type="ndarray")
    weaker = classes[stained][pairs].min(axis=1)
    for least in (3, 2, 1):
        links = pairs[weaker >= least]
        graph = coo_array((np.ones(len(links), bool), links.T), (len(stained), len(stained)))
        if np.bincount(connected_components(graph, directed=False)[1]).max() >= CLUSTER:
            return least
    return 0


def by_the_guideline(counts: Sequence[int], clustered: int, settings: Her2Settings) -> Her2Grade:
    """The grade of some cells.

    Parameters
    ----------
    counts : sequence of 4 int
        How many cells have each of `CLASSES`.
    clustered : int
        Their `clustered_class`.
    settings : Her2Settings
    """
    total = sum(counts)

    def share(least: int) -> str:
        return f"{100 * sum(counts[least:]) / total:.3g} %"

    def decides(least: int) -> bool:
        excess = 100 * sum(counts[least:]) - PERCENT * total
        return excess > 0 if settings.variant == "breast" else excess >= 0

    def shows(least: int) -> bool:
        stained = sum(counts[least:])
        return stained > 0 and (100 * stained >= settings.stray_percent * total or clustered >= least)

    for grade in (3, 2, 1):
        if settings.biopsy:
            if clustered >= grade:
                return Her2Grade(grade, f"a cluster of five cells with {STAINING[grade]} membrane staining")
        elif decides(grade):
            return Her2Grade(grade, f"{STAINING[grade]} membrane staining in {share(grade)} of the cells")
        elif grade == 2 and settings.variant == "breast" and shows(3):
            return Her2Grade(2, f"intense, complete membrane staining in only {share(3)} of the cells")
    if shows(1):
        return Her2Grade(0, f"membrane staining in only {share(1)} of the cells", ultralow=True)
    return Her2Grade(0, "no membrane staining but in stray cells" if sum(counts[1:]) else "no membrane staining")
