"""Two rules for grading nuclei, fitted to the user's examples: by CMYK colour, and Fauzi's."""

from collections.abc import Sequence
from functools import cached_property, partial
from typing import Any, Literal, Self

import cv2
import numpy as np
import pandas as pd
from pydantic import model_validator

from ...base.errors import IsostainError
from ...learning.model_file import Array, Model
from ...learning.neighbours import Neighbours
from ...learning.wavelets import features_of, frame_sums
from ...slides.level import Window
from ...slides.runner import run_tiles
from ...stains.dyes import darkness, hue
from ..nuclei.found import MEASURES, Nuclei
from ..nuclei.grading import GRADES, POSITIVE, grade_named
from ..nuclei.marks import NEAR, PointsLike, as_marks, paired
from ..nuclei.outlines import Outlines
from ..nuclei.patches import WORKING_MPP, PatchCutter

TITLES = {"cmyk": "the CMYK rule", "fauzi": "Fauzi's rule"}
FEWEST = 3
MOST = 5000
FOLDS = 5
NEIGHBOURS = 5
CENTRE = 2.0  # µm: σ of the weight around a nucleus's centre
CHUNK = 2048


class Grader(Model):
    """A fitted rule. A nucleus is positive if its darkness reaches `dark`, or else if its brownness reaches `brown`.

    For "cmyk" these are K and Y, and `strength` holds the K from which it is moderate and strong. For "fauzi" they
    are centre-weighted darkness and hue, and the nearest examples in texture give the strength. If no example was
    marked with a strength, mean DAB gives it.

    Attributes
    ----------
    table : DataFrame
        The cross-validated percent of examples called right: as positive or negative, and in strength.
    examples, marked : arrays
        The features and the grade of each example.

    Examples
    --------
    >>> nuclei = iso.find_nuclei("Ki67/case-02_a.ome.tif")
    >>> points = nuclei.table[["x", "y"]].assign(label=nuclei.table.grade)
    >>> path = iso.train_grader([(nuclei, points)]).save("grader.model")
    >>> iso.Grader.load(path).method
    'cmyk'
    """

    kind = "nucleus-grader"

    method: Literal["cmyk", "fauzi"]
    dark: float
    brown: float
    strength: tuple[float, float]
    examples: Array
    marked: Array
    accuracy: tuple[float | None, float | None] = (None, None)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.examples.ndim != 2 or self.marked.shape != self.examples.shape[:1]:
            raise ValueError("each example needs a grade")
        return self

    @property
    def title(self) -> str:
        return TITLES[self.method]

    @property
    def table(self) -> pd.DataFrame:
        examples = len(self.marked), np.count_nonzero(self.marked > 0)
        percent = 100 * np.array(self.accuracy, float)
        return pd.DataFrame({"step": ["positive or negative", "strength"], "examples": examples, "percent": percent})

    def __repr__(self) -> str:
        return f"<Grader by {self.title}, from {len(self.marked):,} examples>"

    __str__ = __repr__

    def grades(self, nuclei: Nuclei) -> np.ndarray:
        """The grade of each nucleus. Fauzi's rule reads the slide again."""
        features = _features(self.method, nuclei, np.arange(len(nuclei)))
        strength = self._strength(features) if (self.marked > 0).any() else nuclei.thresholds.of(nuclei.dab).clip(1)
        return np.asarray(self._positive(features) * strength, np.uint8)

    def _positive(self, features: np.ndarray) -> np.ndarray:
        return np.asarray((features[:, 0] >= self.dark) | (features[:, 1] >= self.brown))

    def _strength(self, features: np.ndarray) -> np.ndarray:
        if self.method == "cmyk":
            return 1 + np.searchsorted(self.strength, features[:, 0], side="right")
        chunks = (features[first : first + CHUNK] for first in range(0, len(features), CHUNK))
        return np.array([int(call) for chunk in chunks for call in self._neighbours.predict(chunk)], int)

    @cached_property
    def _neighbours(self) -> Neighbours:
        graded = self.marked > 0
        k = min(NEIGHBOURS, np.unique(self.marked[graded], return_counts=True)[1].min())
        return Neighbours(examples=self.examples[graded], labels=self.marked[graded].astype(str).tolist(), k=k)


