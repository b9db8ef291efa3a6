"""A taught detector and classifier of nuclei."""

from functools import cached_property
from typing import Self

import numpy as np
import pandas as pd
from pydantic import Field, model_validator

from ...base.values import Floats
from ...learning.cell_network import CellNetwork
from ...learning.cell_types import tumour_of
from ...learning.model_file import Array, Model
from ...learning.trees import Trees
from ...stains.dyes import degrees
from ...stains.profile import Profile
from ..nuclei.built_in import built_in_detector
from ..nuclei.detectors import Detection, PatchNuclei
from ..nuclei.network import NetworkDetector
from ..nuclei.patches import Patch
from ..nuclei.rings import RingMaps
from .network_features import CELL_CLASS, nucleus_features
from .ring_features import RING_HALO, RingFeatures

SAME_STAIN = 15.0  # degrees
FAINTEST_PEAK = 0.2  # of the network's own threshold: lower peaks are never nuclei


class NucleusModel(Model):
    """A taught detector and classifier of nuclei.

    Attributes
    ----------
    table : DataFrame
        Cross-validated accuracy. The row "any" is detection. Each class has its precision, sensitivity and F1, which
        count missed and extra nuclei as errors. untaught_f1 is what the same marks give with no teaching.
    accuracy : float
        The cross-validated share of marked nuclei that get their own class.
    network : uint8 array or None
        The ONNX file whose maps the trees read, so that a model outlives a change of the package's network. None for
        a model of 0.2.0, whose trees read the maps of the ring detector.
    finder : Trees or None
        Rates each possible nucleus; those above `least_heat` are kept. None leaves finding to the untaught detector.
    namer : Trees or None
        Predicts the class. None for a single class.
    examples : (n, 4) array
        Each mark's position in `sources`, y, x and position in `classes` (-1 for none). `example_features` are theirs.
    classes : tuple of str
        The kinds of cell that it tells apart.

    Examples
    --------
    With a model that `train_nuclei` made, saved as ``nuclei.model``:

    >>> model = iso.NucleusModel.load("nuclei.model")
    >>> iso.find_nuclei("Ki67/case-02_a.ome.tif", model=model).classes == model.classes
    True
    """

    kind = "nucleus-model"
    version = 2
    migrations = {1: dict}  # noqa: RUF012 - version 1 has no network, which is the default

    mpp: float = Field(gt=0)
    settings: Detection
    vectors: Floats
    network: Array | None = None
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
        table = pd.DataFrame(self.validation)
        return table.astype({name: float for name in table if name.endswith(("precision", "sensitivity", "f1"))})

    def __repr__(self) -> str:
        return f"<NucleusModel of {len(self.examples):,} marks: {', '.join(self.classes)}>"

    __str__ = __repr__

    @property
    def title(self) -> str:
        return "a taught model"

    @property
    def halo(self) -> int:
        return self._detector.halo if self._detector and self.settings.method == "network" else RING_HALO

    @cached_property
    def _detector(self) -> NetworkDetector | None:
        if self.network is None:
            return None
        return NetworkDetector(self.settings, CellNetwork.stored(self.network))

    def detect(self, patch: Patch) -> PatchNuclei:
        """The nuclei in a patch's window, with their classes."""
        patch = self._seen(patch)
        if self._detector is None or self.settings.method != "network":
            return self._classified(patch, *self._found_by_rings(patch)[:2])
        if self.finder is None:
            return self._classified(patch, *self._detector.peaks(patch, self._detector.threshold))
        centres, radii, heights = self._detector.peaks(patch, FAINTEST_PEAK * self._detector.threshold)
        features = nucleus_features(self._detector, patch, centres, heights)
        kept = self.finder.predict(features)[:, 0] > self.least_heat
        return self._named(centres[kept], radii[kept], features[kept])

    def classify(self, patch: Patch, centres: np.ndarray, radii: np.ndarray) -> PatchNuclei:
        """Nuclei of a patch with their classes."""
        return self._classified(self._seen(patch), centres, radii)

    def _seen(self, patch: Patch) -> Patch:
        self.check_stains(patch.profile)
        return patch.seen_with(with_taught_colours(patch.profile, self.vectors))

    def _found_by_rings(self, patch: Patch) -> PatchNuclei:
        if self.finder is None:
            return built_in_detector(self.settings).detect(patch)
        return RingFeatures(RingMaps(patch, self.settings)).nuclei(self.finder, self.least_heat)

    def _classified(
        self, patch: Patch, centres: np.ndarray, radii: np.ndarray, heights: np.ndarray | None = None
    ) -> PatchNuclei:
        if self._detector:
            return self._named(centres, radii, nucleus_features(self._detector, patch, centres, heights))
        if self.namer is None or not len(centres):
            return PatchNuclei(centres, radii, np.zeros(len(centres), np.uint8))
        features = RingFeatures(RingMaps(patch, self.settings)).of_centres(centres)
        return PatchNuclei(centres, radii, self.namer.predict(features).argmax(axis=1))

    def _named(self, centres: np.ndarray, radii: np.ndarray, features: np.ndarray) -> PatchNuclei:
        """Where no taught class stands for tumour, the network still tells which cells are."""
        label = self.namer.predict(features).argmax(axis=1) if self.namer else np.zeros(len(centres), np.uint8)
        tumour = tumour_of(label, self.classes)
        if tumour is None and self._detector:
            tumour = tumour_of(features[:, CELL_CLASS].astype(int), self._detector.classes)
        return PatchNuclei(centres, radii, label, tumour)


def with_taught_colours(profile: Profile, vectors: np.ndarray) -> Profile:
    """A slide's glass with a model's stain colours, unless the slide's own are clearly others.

    Colours fitted to one field wander by several degrees, and a model would take that for a change in the nuclei.
    """
    alike = degrees(vectors[:2], profile.vectors[:2]).max() <= SAME_STAIN
    return profile.replace(vectors=vectors) if alike else profile
