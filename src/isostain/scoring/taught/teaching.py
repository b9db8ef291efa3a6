"""Teaching the nucleus detector by example."""

from collections.abc import Mapping, Sequence
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd

from ...base.errors import IsostainError
from ...learning.cell_types import is_tumour
from ...learning.network_layout import CELL_CLASSES
from ...learning.trees import Trees
from ...slides.runner import run_tiles
from ...slides.slide import MOST_SIDE
from ...stains.profile import Profile
from ..clinical.agreement import Agreement, agreement_of, agreement_of_points
from ..nuclei.detectors import TYPICAL_DIAMETER, Detection, as_detection
from ..nuclei.grading import POSITIVE, Grading, grade_named
from ..nuclei.marks import NEAR, paired
from ..nuclei.network import NetworkDetector
from .lessons import MarkedSlide, MarkSamples, NucleusExample, PeakSamples, marked_slides, samples_of_marks
from .model import NucleusModel
from .network_features import CELL_CLASS, DAB, HEIGHT, PLAIN_FEATURES

FOLDS = 3
FEWEST_MARKS = 15
FEWEST_OF_A_CLASS = 3
MOST_CLASSES = 30
LEAST_MARKED_SHARE = 0.1
MOST_PEAKS = 12_000
MOST_CENTRES = 4000
HEATS = np.arange(0.25, 0.66, 0.025)
F1_NOISE = 0.015
UNNAMED = "nucleus"
DETECTION = ""  # the index of the row "any", which no class can have
STRIDE = 2 * MOST_SIDE  # lays the slides side by side


class _TaughtTrees(NamedTuple):
    finder: Trees | None
    namers: list[Trees | None]  # from the plain features alone, and from all


class _ClassCalls(NamedTuple):
    """The class that a namer gives to each mark and to each peak, where it was not taught."""

    marks: np.ndarray
    peaks: np.ndarray


def train_nuclei(
    examples: Sequence[NucleusExample],
    mpp: float | None = None,
    profile: Profile | None = None,
    *,
    settings: Detection | Mapping[str, object] | None = None,
    detection: bool = True,
) -> NucleusModel:
    """Learn to find nuclei, and to tell their classes, from marked fields.

    Trees are fitted to what the cell network sees. Where cross-validation shows that they find or name the nuclei
    worse than the untaught network does, the model does that part as the network would.

    Parameters
    ----------
    examples : list of (source, points, fields)
        `points` is a Points layer, a table of x, y and label, or a list of those. `fields` are the regions in which
        every wanted nucleus is marked; they may be left out for an image of up to 1 mm². Points outside the fields
        teach only their class, and points with no label only where nuclei are.
    mpp : float, optional
        µm per pixel, where the sources do not state it.
    profile : Profile, optional
        By default each source's own, as in `find_nuclei`.
    settings : Detection or dict, optional
        Learning to find nuclei always builds on the network, whichever method is set.
    detection : bool
        False keeps the untaught detector and teaches only the classes, for which scattered points will do.

    Returns
    -------
    NucleusModel
        For `find_nuclei` as its `model`. Its table comes from cross-validation.

    Examples
    --------
    Here the nuclei that were found, labelled by their size, stand in for a pathologist's points.

    >>> field = [[(0, 0), (0, 400), (400, 400), (400, 0)]]
    >>> found = iso.find_nuclei("Ki67/case-02_a.ome.tif", field).table
    >>> points = found[["x", "y"]].assign(label=np.where(found.area > found.area.median(), "large", "small"))
    >>> model = iso.train_nuclei([("Ki67/case-02_a.ome.tif", points, field)])
    >>> nuclei = iso.find_nuclei("Ki67/case-02_b.ome.tif", model=model)
    """
    settings = as_detection(settings)
    if detection:
        settings = settings.replace(method="network")
    detector = NetworkDetector(settings)
    slides, vectors = marked_slides(examples, mpp, profile, detector, detection)
    classes = _classes(slides, detection)
    marks, peaks = samples_of_marks(slides, detector)
    plain = peaks.features[:, HEIGHT] > detector.threshold
    if detection:
        _check_fully_marked(marks, peaks, int(plain.sum()))
    codes = pd.Index(classes).get_indexer(marks.labels) if any(marks.labels) else np.zeros(len(marks.labels), int)

    # Each fold is a vertical strip with a third of the marks, so that its neighbours do not give it away.
    cuts = np.quantile(_across(marks)[marks.in_field] if detection else _across(marks), np.arange(1, FOLDS) / FOLDS)
    fit = partial(_fit, marks, codes, len(classes), peaks, cuts)
    *held_out, taught = run_tiles(fit, range(FOLDS + 1), FOLDS + 1, "Learning from the marks")
    check = _MarkComparison(
        slides, marks, codes, classes, peaks, NEAR * settings.diameter / TYPICAL_DIAMETER, detection
    )

    least = 0.0
    finders: list[tuple[Trees | None, np.ndarray]] = [(None, plain)]
    if detection:
        heat = _held_out([each.finder for each in held_out], peaks, cuts, 1)[:, 0]
        least = check.best_heat(heat)
        finders.insert(0, (taught.finder, heat > least))
    namers = []
    for index, namer in enumerate(taught.namers):
        votes = partial(_held_out, [each.namers[index] for each in held_out], cuts=cuts, outputs=len(classes))
        namers.append((namer, _ClassCalls(votes(marks).argmax(axis=1), votes(peaks).argmax(axis=1))))
    if untaught := _untaught_namer(classes, marks.features.shape[1]):
        namers.append(
            (untaught, _ClassCalls(*(untaught.predict(each.features).argmax(axis=1) for each in (marks, peaks))))
        )
    options = [
        _FinderCandidate(finder, namer, calls, check.table(kept, calls))
        for (finder, kept), (namer, calls) in product(finders, namers)
    ]
    chosen = _best_of(options)
    table = chosen.table.assign(untaught_f1=options[-1].table.f1)
    if not untaught:
        table.loc[table.index != DETECTION, "untaught_f1"] = np.nan
    return NucleusModel(
        classes=classes,
        mpp=detector.mpp,
        stains=slides[0].cutter.profile.stains,
        settings=settings,
        vectors=vectors,
        network=detector.network.array,
        finder=chosen.finder,
        least_heat=least,
        namer=chosen.namer,
        accuracy=np.mean(chosen.calls.marks[codes >= 0] == codes[codes >= 0]),
        validation=table.astype(object).where(table.notna(), None).to_dict("records"),
        sources=[slide.name for slide in slides],
        examples=np.column_stack([marks.source, marks.points, codes]),
        example_features=marks.features.astype(np.float16),
    )


