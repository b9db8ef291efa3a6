"""Teaching the nucleus detector by example."""

from collections.abc import Mapping, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np
import pandas as pd
import shapely
from pydantic import Field, model_validator

from ...base.errors import IsostainError
from ...base.values import Floats
from ...learning.model_file import Array, Model
from ...learning.trees import Trees
from ...slides.runner import run_tiles
from ...slides.slide import MOST_SIDE
from ...stains.profile import Profile
from ..clinical.agreement import Agreement, agreement_of, agreement_of_points
from ..nuclei.built_in import built_in_detector
from ..nuclei.detectors import TYPICAL_DIAMETER, Detection, PatchNuclei, as_detection
from ..nuclei.marks import NEAR, paired
from ..nuclei.patches import Patch
from ..nuclei.rings import RingMaps
from .features import HALO, RingFeatures, centres_in, seen_with
from .lessons import Lesson, Piece, lessons_of, pieces_of

FOLDS = 3
FEWEST_MARKS, FEWEST_OF_A_CLASS, MOST_CLASSES = 15, 3, 30
LEAST_MARKED_SHARE = 0.1
MOST_PLACES, MOST_CENTRES = 80_000, 4000
HEATS = np.arange(0.15, 0.66, 0.025)
UNNAMED = "nucleus"
STRIDE = 2 * MOST_SIDE  # lays the lessons side by side


class NucleusModel(Model):
    """A taught detector and classifier of nuclei.

    Attributes
    ----------
    table : DataFrame
        Cross-validated accuracy. The row "any" is detection. Each class has its precision, sensitivity and F1, which
        count missed and extra nuclei as errors.
    accuracy : float
        The cross-validated share of marked nuclei that get their own class.
    finder : Trees or None
        Predicts how near each place is to a centre. None leaves finding to the plain detector.
    namer : Trees or None
        Predicts the class. None for a single class.
    examples : (n, 4) array
        Each mark's position in `sources`, y, x and position in `classes` (-1 for none). `example_features` are theirs.
    """

    kind = "nucleus-model"

    mpp: float = Field(gt=0)
    settings: Detection
    vectors: Floats
    finder: Trees | None
    least_heat: float
    namer: Trees | None
    accuracy: float
    validation: tuple[dict[str, str | int | float | None], ...]
    sources: tuple[str, ...]
    examples: Array
    example_features: Array

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.vectors.shape != (3, 3):
            raise ValueError("the stains need three vectors")
        if len(self.classes) != (self.namer.start.size if self.namer else 1):
            raise ValueError("the classes do not fit the trees")
        return self

    @cached_property
    def table(self) -> pd.DataFrame:
        return pd.DataFrame(self.validation).astype(dict.fromkeys(("precision", "sensitivity", "f1"), float))

    def __repr__(self) -> str:
        return f"<NucleusModel of {len(self.examples):,} marks: {', '.join(self.classes)}>"

    __str__ = __repr__

    @property
    def title(self) -> str:
        return "a taught model"

    @property
    def halo(self) -> int:
        return HALO

    def _features(self, patch: Patch) -> RingFeatures:
        self.check_stains(patch.profile)
        return RingFeatures(RingMaps(patch.seen_with(seen_with(self.vectors, patch.profile)), self.settings))

    def detect(self, patch: Patch) -> PatchNuclei:
        view = self._features(patch)
        if self.finder is None:
            found = built_in_detector(self.settings).detect(view.patch)
        else:
            margin = (HALO - 64) // 2
            where = np.zeros_like(view.possible)
            where[margin:-margin, margin:-margin] = view.possible[margin:-margin, margin:-margin]
            heat = self.finder.predict(view.of_places(where))[:, 0]
            found = view.rings.outlined(centres_in(patch, where, heat, self.least_heat)[0])
        return self.classify(patch, found.centres, found.radii)

    def classify(self, patch: Patch, centres: np.ndarray, radii: np.ndarray) -> PatchNuclei:
        if self.namer is None or not len(centres):
            return PatchNuclei(centres, radii, np.zeros(len(centres), np.uint8))
        return PatchNuclei(centres, radii, self.namer.predict(self._features(patch).of_centres(centres)).argmax(axis=1))


