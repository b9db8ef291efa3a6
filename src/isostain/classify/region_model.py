"""Teaching the region classifier from a few drawn regions."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Self, TypeAlias, cast

import numpy as np
import pandas as pd
import shapely
from pydantic import Field, model_validator

from ..base.errors import IsostainError
from ..base.progress import report
from ..base.values import Value
from ..learning.cell_network import CellNetwork, shipped_network
from ..learning.cell_types import is_tumour
from ..learning.features import smooth
from ..learning.model_file import Array, Model
from ..learning.network_layout import CELL_CLASSES
from ..learning.trees import Trees
from ..slides.level import HalvedLevel, Level, Window
from ..slides.region_sources import RegionsLike, as_regions
from ..slides.regions import Region, Regions
from ..slides.runner import run_tiles
from ..slides.scaled import at_resolution, known_mpp
from ..slides.slide import Slide
from ..slides.sources import Source, as_slide
from ..stains.dyes import Stains
from ..stains.places import thinned
from ..stains.tissue import TissueTile, UsableTissue
from .region_features import (
    CELL,
    FEATURES,
    TOLERANCE,
    WIDE,
    DetailLevel,
    cell_features,
    cells_reached,
    model_level,
    part_cells,
    shared_stains,
    white_of,
)
from .region_network_features import TUMOUR_EXCESS, network_cell_features, network_feature_count

MPP = 1.0
MOST_CLASSES = 32
FEWEST_CELLS = 10
CELLS = 2500  # of each class
TILE = 64 * CELL
TILES = 24
UNDRAWN_TILES = 6
FOLDS = 3
SURE = 0.8

NamedRegions: TypeAlias = RegionsLike | Mapping[str, RegionsLike]


class RegionSettings(Value):
    self_training: bool = Field(
        False, title="Second round", description="Learn again, adding undrawn tissue that the first round is sure of."
    )


@dataclass(frozen=True)
class _CellReader:
    """Works out the features of the cells of a level that `_level_for` gave."""

    level: Level
    white: np.ndarray
    stains: Stains
    network: CellNetwork | None

    def features(self, cells: Window) -> tuple[np.ndarray, np.ndarray]:
        """The features (y, x, n) of a window of cells, and which of them are tissue."""
        features, tissue = cell_features(DetailLevel(self.level, self.white, self.stains), cells)
        if self.network is None:
            return features, tissue
        fine = cast(HalvedLevel, self.level).source
        return np.dstack([features, network_cell_features(self.network, fine, self.white, cells)]), tissue


def _level_for(slide: Slide, mpp: float, network: CellNetwork | None, job: str) -> Level:
    """The slide at a model's pixel size. With a network it is halved from the network's, so that their cells agree."""
    level = model_level(slide, mpp, job, TOLERANCE)
    return HalvedLevel(at_resolution(slide, network.mpp, TOLERANCE)) if network else level


class RegionModel(Model):
    """A classifier of tissue regions.

    Attributes
    ----------
    table : DataFrame
        class, the regions and 8 µm squares that it was taught on, and iou on regions left out of training
        (NaN for a class with one region).
    network : uint8 array or None
        The ONNX file whose maps the trees read. None for a model of 0.2.0, or one taught on scans too coarse for it.
    notes : tuple of str
        What a user of the model should know.
    classes : tuple of str
        The kinds of tissue that it tells apart.
    mpp : float
        µm per pixel at which it looks at the tissue.

    Examples
    --------
    >>> path = iso.tumour_model().save("tumour.model")
    >>> found = iso.find_regions("Ki67/case-02_a.ome.tif", iso.RegionModel.load(path))
    """

    kind = "region-model"
    version = 2
    migrations = {1: dict}  # noqa: RUF012 - version 1 has no network, which is the default

    mpp: float = Field(gt=0)
    network: Array | None = None
    trees: Trees
    settings: RegionSettings
    examples: Array
    labels: Array
    drawn: tuple[int, ...]
    iou: tuple[float | None, ...]
    notes: tuple[str, ...] = ()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not len(self.classes) == len(self.drawn) == len(self.iou) == self.trees.start.size <= MOST_CLASSES:
            raise ValueError("the classes and the trees do not fit together")
        return self

    @property
    def table(self) -> pd.DataFrame:
        cells = np.bincount(self.labels, minlength=len(self.classes))
        iou = np.array(self.iou, float)
        return pd.DataFrame({"class": self.classes, "regions": self.drawn, "squares": cells, "iou": iou})

    @property
    def is_taught(self) -> bool:
        """False for `tumour_model`."""
        return any(self.drawn)

    @property
    def side(self) -> int:
        """The pixels that are classified in one go."""
        return 256 * CELL if self.network is None else 160 * CELL

    @cached_property
    def _network(self) -> CellNetwork | None:
        return None if self.network is None else CellNetwork.stored(self.network)

    def level_of(self, slide: Slide) -> Level:
        """The slide as `classify` takes it."""
        return _level_for(slide, self.mpp, self._network, "Finding regions")

    def classify(self, level: Level, white: np.ndarray, cells: Window) -> np.ndarray:
        """The class of each of a window's cells, from 1; 0 is glass."""
        outer = cells.grown(3)
        features, tissue = _CellReader(level, white, self.stains or "H-DAB", self._network).features(outer)
        votes = np.zeros((*tissue.shape, len(self.classes)), np.float32)
        votes[tissue] = self.trees.predict(features[tissue])
        return np.asarray((smooth(votes, 1).argmax(axis=2) + 1) * tissue, np.uint8)[cells.within(outer)]

    def __repr__(self) -> str:
        return f"<RegionModel for {self.stains or 'any stain'} at {self.mpp:.3g} µm/px: {', '.join(self.classes)}>"

    __str__ = __repr__