def _classes(slides: Sequence[MarkedSlide], detection: bool) -> tuple[str, ...]:
    labels = np.concatenate([slide.marks.labels for slide in slides])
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


def _check_fully_marked(marks: MarkSamples, peaks: PeakSamples, nuclei: int) -> None:
    marked = int(marks.in_field.sum())
    if marked < max(FEWEST_MARKS, LEAST_MARKED_SHARE * nuclei):
        raise IsostainError(
            f"The fields hold {marked} points and about {nuclei} nuclei, so the model would learn to miss nuclei. "
            f"Mark every nucleus in the fields, {FEWEST_MARKS} or more, or teach only the classes (detection=False)."
        )
    if peaks.marked.sum() < marked / 4:
        raise IsostainError("Nothing like a nucleus lies under the points. Check that they belong to this image.")


def _across(samples: MarkSamples | PeakSamples) -> np.ndarray:
    return np.asarray(samples.source * STRIDE + samples.points[:, 1])


def _fit(
    marks: MarkSamples, codes: np.ndarray, classes: int, peaks: PeakSamples, cuts: np.ndarray, without: int
) -> _TaughtTrees:
    """The finder and the namer, taught on all but one fold."""
    used = peaks.certain & (np.searchsorted(cuts, _across(peaks)) != without)
    named = (codes >= 0) & (np.searchsorted(cuts, _across(marks)) != without)
    return _TaughtTrees(
        _fit_finder(peaks.features[used], peaks.marked[used]) if used.any() else None,
        [
            _fit_namer(marks.features[named], codes[named], classes, columns) if classes > 1 and named.any() else None
            for columns in (PLAIN_FEATURES, marks.features.shape[1])
        ],
    )