def train_nuclei(
    examples: Sequence[tuple[Any, ...]],
    mpp: float | None = None,
    profile: Profile | None = None,
    *,
    settings: Detection | Mapping[str, Any] | None = None,
    detection: bool = True,
) -> NucleusModel:
    """Learn to find nuclei, and to tell their classes, from marked fields.

    Parameters
    ----------
    examples : list of (source, points, fields)
        `points` is a Points layer, a table of x, y and label, or a list of those. `fields` are the regions in which
        every wanted nucleus is marked; they may be left out for an image of up to 1 mm². Points outside the fields
        teach only their class, and points with no label only where nuclei are.
    mpp : float, optional
    profile : Profile, optional
        By default each source's own, as in `find_nuclei`.
    settings : Detection or dict, optional
    detection : bool
        False keeps the plain detector and teaches only the classes, for which scattered points will do.

    Examples
    --------
    >>> model = iso.train_nuclei([(slide, viewer.layers["marks"], viewer.layers["fields"])])
    >>> model.table
    >>> iso.find_nuclei(other_slide, model=model)
    """
    settings = as_detection(settings)
    lessons, vectors = lessons_of(examples, mpp, profile, settings, detection)
    classes = _classes(lessons, detection)
    pieces = pieces_of(lessons)
    source = np.concatenate([np.full(len(piece.marks), piece.lesson) for piece in pieces])
    points, labels = map(np.concatenate, zip(*(lessons[p.lesson].marks.where(p.marks) for p in pieces), strict=True))
    codes = pd.Index(classes).get_indexer(labels) if any(labels) else np.zeros(len(labels), int)
    features = np.concatenate([piece.centres for piece in pieces], axis=1)
    placed, in_field = _side_by_side(lessons, source, points)
    # Each fold is a vertical strip with a third of the marks, so that its neighbours do not give it away.
    across = source * STRIDE + points[:, 1]
    if detection:
        _check_fully_marked(int(in_field.sum()), sum(piece.untrained for piece in pieces))
    cuts = np.quantile(across[in_field] if detection else across, np.arange(1, FOLDS) / FOLDS)
    folds = np.searchsorted(cuts, across)

    fit = partial(_fit, _sampled(pieces, cuts) if detection else None, features, codes, folds, len(classes))
    *held_out, (finder, namer) = run_tiles(fit, range(FOLDS + 1), FOLDS + 1, "Learning from the marks")
    called = np.zeros(len(codes), int)
    for fold, (_, trees) in enumerate(held_out):
        called[folds == fold] = trees.predict(features[0, folds == fold]).argmax(axis=1) if trees else 0
    names, known = np.array([*classes, ""], object), codes >= 0
    least, checked = 0.0, agreement_of(names[called[known]], names[codes[known]])
    if detection:
        check = partial(_held_out_nuclei, lessons, held_out, cuts)
        parts = run_tiles(check, pieces, len(pieces), "Cross-validating")
        found, heights, calls = map(np.concatenate, zip(*parts, strict=True))
        radius = NEAR * settings.diameter / TYPICAL_DIAMETER
        least = _best_heat(found, heights, placed[in_field], radius)
        kept = heights > least
        checked = agreement_of_points(found[kept], names[calls[kept]], placed[in_field], names[codes[in_field]], radius)
    return NucleusModel(
        classes=classes,
        mpp=settings.working_mpp,
        stains="H-DAB",
        settings=settings,
        vectors=vectors,
        finder=finder,
        least_heat=least,
        namer=namer,
        accuracy=np.mean(called[known] == codes[known]),
        validation=_validation(checked),
        sources=[lesson.name for lesson in lessons],
        examples=np.column_stack([source, points, codes]),
        example_features=features[0].astype(np.float16),
    )


def _classes(lessons: Sequence[Lesson], detection: bool) -> tuple[str, ...]:
    labels = np.concatenate([lesson.marks.labels for lesson in lessons])
    if len(labels) < FEWEST_MARKS:
        raise IsostainError(f"{len(labels)} points are too few to learn from. Mark at least {FEWEST_MARKS} nuclei.")
    classes, counts = np.unique(labels[labels != ""], return_counts=True)
    if len(classes) > MOST_CLASSES:
        raise IsostainError(f"The points have over {MOST_CLASSES} classes, the limit. Give each a class as its label.")
    if len(classes) < 2 and not detection:
        raise IsostainError("With one class and no detection there is nothing to learn. Mark a second class.")
    if len(classes) > 1 and counts.min() < FEWEST_OF_A_CLASS:
        raise IsostainError(
            f"The class {classes[counts.argmin()]} has too few points. "
            f"Mark at least {FEWEST_OF_A_CLASS}, or check its spelling."
        )
    return tuple(classes) or (UNNAMED,)


def _check_fully_marked(marked: int, nuclei: int) -> None:
    if marked < max(FEWEST_MARKS, LEAST_MARKED_SHARE * nuclei):
        raise IsostainError(
            f"The fields hold {marked} points and about {nuclei} nuclei, so the model would learn to miss nuclei. "
            f"Mark every nucleus in the fields, {FEWEST_MARKS} or more, or teach only the classes (detection=False)."
        )


