"""Classifying whole images or regions by their texture (Fauzi et al., 2015)."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Self, TypeAlias, TypeGuard

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from ..base.errors import IsostainError
from ..base.files import PathLike
from ..base.values import Value
from ..learning.model_file import Array, Model
from ..learning.neighbours import Neighbours
from ..slides.geojson import scored_features
from ..slides.readers import is_slide_folder, list_scans
from ..slides.region_sources import RegionsLike, as_regions
from ..slides.regions import ALL, Region, Regions
from ..slides.slide import Slide
from ..slides.sources import Source, as_slide
from ..stains.tissue import UsableTissue
from .region_features import check_stains, stains_of
from .texture_samples import THUMBNAIL, TextureSample, samples_of

KS = (1, 3, 5, 7)
SHOWN = 3
MOST_EXAMPLES = 5000

Sources: TypeAlias = Source | Sequence[Source]
SourceRegions: TypeAlias = RegionsLike | Sequence[RegionsLike | None] | None


class TextureSettings(Value):
    mask_nuclei: bool = Field(False, title="Mask nuclei", description="Judge only the background between the nuclei.")
    k: int | None = Field(
        None, ge=1, le=99, title="Neighbours", description="By default the k with the best leave-one-out accuracy."
    )


@dataclass(frozen=True, eq=False)
class Textures:
    """The class of each image or region.

    Attributes
    ----------
    table : DataFrame
        image, region and its details, label, agreement (the percent of the k neighbours with that label), the name,
        label and distance of the three nearest examples, and a note.
    nearest : (n, 3) array
        Those examples as indices into the model's `names` and `thumbnails`; -1 for a row with no label.
    thumbnails : (n, 64, 64, 3) array

    Examples
    --------
    >>> images = [scan.path for scan in iso.list_scans("Ki67", "HER2")][2:6]
    >>> model = iso.train_texture(images, ["nuclear", "nuclear", "membranous", "membranous"])
    >>> model.classify("Ki67/case-02_a.ome.tif").nearest.shape
    (1, 3)
    """

    table: pd.DataFrame
    nearest: np.ndarray
    thumbnails: np.ndarray
    rows: list[Region]
    model: "TextureModel"
    slide: Slide | None = None  # where all rows are regions of one

    def features(self) -> Iterable[dict[str, object]]:
        """QuPath annotations, for `write_geojson`."""
        return scored_features(self.rows, self.table)


class TextureModel(Model):
    """Examples of each texture, and the vote among them.

    Attributes
    ----------
    table : DataFrame
        For each k: the leave-one-out accuracy in percent, overall and for each class, and whether it is the one used.
    names : tuple of str
        The name of each example.
    classes : tuple of str
        The textures that it tells apart.
    thumbnails : uint8 array
        A small picture of each example.

    Examples
    --------
    >>> images = [scan.path for scan in iso.list_scans("Ki67", "HER2")][2:6]
    >>> model = iso.train_texture(images, ["nuclear", "nuclear", "membranous", "membranous"])
    >>> path = model.save("pattern.model")
    """

    kind = "texture-model"

    settings: TextureSettings
    neighbours: Neighbours
    names: tuple[str, ...]
    thumbnails: Array
    left_out: dict[int, tuple[str, ...]]

    @model_validator(mode="after")
    def _check(self) -> Self:
        count = len(self.neighbours.labels)
        if {len(self.names), *map(len, self.left_out.values())} != {count} or self.neighbours.examples.shape[1] != 13:
            raise ValueError("the examples do not fit together")
        return self

    @property
    def table(self) -> pd.DataFrame:
        truth = np.array(self.neighbours.labels)
        rows = []
        for k, called in self.left_out.items():
            right = 100 * (np.array(called) == truth)
            each = {f"accuracy {name}": right[truth == name].mean() for name in self.classes}
            rows.append({"k": k, "accuracy": right.mean(), **each, "used": k == self.neighbours.k})
        return pd.DataFrame(rows)

    @cached_property
    def _farthest(self) -> float:
        """The widest gap between an example and its nearest fellow."""
        return float(self.neighbours.nearest(self.neighbours.examples, 2)[1][:, 1].max())

    def predict(self, sources: Sources, regions: SourceRegions = None, mpp: float | None = None) -> list[str]:
        """The label of each image, or of each of its regions. `classify` also says why."""
        table = self.classify(sources, regions, mpp).table
        if len(failed := table[table.label == ""]):
            raise IsostainError(
                f"{failed.image.iloc[0]}, {failed.region.iloc[0]}: {failed.note.iloc[0]}. Leave it out."
            )
        return list(table.label)

    def classify(self, sources: Sources, regions: SourceRegions = None, mpp: float | None = None) -> Textures:
        """Label an image, a list or a folder of them, or their `regions` (a list, for a list of images).

        >>> model.classify(["case-1.tif", "case-2.tif"]).table
        """
        samples: list[TextureSample] = []
        if _is_folder(sources):
            sources = _images(Path(sources).expanduser())
        for each in (inputs := _inputs(sources, regions, mpp)):
            tissue = UsableTissue(*each)
            check_stains(self.stains, tissue)
            samples += samples_of(tissue, self.mpp, self.settings.mask_nuclei)
        rows = []
        nearest = np.full((len(samples), min(SHOWN, len(self.names))), -1)
        for sample, shown in zip(samples, nearest, strict=True):
            row: dict[str, Any] = {"image": sample.image, "region": sample.region.name, **sample.region.details}
            row["label"] = ""
            note = sample.problem
            if not note:
                (order,), (distances,) = self.neighbours.nearest(sample.features, max(SHOWN, self.neighbours.k))
                (label,) = self.neighbours.predict(sample.features)
                labels = np.array(self.neighbours.labels)[order]
                row |= {"label": label, "agreement": 100 * np.mean(labels[: self.neighbours.k] == label)}
                shown[:] = order[:SHOWN]
                for rank, (index, distance) in enumerate(zip(shown, distances, strict=False), 1):
                    row[f"nearest_{rank}"] = self.names[index]
                    row[f"label_{rank}"] = str(labels[rank - 1])
                    row[f"distance_{rank}"] = distance
                note = "unlike every example" if distances[0] > 3 * self._farthest else ""
            rows.append(row | {"note": note})
        pictures = np.array([each.thumbnail for each in samples]).reshape(-1, THUMBNAIL, THUMBNAIL, 3)
        slide = None if inputs[1:] else inputs[0][0]
        return Textures(pd.DataFrame(rows), nearest, pictures, [each.region for each in samples], self, slide)

    def __repr__(self) -> str:
        return f"<TextureModel: {len(self.names)} examples of {', '.join(self.classes)}, k = {self.neighbours.k}>"

    __str__ = __repr__


def train_texture(
    sources: Sources,
    labels: Sequence[object] | None = None,
    mask_nuclei: bool = TextureSettings().mask_nuclei,
    *,
    regions: SourceRegions = None,
    mpp: float | None = None,
    k: int | None = None,
) -> TextureModel:
    """Learn to tell textures apart, by discrete wavelet frames and their nearest neighbours.

    Parameters
    ----------
    sources : source, list of sources, or folder
        A folder holds one folder of images for each class.
    labels : list, optional
        The class of each source. Without it, each region's name is its class.
    mask_nuclei : bool
        Leave the nuclei out, and describe only what lies between them.
    regions : regions, optional
        Each is one example. For a list of sources, a list with the regions of each.
    mpp : float, optional
        µm per pixel. Where no source states it, all are taken to have the same.
    k : int, optional
        How many neighbours vote. By default the number that does best on examples left out.

    Returns
    -------
    TextureModel
        Its `predict` and `classify` label other images.

    References
    ----------
    Fauzi et al., "A multi-resolution textural approach to diagnostic neuropathology reporting", 2015.

    Examples
    --------
    >>> from skimage.data import brick, grass
    >>> halves = [np.dstack([half] * 3) for image in (brick(), grass()) for half in np.split(image, 2)]
    >>> model = iso.train_texture(halves, ["brick", "brick", "grass", "grass"], mask_nuclei=False)
    >>> model.predict(halves[3])
    ['grass']
    """
    settings = TextureSettings(mask_nuclei=mask_nuclei, k=k)
    if _is_folder(sources):
        folders = [each for each in sorted(Path(sources).expanduser().iterdir()) if _is_folder(each) and _shown(each)]
        sources = [path for each in folders for path in _images(each)]
        labels = [path.parent.name for path in sources]
    inputs = _inputs(sources, regions, mpp)
    labelled = labels is not None and not isinstance(labels, str) and len(labels) == len(inputs)
    if not labelled and (labels is not None or regions is None):
        raise IsostainError(f"Give a list with one label for each of the {len(inputs)} images, or named regions.")
    sizes = [slide.mpp for slide, _ in inputs if slide.mpp]
    working = max(sizes) if sizes else None  # a source that states none is then refused
    samples = []
    names = []
    kinds = set()
    for index, each in enumerate(inputs):
        tissue = UsableTissue(*each)
        kinds.add(stains_of(tissue))
        for sample in samples_of(tissue, working, settings.mask_nuclei):
            if sample.problem:
                raise IsostainError(f"{sample.image}, {sample.region.name}: {sample.problem}. Leave it out.")
            samples.append(sample)
            names.append(sample.region.name if labels is None else str(list(labels)[index]))
        if len(samples) > MOST_EXAMPLES:
            raise IsostainError(f"There are over {MOST_EXAMPLES:,} examples, which is the limit. Use fewer.")
    if labels is None and any(re.fullmatch(r"region \d+", name) for name in names):
        raise IsostainError("Some regions have no class. Name each after its texture, or give labels.")
    counts = Counter(names)
    if len(counts) < 2 or len(names) < 3:
        raise IsostainError("Teaching needs two classes or more, and three examples. Add examples of another class.")
    vote = Neighbours(examples=[each.features for each in samples], labels=names)
    called = vote.left_out(sorted({each for each in KS if each < len(names)} | {settings.k or 1}))
    best = settings.k or max(called, key=lambda count: np.sum(called[count] == names))
    return TextureModel(
        classes=tuple(counts),
        mpp=working,
        stains=kinds.pop() if len(kinds) == 1 else None,
        settings=settings,
        neighbours=vote.replace(k=best),
        names=tuple(_name(each, index) for index, each in enumerate(samples, 1)),
        thumbnails=np.array([each.thumbnail for each in samples]),
        left_out={each: tuple(answers.tolist()) for each, answers in called.items()},
    )


def _name(sample: TextureSample, number: int) -> str:
    return f"{number}: {sample.image}" + ("" if sample.region.name == ALL else f", {sample.region.name}")


def _shown(path: Path) -> bool:
    return not path.name.startswith((".", "__"))


def _is_folder(source: object) -> TypeGuard[PathLike]:
    if not isinstance(source, str | os.PathLike):
        return False
    return Path(source).expanduser().is_dir() and not is_slide_folder(Path(source).expanduser())


def _images(folder: Path) -> list[Path]:
    found = list(dict.fromkeys(scan.path for scan in list_scans(folder) if _shown(scan.path)))
    if not found:
        raise IsostainError(f"The folder {folder.name} holds no images. Add some, or remove it.")
    return found


def images_of(path: Path) -> list[Path]:
    """The images in a folder, or else the path itself."""
    return _images(path) if _is_folder(path) else [path]


def _inputs(sources: Any, regions: Any, mpp: float | None) -> list[tuple[Slide, Regions]]:
    if not isinstance(sources, list | tuple):
        stack = isinstance(sources, np.ndarray) and sources.ndim == 4
        sources, regions = (list(sources), regions) if stack else ([sources], [regions])
    regions = [None] * len(sources) if regions is None else regions
    if not sources or not isinstance(regions, list | tuple) or len(regions) != len(sources):
        raise IsostainError(
            "Give one or more images, or a folder with a folder of images a class; and any regions for each."
        )
    slides = [as_slide(each, mpp) for each in sources]
    return [(slide, as_regions(each, slide)) for slide, each in zip(slides, regions, strict=True)]