def _fit_finder(features: np.ndarray, marked: np.ndarray) -> Trees:
    from sklearn.ensemble import ExtraTreesRegressor

    some = np.random.default_rng(0).permutation(len(features))[:MOST_PEAKS]
    leaf = int(np.clip(len(some) // 100, 1, 5))
    forest = ExtraTreesRegressor(100, min_samples_leaf=leaf, max_features=0.3, max_depth=20, random_state=0)
    return Trees.of(forest.fit(features[some], marked[some]))


def _fit_namer(features: np.ndarray, codes: np.ndarray, classes: int, columns: int) -> Trees:
    """Trees on the first `columns` features. For classes that the stain decides, the others are only noise."""
    from sklearn.ensemble import ExtraTreesClassifier

    order = np.random.default_rng(0).permutation(len(codes))
    some = np.concatenate([order[codes[order] == code][: MOST_CENTRES // classes] for code in range(classes)])
    # Equal weights would lose a rare class, and balanced ones inflate its count. This is half way.
    weights = np.sqrt(np.bincount(codes)[codes[some]]) / np.bincount(codes[some])[codes[some]]
    leaf = int(np.clip(len(some) // 200, 1, 3))
    forest = ExtraTreesClassifier(
        100, min_samples_leaf=leaf, max_features=min(0.4, 20 / columns), max_depth=20, random_state=0
    )
    namer = Trees.of(forest.fit(features[some, :columns], codes[some], weights))
    widen = np.eye(classes, dtype=np.float32)[forest.classes_]  # a fold may lack a class
    return namer.replace(features=features.shape[1], value=namer.value @ widen, start=np.zeros(classes, np.float32))


def _untaught_namer(classes: Sequence[str], features: int) -> Trees | None:
    """Trees that name nuclei as an untaught run does, by DAB or by the network's class, if that gives these classes."""
    grades = [grade_named(name) for name in classes]
    if 0 in grades and None not in grades and len(classes) > 1:
        thresholds = Grading()
        column = DAB
        cuts = [thresholds.weak, thresholds.moderate, thresholds.strong]
        wanted = [grade if grade in grades else POSITIVE for grade in range(4)]
        calls = [grades.index(grade) if grade in grades else None for grade in wanted]
    else:
        names = [CELL_CLASSES[0] if is_tumour(name) else name.casefold() for name in classes]
        column = CELL_CLASS
        cuts = [0.5, 1.5]
        # Beside tumour, one other class of any name stands for all the rest.
        rest = 1 - names.index(CELL_CLASSES[0]) if len(names) == 2 and CELL_CLASSES[0] in names else None
        calls = [names.index(name) if name in names else rest for name in CELL_CLASSES]
    if None in calls:
        return None
    return Trees.of_cuts(features, column, cuts, np.eye(len(classes))[np.array(calls)])


def _held_out(
    trees: Sequence[Trees | None], samples: MarkSamples | PeakSamples, cuts: np.ndarray, outputs: int
) -> np.ndarray:
    """What each sample gets from the trees that were not taught on its fold."""
    folds = np.searchsorted(cuts, _across(samples))
    values = np.zeros((len(folds), outputs), np.float32)
    for fold, each in enumerate(trees):
        if each:
            values[folds == fold] = each.predict(samples.features[folds == fold])
    return values


class _MarkComparison(NamedTuple):
    """Compares found and named nuclei with the marks. `radius` is in µm."""

    slides: Sequence[MarkedSlide]
    marks: MarkSamples
    codes: np.ndarray
    classes: tuple[str, ...]
    peaks: PeakSamples
    radius: float
    detection: bool

    def placed(self, samples: MarkSamples | PeakSamples) -> np.ndarray:
        """The points of all the slides as µm in one plane."""
        mpp = np.array([slide.cutter.mpp for slide in self.slides])
        return np.asarray(samples.points * mpp[samples.source, None] + np.outer(samples.source, (0, 10 * STRIDE)))

    def best_heat(self, heat: np.ndarray) -> float:
        """Of the heats whose F1 is within noise of the best, the nearest to an even chance."""
        marked = self.placed(self.marks)[self.marks.in_field]
        kept = [self.placed(self.peaks)[heat > least] for least in HEATS]
        f1 = np.array([2 * len(paired(each, marked, self.radius)[0]) / (len(each) + len(marked)) for each in kept])
        good = HEATS[f1 >= f1.max() - F1_NOISE]
        return float(good[np.abs(good - 0.5).argmin()].round(4))

    def table(self, kept: np.ndarray, calls: _ClassCalls) -> pd.DataFrame:
        """The rows of `NucleusModel.table`."""
        agreement = self._agreement(kept, calls)
        table = agreement.by_class.rename(columns={"pathologist": "marked", "isostain": "found"})
        table.index = table.label.to_numpy()
        if self.detection:
            table = pd.concat([agreement.table.assign(label="any")[table.columns].set_axis([DETECTION]), table])
        return table

    def _agreement(self, kept: np.ndarray, calls: _ClassCalls) -> Agreement:
        names = np.array([*self.classes, ""], object)
        if not self.detection:
            return agreement_of(names[calls.marks[self.codes >= 0]], names[self.codes[self.codes >= 0]])
        in_field = self.marks.in_field
        return agreement_of_points(
            self.placed(self.peaks)[kept],
            names[calls.peaks[kept]],
            self.placed(self.marks)[in_field],
            names[self.codes[in_field]],
            self.radius,
        )


class _FinderCandidate(NamedTuple):
    finder: Trees | None
    namer: Trees | None
    calls: _ClassCalls
    table: pd.DataFrame

    @property
    def f1(self) -> np.ndarray:
        """The F1 of detection, if that is taught, and the mean F1 of the classes."""
        f1 = self.table.f1.fillna(0)
        detection = self.table.index == DETECTION
        return np.array([f1[detection].sum(), f1[~detection].sum() / max(1, (~detection).sum())])


def _best_of(options: Sequence[_FinderCandidate]) -> _FinderCandidate:
    """The best of the options that are in no way worse than the last, which is the least taught."""
    return max((each for each in options if (each.f1 >= options[-1].f1).all()), key=lambda each: each.f1.sum())