def _side_by_side(lessons: Sequence[Lesson], source: np.ndarray, points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Level-0 points of several lessons as µm in one plane, and which of them are in a field."""
    mpp, fields = np.array([each.reader.mpp for each in lessons]), np.array([each.field for each in lessons])
    placed = points * mpp[source, None] + np.outer(source, (0, 10 * STRIDE))
    return placed, shapely.intersects_xy(fields[source], points[:, 1], points[:, 0])


Places = tuple[np.ndarray, np.ndarray, np.ndarray]  # features, heat and fold


def _sampled(pieces: Sequence[Piece], cuts: np.ndarray) -> Places:
    """A sample of the taught places that favours nuclei and whatever looks like one."""
    rng, parts = np.random.default_rng(0), []
    weights = [np.nan_to_num(0.15 + piece.heat + 3 * piece.places[:, 0].clip(0, 0.3)) for piece in pieces]
    total = sum(each.sum() for each in weights)
    for piece, weight in zip(pieces, weights, strict=True):
        some = rng.random(len(weight)) * total < weight * MOST_PLACES
        parts.append(
            (piece.places[some], piece.heat[some], np.searchsorted(cuts, piece.lesson * STRIDE + piece.x[some]))
        )
    features, heat, folds = map(np.concatenate, zip(*parts, strict=True))
    if len(np.unique(folds[heat > 0.5])) < 2:
        raise IsostainError("Nothing like a nucleus lies under the points. Check that they belong to this image.")
    return features.astype(np.float32), heat, folds


def _fit(
    places: Places | None, features: np.ndarray, codes: np.ndarray, folds: np.ndarray, classes: int, without: int
) -> tuple[Trees | None, Trees | None]:
    """The finder and the namer, taught on all but one fold."""
    from sklearn.ensemble import ExtraTreesClassifier, HistGradientBoostingRegressor
    from threadpoolctl import threadpool_limits

    finder = namer = None
    if places is not None:
        boosting = HistGradientBoostingRegressor(
            learning_rate=0.08,
            max_depth=6,
            max_leaf_nodes=40,
            min_samples_leaf=40,
            max_features=0.25,
            max_bins=63,
            early_stopping=False,
            random_state=0,
        )
        with threadpool_limits(1, "openmp"):  # the folds already run side by side
            finder = Trees.of(boosting.fit(places[0][places[2] != without], places[1][places[2] != without]))
    used = np.flatnonzero((codes >= 0) & (folds != without))
    if classes > 1 and len(used):
        used, marked = np.random.default_rng(0).permutation(used), np.bincount(codes[used])
        used = np.concatenate([used[codes[used] == code][: MOST_CENTRES // classes] for code in range(classes)])
        # Equal weights would lose a rare class, and balanced ones inflate its count. This is half way.
        weights = np.sqrt(marked[codes[used]]) / np.bincount(codes[used])[codes[used]]
        leaf = int(np.clip(len(used) // 100, 1, 6))
        forest = ExtraTreesClassifier(100, min_samples_leaf=leaf, max_features=0.2, max_depth=20, random_state=0)
        namer = Trees.of(forest.fit(np.concatenate(features[:, used]), np.tile(codes[used], 2), np.tile(weights, 2)))
        widen = np.eye(classes, dtype=np.float32)[forest.classes_]  # a fold may lack a class
        namer = namer.replace(value=namer.value @ widen, start=np.zeros(classes, np.float32))
    return finder, namer


def _held_out_nuclei(
    lessons: Sequence[Lesson], held_out: Sequence[tuple[Any, Any]], cuts: np.ndarray, piece: Piece
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The place, heat and class of each peak in a piece's field, by the trees that were not taught there."""
    reader, heat = lessons[piece.lesson].reader, np.zeros(len(piece.x), np.float32)
    folds = np.searchsorted(cuts, piece.lesson * STRIDE + piece.x)
    for fold, (finder, _) in enumerate(held_out):
        heat[folds == fold] = finder.predict(piece.places[folds == fold])[:, 0]
    patch = reader.patch(piece.window)
    centres, heights = centres_in(patch, piece.where, heat, HEATS[0])
    points = (centres + patch.outer[:2]) * reader.downsample
    placed, kept = _side_by_side(lessons, np.full(len(points), piece.lesson), points)
    kept &= patch.within(patch.window, centres)
    calls, folds = np.zeros(kept.sum(), int), np.searchsorted(cuts, piece.lesson * STRIDE + points[kept, 1])
    if kept.any() and any(namer for _, namer in held_out):
        features = RingFeatures(RingMaps(patch, lessons[piece.lesson].settings)).of_centres(centres[kept])
        for fold, (_, namer) in enumerate(held_out):
            calls[folds == fold] = namer.predict(features[folds == fold]).argmax(axis=1) if namer else 0
    return placed[kept], heights[kept], calls


def _best_heat(found: np.ndarray, heights: np.ndarray, marked: np.ndarray, radius: float) -> float:
    """Of the heats whose F1 is within noise of the best, the middle one of those that give the truest count."""
    kept = [found[heights > heat] for heat in HEATS]
    f1 = np.array([2 * len(paired(each, marked, radius)[0]) / (len(each) + len(marked)) for each in kept])
    off = np.where(f1 >= f1.max() - 0.01, [abs(len(each) - len(marked)) for each in kept], np.inf)
    return float(np.median(HEATS[off == off.min()]).round(4))


def _validation(checked: Agreement) -> list[dict[str, Any]]:
    table = checked.by_class.rename(columns={"pathologist": "marked", "isostain": "found"})
    if "found" in checked.table:
        table = pd.concat([checked.table.assign(label="any")[table.columns], table])
    return list(table.astype(object).where(table.notna(), None).to_dict("records"))