def tumour_model(network: CellNetwork | None = None) -> RegionModel:
    """The region model that needs no teaching: tumour is where the cells that the network calls tumour lie close.

    All other tissue is stroma. The network takes normal epithelium for tumour too, so check the regions by eye.

    Parameters
    ----------
    network : CellNetwork, optional
        By default the one in the package.

    Returns
    -------
    RegionModel
        For `find_regions`, or to save for a marker of a study.

    Examples
    --------
    >>> sorted(iso.tumour_model().classes)
    ['stroma', 'tumour']
    """
    network = network or shipped_network()
    if network.classes != CELL_CLASSES:
        raise IsostainError(
            f"{network.name} cannot give tumour regions. It needs the classes {', '.join(CELL_CLASSES)}."
        )
    features = FEATURES + network_feature_count(network)
    return RegionModel(
        classes=("tumour", "stroma"),
        mpp=MPP,
        network=network.array,
        trees=_untaught_trees(features, tumour=0),
        settings=RegionSettings(),
        examples=np.zeros((0, features), np.float32),
        labels=np.zeros(0, np.uint8),
        drawn=(0, 0),
        iou=(None, None),
    )


def _untaught_trees(features: int, tumour: int) -> Trees:
    """The rule of `tumour_model`, for two classes of which the one at `tumour` is tumour."""
    return Trees.of_cuts(features, FEATURES + TUMOUR_EXCESS, [0], np.eye(2)[[1 - tumour, tumour]])


@dataclass(frozen=True)
class _Drawn:
    """The tissue cells of one outline."""

    name: str
    features: np.ndarray


