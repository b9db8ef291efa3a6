"""What a forest learns from: the features of a region's membranes and nuclei, after the breast IHC paper."""

import numpy as np

from ..nuclei.kernels import RAYS
from ..nuclei.whole_cells import WholeCells
from .rules import COMPLETE, PERCENTS

MEMBRANE_BINS = (0, 0.1, 0.2, 0.3, 0.45, 0.6)
NUCLEUS_BINS = (0, 0.1, 0.2, 0.4)
CHANNELS = ("red", "green", "blue")
FEATURES = (
    *PERCENTS,
    "complete_percent",
    "completeness",
    "membrane_dab",
    "membrane_skewness",
    "nucleus_dab",
    "nucleus_skewness",
    "nucleus_to_membrane",
    *(f"{part}_{channel}" for part in ("membrane", "nucleus") for channel in CHANNELS),
    *(f"membrane_dab_from_{edge}" for edge in MEMBRANE_BINS),
    *(f"nucleus_haematoxylin_from_{edge}" for edge in NUCLEUS_BINS),
)


def features_of(cells: WholeCells, measures: np.ndarray, classes: np.ndarray, mpp: float) -> dict[str, float]:
    """The `FEATURES` of some cells, whose nuclei have `measures`. One that has nothing to be measured on is zero."""
    completeness = cells.completeness
    stained = cells.stained
    dab = cells.membrane[stained].astype(float)
    nuclei = measures[measures[:, 0] > 0].astype(float)
    length = cells.radii[stained].sum(dtype=float) * mpp * 2 * np.pi / RAYS  # µm, and about 1 µm wide
    values = [
        *(100 * np.bincount(classes, minlength=len(PERCENTS)) / len(classes)),
        100 * np.mean(completeness >= COMPLETE),
        completeness.mean(),
        _mean(dab),
        _skewness(dab),
        _mean(nuclei[:, 2]),
        _skewness(nuclei[:, 1]),
        nuclei[:, 0].sum() / max(length, 1),
        *_mean(cells.colour[completeness > 0]),
        *_mean(nuclei[:, 3:]),
        *_histogram(dab, MEMBRANE_BINS),
        *_histogram(nuclei[:, 1], NUCLEUS_BINS),
    ]
    return dict(zip(FEATURES, map(float, values), strict=True))


def _mean(values: np.ndarray) -> np.ndarray:
    return np.asarray(values.sum(axis=0, dtype=float) / max(len(values), 1))


def _skewness(values: np.ndarray) -> float:
    apart = values - _mean(values)
    squares = apart * apart
    return float(_mean(squares * apart) / max(float(_mean(squares)), 1e-9) ** 1.5)


def _histogram(values: np.ndarray, edges: tuple[float, ...]) -> np.ndarray:
    return np.bincount(np.digitize(values, edges[1:]), minlength=len(edges)) / max(len(values), 1)
