"""From the membranes of cells to a HER2 grade, by the ASCO/CAP rules, and to the features of a forest."""

from typing import Any, Literal, Self

import numpy as np
from pydantic import Field, model_validator
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components
from scipy.spatial import KDTree

from ...base.values import Value
from .membranes import Cells

CLASSES = ("unstained", "faint", "moderate", "intense")
CATEGORIES = ("negative", "negative", "equivocal", "positive")
PARTIAL, LATERAL, COMPLETE = 0.25, 0.5, 0.75  # shares of a cell's outline
PERCENT, CLUSTER, TOUCHING = 10, 5, 20.0  # µm between the centres of cohesive cells
MEMBRANE_BINS, NUCLEUS_BINS = (0, 0.1, 0.2, 0.3, 0.45, 0.6), (0, 0.1, 0.2, 0.4)
COLOURS = ("red", "green", "blue")
PERCENTS = tuple(f"{name}_percent" for name in CLASSES)
FEATURES = (
    *PERCENTS,
    "complete_percent",
    "completeness",
    "membrane_dab",
    "membrane_skewness",
    "nucleus_dab",
    "nucleus_skewness",
    "nucleus_to_membrane",
    *(f"{part}_{colour}" for part in ("membrane", "nucleus") for colour in COLOURS),
    *(f"membrane_dab_from_{edge}" for edge in MEMBRANE_BINS),
    *(f"nucleus_haematoxylin_from_{edge}" for edge in NUCLEUS_BINS),
)


class Her2Settings(Value):
    """How membranes are found and graded. DAB is in log10 SDA units of the target batch."""

    variant: Literal["breast", "gastric"] = Field(
        "breast", title="Guideline", description="Gastro-oesophageal grading also accepts basolateral staining."
    )
    biopsy: bool = Field(
        False, title="Biopsy", description="Gastro-oesophageal only: a cluster of five cells counts, in place of 10 %."
    )
    faint: float = Field(
        0.02,
        ge=0.005,
        le=1,
        title="Faint above DAB",
        description="A membrane stands at least this far above the DAB beside it.",
    )
    moderate: float = Field(
        0.18, gt=0, le=3, title="Weak to moderate from DAB", description="The mean DAB along the stained membrane."
    )
    intense: float = Field(0.4, gt=0, le=3, title="Intense from DAB", description="Set it with a 3+ control.")
    sensitivity: float = Field(
        1.5, ge=0.1, le=10, title="Nucleus sensitivity", description="Raise it for a paler counterstain."
    )
    least_cells: int = Field(100, ge=1, title="Least cells", description="A region with fewer cells gets no grade.")

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.faint < self.moderate < self.intense:
            raise ValueError("the thresholds must rise from faint over moderate to intense")
        if self.biopsy and self.variant == "breast":
            raise ValueError("the biopsy rule belongs to the gastric variant")
        return self


def completeness_of(cells: Cells) -> np.ndarray:
    """The stained share of each cell's outline."""
    return np.asarray((cells.dab > 0).mean(axis=1, dtype=np.float32))


def intensity_of(cells: Cells) -> np.ndarray:
    """The mean DAB of the stained part of each cell's membrane."""
    return np.asarray(cells.dab.sum(axis=1, dtype=np.float32) / np.maximum((cells.dab > 0).sum(axis=1), 1), np.float32)


def classes_of(cells: Cells, settings: Her2Settings) -> np.ndarray:
    """Each cell's index in `CLASSES`."""
    share, dab = completeness_of(cells), intensity_of(cells)
    enough = share >= (COMPLETE if settings.variant == "breast" else LATERAL)
    intense = dab >= settings.intense
    # In the breast, intense basolateral staining is equivocal.
    moderate = (enough & (dab >= settings.moderate)) | ((share >= LATERAL) & intense)
    # A short, dark arc belongs to a neighbour: its membrane, or its brown nucleus.
    faint = share >= np.where(dab < settings.moderate, PARTIAL, LATERAL)
    return np.select([enough & intense, moderate, faint], [3, 2, 1]).astype(np.uint8)


def graded(classes: np.ndarray, places: np.ndarray, settings: Her2Settings) -> dict[str, Any]:
    """The grade of some cells at `places` in µm, whether it is ultralow, and the reason."""
    kinds = "any", "weak to moderate or more", "intense"
    for grade in (3, 2, 1):
        stained, kind = classes >= grade, kinds[grade - 1]
        over, share = 100 * int(stained.sum()) - PERCENT * len(classes), f"{100 * stained.mean():.1f} %"
        if settings.biopsy:
            if _clustered(places[stained]):
                return _verdict(grade, f"a cluster of five cells with {kind} membrane staining")
        elif over > 0 or (over == 0 and settings.variant == "gastric"):
            return _verdict(grade, f"{kind} membrane staining in {share} of the cells")
        elif grade == 2 and settings.variant == "breast" and _clustered(places[classes == 3]):
            return _verdict(2, f"intense, complete staining in only {100 * np.mean(classes == 3):.1f} % of the cells")
    # Stray cells are found on any slide, so it takes a cluster to say that there is some staining.
    return _verdict(0, f"membrane staining in {share} of the cells", _clustered(places[stained]))


def _verdict(grade: int, reason: str, ultralow: bool = False) -> dict[str, Any]:
    return {"grade": grade, "ultralow": ultralow, "reason": reason}


def _clustered(places: np.ndarray) -> bool:
    if len(places) < CLUSTER:
        return False
    pairs = KDTree(places).query_pairs(TOUCHING, output_type="ndarray")
    _, group = connected_components(coo_array((np.ones(len(pairs)), pairs.T), (len(places),) * 2), directed=False)
    return bool(np.bincount(group).max() >= CLUSTER)


def features_of(cells: Cells, classes: np.ndarray, mpp: float) -> dict[str, float]:
    """The `FEATURES` of some cells. One that has nothing to be measured on is zero."""
    share, stained = completeness_of(cells), cells.dab > 0
    dab, nuclei = cells.dab[stained].astype(float), cells.nucleus[cells.nucleus[:, 0] > 0].astype(float)
    length = cells.radii[stained].sum(dtype=float) * mpp * 2 * np.pi / stained.shape[1]  # µm, and about 1 µm wide
    values = [
        *(100 * np.bincount(classes, minlength=4) / len(classes)),
        100 * np.mean(share >= COMPLETE),
        share.mean(),
        _mean(dab),
        _skewness(dab),
        _mean(nuclei[:, 2]),
        _skewness(nuclei[:, 1]),
        nuclei[:, 0].sum() / max(length, 1),
        *_mean(cells.colour[share > 0]),
        *_mean(nuclei[:, 3:]),
        *_histogram(dab, MEMBRANE_BINS),
        *_histogram(nuclei[:, 1], NUCLEUS_BINS),
    ]
    return dict(zip(FEATURES, map(float, values), strict=True))


def _mean(values: np.ndarray) -> Any:
    return values.sum(axis=0, dtype=float) / max(len(values), 1)


def _skewness(values: np.ndarray) -> float:
    apart = values - _mean(values)
    return float(_mean(apart**3) / max(_mean(apart**2), 1e-9) ** 1.5)


def _histogram(values: np.ndarray, edges: tuple[float, ...]) -> np.ndarray:
    return np.bincount(np.digitize(values, edges[1:]), minlength=len(edges)) / max(len(values), 1)