def train_regions(
    examples: Sequence[tuple[Source, NamedRegions]],
    mpp: float | None = None,
    *,
    self_training: bool = RegionSettings().self_training,
) -> RegionModel:
    """Learn to tell kinds of tissue apart from regions that are named after them.

    Trees are fitted to the stains' texture and to what the cell network sees. With two classes of which one is tumour,
    the rule of `tumour_model` is kept if it does better on the regions left out.

    Parameters
    ----------
    examples : list of (source, regions)
        A region's name is its class. `regions` may also be a dict of each class to its regions.
    mpp : float, optional
        µm per pixel of the sources.
    self_training : bool
        Add a second round on the tissue that the first is sure of.

    Returns
    -------
    RegionModel
        For `find_regions`. Its table says how well it does on regions that were left out of training.

    Examples
    --------
    >>> left = [(50, 50), (50, 350), (350, 350), (350, 50)]
    >>> right = [(50, 450), (50, 750), (350, 750), (350, 450)]
    >>> model = iso.train_regions([("Ki67/case-02_a.ome.tif", {"tumour": [left], "stroma": [right]})])
    >>> sorted(model.classes)
    ['stroma', 'tumour']
    """
    settings = RegionSettings(self_training=self_training)
    if not isinstance(examples, list | tuple) or not examples or any(not _is_pair(each) for each in examples):
        raise IsostainError("Give the examples as a list of (slide, regions) pairs, at least one.")
    slides = [as_slide(source, mpp) for source, _ in examples]
    working = max(MPP, *(known_mpp(slide, "Teaching regions") for slide in slides))
    tissues = [UsableTissue(slide, _outlines(slide, each[1])) for slide, each in zip(slides, examples, strict=True)]
    stains = shared_stains(tissues) or "H-DAB"
    network = shipped_network() if working <= MPP * (1 + TOLERANCE) else None
    drawn = []
    undrawn = []
    for tissue in tissues:
        reader = _CellReader(
            _level_for(tissue.slide, working, network, "Teaching regions"), white_of(tissue), stains, network
        )
        drawn += _cells_by_row(tissue, reader, max(1, TILES // sum(len(each.rows) for each in tissues)))
        if settings.self_training:
            rest = Regions(items=tuple(each.replace(excluded=True) for each in tissue.regions.items))
            undrawn += _cells_by_row(UsableTissue(tissue.slide, rest), reader, max(1, UNDRAWN_TILES // len(tissues)))
    classes, by_class, notes = _classes(drawn)
    features = np.concatenate([part for parts in by_class for part in parts])
    labels = np.concatenate([np.full(sum(map(len, parts)), label) for label, parts in enumerate(by_class)])
    # A class with a single region is never left out, for nothing would remain to learn it from.
    folds = np.concatenate(
        [np.full(len(part), at % FOLDS if parts[1:] else -1) for parts in by_class for at, part in enumerate(parts)]
    )
    pool = thinned(
        np.concatenate([features[:0], *(each.features for each in undrawn if each.features.size)]), 4 * CELLS
    )
    iou = _iou(labels, _left_out(features, labels, folds, pool), folds >= 0)
    trees = _fit(features, labels, pool)
    if network and len(classes) == 2 and is_tumour(classes[0]) != is_tumour(classes[1]):
        untaught = _untaught_trees(features.shape[1], tumour=int(is_tumour(classes[1])))
        untaught_iou = _iou(labels, untaught.predict(features).argmax(axis=1), folds >= 0)
        if sum(filter(None, untaught_iou)) > sum(filter(None, iou)):
            trees = untaught
            iou = untaught_iou
            notes += ("The untaught tumour regions fit the regions left out better, so the model gives those.",)
    return RegionModel(
        classes=classes,
        mpp=working,
        stains=stains,
        network=network.array if network else None,
        iou=iou,
        trees=trees,
        settings=settings,
        examples=features,
        labels=labels.astype(np.uint8),
        drawn=tuple(map(len, by_class)),
        notes=notes,
    )


def _is_pair(example: object) -> bool:
    return isinstance(example, list | tuple) and len(example) == 2


def _outlines(slide: Slide, given: NamedRegions) -> Regions:
    """One named region for each separate outline."""
    if isinstance(given, Mapping):
        regions = Regions(
            items=tuple(
                each.replace(name=str(name), excluded=each.excluded or str(name).lower() == "exclude")
                for name, value in given.items()
                for each in as_regions(value, slide).items
            )
        )
    else:
        regions = as_regions(given, slide)
    named = [each for each in regions.items if not each.excluded]
    if not named or any(re.fullmatch(r"region \d+", each.name) for each in named):
        raise IsostainError(f"Some regions of {slide.name} have no class. Draw regions and name each, such as tumour.")
    parts = [Region(name=each.name, geometry=part) for each in named for part in shapely.get_parts(each.geometry)]
    return regions.replace(items=(*parts, *(each for each in regions.items if each.excluded)))


def _cells_by_row(tissue: UsableTissue, reader: _CellReader, most: int) -> list[_Drawn]:
    """The features of each region's tissue, from the tiles that up to `most` picks for each region come to."""
    tiles = tissue.tiles(reader.level, TILE)
    having: dict[int, list[int]] = {}
    for index, tile in enumerate(tiles):
        for part in tile.parts:
            having.setdefault(part.row, []).append(index)
    picks = {index for each in having.values() for index in thinned(np.array(each), max(most, 3)).tolist()}
    chosen = [tiles[index] for index in sorted(picks)]
    found: list[list[np.ndarray]] = [[] for _ in tissue.rows]
    for parts in run_tiles(partial(_tile_cells, reader), chosen, len(chosen), f"Reading {tissue.slide.name}"):
        for row, features in parts:
            found[row].append(features)
    return [
        _Drawn(row.name, np.concatenate(each) if each else np.empty((0, 0), np.float32))
        for row, each in zip(tissue.rows, found, strict=True)
    ]


def _tile_cells(reader: _CellReader, tile: TissueTile) -> list[tuple[int, np.ndarray]]:
    cells = cells_reached(tile)
    if 0 in cells.shape:
        return []
    features, tissue = reader.features(cells)
    return [(part.row, thinned(features[tissue & part_cells(tile, part, cells)], CELLS)) for part in tile.parts]


def _classes(drawn: list[_Drawn]) -> tuple[tuple[str, ...], list[list[np.ndarray]], tuple[str, ...]]:
    """The classes, the examples from each one's regions, and what was left out."""
    spellings: dict[str, str] = {}
    found: dict[str, list[np.ndarray]] = {}
    for each in drawn:
        parts = found.setdefault(spellings.setdefault(each.name.casefold(), each.name), [])
        if len(each.features):
            parts.append(each.features)
    kept = {name: parts for name, parts in found.items() if sum(map(len, parts)) >= FEWEST_CELLS}
    notes = tuple(f"The class {name} was left out: its regions hold too little tissue." for name in found - kept.keys())
    if empty := sum(not len(each.features) for each in drawn if spellings[each.name.casefold()] in kept):
        notes += (f"Regions that hold no tissue were left out: {empty}.",)
    if len(kept) < 2:
        raise IsostainError(
            " ".join(("Teaching needs tissue of two classes or more.", *sorted(notes)))
            + " Draw and name regions of each kind, such as tumour and stroma."
        )
    if len(kept) > MOST_CLASSES:
        raise IsostainError(
            f"There are {len(kept)} classes, over the limit of {MOST_CLASSES}. Name like regions alike."
        )
    examples = [[thinned(part, max(20, CELLS // len(parts))) for part in parts] for parts in kept.values()]
    return tuple(kept), examples, tuple(sorted(notes))


def _fit(features: np.ndarray, labels: np.ndarray, pool: np.ndarray) -> Trees:
    from sklearn.ensemble import ExtraTreesClassifier

    forest = ExtraTreesClassifier(40, max_depth=12, min_samples_leaf=5, class_weight="balanced", random_state=0)
    # A few drawn regions are easily told apart by their surroundings alone. So every other example is given the
    # surroundings of another, and the trees use context only where the detail leaves a doubt.
    mixed = features.copy()
    mixed[::2, WIDE] = np.random.default_rng(0).permutation(features[::2, WIDE])
    trees = Trees.of(forest.fit(mixed, labels))
    if not len(pool):
        return trees
    votes = trees.predict(pool)
    sure = [thinned(np.flatnonzero(each >= SURE), int(np.sum(labels == label))) for label, each in enumerate(votes.T)]
    added = np.concatenate(sure)
    return _fit(np.vstack([features, pool[added]]), np.append(labels, votes[added].argmax(axis=1)), pool[:0])


def _left_out(features: np.ndarray, labels: np.ndarray, folds: np.ndarray, pool: np.ndarray) -> np.ndarray:
    """The class that each example gets from trees that were not taught on its fold."""
    called = labels.copy()
    for fold in range(folds.max() + 1):
        report("Checking on regions left out", fold, FOLDS)
        out = folds == fold
        called[out] = _fit(features[~out], labels[~out], pool).predict(features[out]).argmax(axis=1)
    report("Checking on regions left out", FOLDS, FOLDS)
    return called


def _iou(labels: np.ndarray, called: np.ndarray, judged: np.ndarray) -> tuple[float | None, ...]:
    """Each class's intersection over union among the judged examples; None for a class that has none."""
    truth = labels[judged]
    called = called[judged]
    return tuple(
        float(np.sum((truth == each) & (called == each)) / np.sum((truth == each) | (called == each)))
        if each in truth
        else None
        for each in range(labels.max() + 1)
    )