def train_grader(examples: Sequence[tuple[Nuclei, PointsLike]], method: Literal["cmyk", "fauzi"] = "cmyk") -> Grader:
    """Fit a grading rule to nuclei that the user marked.

    Parameters
    ----------
    examples : list of (nuclei, points)
        Points are labelled negative, weak, moderate and strong (or 0 to 3), or just negative and positive. They need
        not cover a field. Points of other classes, and those on no nucleus, are passed over.
    method : {"cmyk", "fauzi"}
        "cmyk" cuts the black and the yellow of each nucleus. "fauzi" cuts its darkness and hue, and tells strength by
        texture.

    Returns
    -------
    Grader
        For `Nuclei.regrade`, or for `find_nuclei` as its `grading`.

    References
    ----------
    "Development and Validation of Fully Automatic Deep Learning-Based Algorithms for Immunohistochemistry Reporting of
    Invasive Breast Ductal Carcinoma".

    Fauzi et al., "A multi-resolution textural approach to diagnostic neuropathology reporting", 2015.

    Examples
    --------
    Here the grades that mean DAB gave stand in for a pathologist's.

    >>> nuclei = iso.find_nuclei("Ki67/case-02_a.ome.tif")
    >>> points = nuclei.table[["x", "y"]].assign(label=nuclei.table.grade)
    >>> regraded = nuclei.regrade(iso.train_grader([(nuclei, points)]))
    """
    if method not in TITLES:
        raise IsostainError(f"There is no grading rule {method}. Choose cmyk or fauzi.")
    if not isinstance(examples, list | tuple) or not all(isinstance(e, list | tuple) and len(e) == 2 for e in examples):
        raise IsostainError("Each example must be (nuclei, points). Give a list of those.")
    rows = []
    grades = []
    for nuclei, points in examples:
        nuclei = Nuclei.given(nuclei)
        marks = as_marks(points, nuclei.slide, nuclei.shape)
        marks = marks.where(np.array([grade_named(label) is not None for label in marks.labels], bool))
        mark, nucleus = paired(marks.points, nuclei.outlines.centres, 1.5 * NEAR / nuclei.mpp)
        grades += [grade_named(label) for label in marks.labels[mark]]
        if len(grades) > MOST:
            raise IsostainError(f"There are over {MOST:,} examples, which is the limit. About 50 of a grade will do.")
        rows.append(_features(method, nuclei, nucleus))
    marked = np.array(grades, np.int8)
    counts = {"negative": np.sum(marked == 0), "positive": np.sum(marked != 0)}
    if (marked > 0).any():
        counts |= {name: np.sum(marked == grade) for grade, name in enumerate(GRADES)}
    for name, count in counts.items():
        if count < FEWEST:
            raise IsostainError(f"Only {count} points labelled {name} lie on a nucleus. Mark at least {FEWEST}.")
    features = np.vstack(rows)
    folds = np.argsort(np.argsort(marked, kind="stable")) % FOLDS
    right = np.zeros((2, len(marked)), bool)
    for held in (folds == fold for fold in range(FOLDS)):
        rule = _fitted(method, features[~held], marked[~held])
        right[0, held] = rule._positive(features[held]) == (marked[held] != 0)
        right[1, held] = (marked > 0).any() and rule._strength(features[held]) == marked[held]
    accuracy = right[0].mean(), right[1, marked > 0].mean() if (marked > 0).any() else None
    return _fitted(method, features, marked).replace(accuracy=accuracy)


def _fitted(method: Any, features: np.ndarray, marked: np.ndarray) -> Grader:
    dark = features[:, 0]
    brown = features[:, 1]
    positive = marked != 0
    # The last cut on darkness leaves only black nuclei, which have no colour to judge, to the first step.
    darks = np.r_[np.quantile(dark, np.linspace(0.02, 1, 50)), (dark.max() + 1) / 2]
    pairs = [(cut, _cut(brown[dark <= cut], positive[dark <= cut])) for cut in darks]
    errors = np.array([np.sum(((dark >= first) | (brown >= second)) != positive) for first, second in pairs])
    best = np.flatnonzero(errors == errors.min())
    least_dark, least_brown = pairs[best[len(best) // 2]]
    graded = (marked != POSITIVE) & positive
    cuts = sorted(_cut(dark[graded], marked[graded] >= grade) for grade in (2, 3)) if graded.any() else (0, 0)
    return Grader(
        classes=GRADES,
        mpp=WORKING_MPP,
        stains="H-DAB",
        method=method,
        dark=least_dark,
        brown=least_brown,
        strength=cuts,
        examples=features,
        marked=marked,
    )


def _cut(values: np.ndarray, above: np.ndarray) -> float:
    """The threshold with the fewest errors; among equals, the middle one."""
    edges = np.unique(values)
    cuts = np.r_[edges[0], (edges[:-1] + edges[1:]) / 2, edges[-1] + 1e-3]
    errors = np.searchsorted(np.sort(values[above]), cuts) - np.searchsorted(np.sort(values[~above]), cuts)
    best = cuts[errors == errors.min()]
    return float(best[len(best) // 2])


def key_and_yellow(colours: np.ndarray) -> np.ndarray:
    """K and Y (n, 2) of RGB colours (n, 3) from 0 to 1."""
    brightest = colours.max(axis=1)
    return np.column_stack([1 - brightest, (brightest - colours[:, 2]) / np.maximum(brightest, 1e-6)])


def _features(method: str, nuclei: Nuclei, which: np.ndarray) -> np.ndarray:
    """Darkness and brownness of some nuclei, and for Fauzi's rule their texture."""
    if method == "cmyk":
        return key_and_yellow((nuclei.measures[which, MEASURES.index("red") :] / nuclei.profile.white).clip(0, 1))
    outlines = Outlines(centres=nuclei.outlines.centres[which], radii=nuclei.outlines.radii[which])
    cutter = PatchCutter.of(nuclei.pixels(), nuclei.profile, halo=80)
    features = np.zeros((len(which), 15))
    windows = cutter.occupied(outlines)
    for own, rows in run_tiles(partial(_fauzi_in, cutter, outlines), windows, len(windows), "Grading nuclei"):
        features[own] = rows
    return features


def _fauzi_in(cutter: PatchCutter, outlines: Outlines, window: Window) -> tuple[np.ndarray, np.ndarray]:
    patch = cutter.patch(window)
    own, centres, radii = cutter.placed(outlines, patch)
    labels = patch.labels(centres, radii)
    white = cutter.profile.white
    grey = cv2.transform(patch.pixels.astype(np.float32), np.array([[0.299, 0.587, 0.114] * (255 / white)]))
    at = np.nonzero(labels)
    owner = labels[at] - 1
    weight = np.exp(-((np.column_stack(at) + 0.5 - centres[owner]) ** 2).sum(axis=1) * (patch.step / CENTRE) ** 2 / 2)
    sums = [np.bincount(owner, weight * values, len(own)) for values in (1, grey[at], *patch.pixels[at].T)]
    means = np.column_stack(sums[1:]) / np.maximum(sums[0], 1e-30)[:, None]
    brown, _ = hue(darkness(means[:, 1:], white))
    return own, np.column_stack([1 - means[:, 0] / 255, brown, features_of(frame_sums(grey, labels, len(own)))])
