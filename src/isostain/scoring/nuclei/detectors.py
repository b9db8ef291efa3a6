"""What a detector of nuclei is, and the settings of the built-in ones."""

from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Protocol, runtime_checkable

import numpy as np
from pydantic import Field

from ...base.errors import IsostainError
from ...base.values import Value
from .kernels import RAYS
from .patches import WORKING_MPP, Patch

TYPICAL_DIAMETER = 8.0  # µm
MOST_CLASSES = 250


class Detection(Value):
    """How nuclei are found when no model is given.

    Examples
    --------
    >>> nuclei = iso.find_nuclei("Ki67/case-02_a.ome.tif", settings=iso.Detection(diameter=10))
    """

    method: Literal["network", "rings", "fauzi"] = Field(
        "network", title="Detector", description="The network suits most slides. Rings and Fauzi's are simple filters."
    )
    diameter: float = Field(
        TYPICAL_DIAMETER,
        ge=3,
        le=30,
        title="Typical diameter (µm)",
        description="Nuclei from half to twice this size are found.",
    )
    sensitivity: float = Field(
        1.0, ge=0.1, le=10, title="Sensitivity", description="Raise it to find paler nuclei; lower it to find fewer."
    )
    nuclear_dab: bool = Field(
        True,
        title="Nuclei may be brown",
        description="Turn this off to look at haematoxylin alone, if brown cytoplasm is taken for nuclei.",
    )

    @property
    def working_mpp(self) -> float:
        """The pixel size, in µm, at which a nucleus of this diameter is 16 pixels across."""
        return WORKING_MPP * self.diameter / TYPICAL_DIAMETER


class PatchNuclei(NamedTuple):
    """The nuclei whose centres lie in a patch's window, in the pixels of `Patch.pixels`.

    Attributes
    ----------
    centres : (n, 2) float array
        y and x. A pixel's centre is at half past its index.
    radii : (n, 24) float array
        The length of each ray from the centre to the outline. The first points along x; the others follow clockwise.
    label : (n,) integer array, optional
        Positions in the detector's `classes`, if it has any.
    tumour : (n,) bool array, optional
        Which are tumour cells. By default those of a class named tumour, if there is one.

    Examples
    --------
    One round nucleus with a radius of 8 pixels:

    >>> found = iso.PatchNuclei(centres=np.array([[40.5, 60.5]]), radii=np.full((1, 24), 8.0))
    """

    centres: np.ndarray
    radii: np.ndarray
    label: np.ndarray | None = None
    tumour: np.ndarray | None = None


@runtime_checkable
class Detector(Protocol):
    """Anything that finds the nuclei of a patch. Give one to `find_nuclei` as its `model`.

    `detect` is called from several threads at once, and on a cluster the detector must pickle. The nuclei do not
    depend on the tiling as long as `detect` looks no further from a nucleus than `halo`.

    Examples
    --------
    >>> class OneInEachPatch:
    ...     title = "a toy detector"
    ...     classes = ()
    ...     mpp = 0.5
    ...     halo = 16
    ...
    ...     def detect(self, patch):
    ...         rows, columns = patch.window.within(patch.outer)
    ...         centre = [(rows.start + rows.stop) / 2, (columns.start + columns.stop) / 2]
    ...         return iso.PatchNuclei(np.array([centre]), np.full((1, 24), 8.0))
    >>> nuclei = iso.find_nuclei("Ki67/case-02_a.ome.tif", model=OneInEachPatch())
    """

    @property
    def title(self) -> str:
        """Its name in a sentence, such as "the ring detector"."""

    @property
    def classes(self) -> tuple[str, ...]:
        """The classes that it gives to nuclei; empty for none."""

    @property
    def mpp(self) -> float:
        """The pixel size, in µm, that it wants. It gets one within a tenth of that."""

    @property
    def halo(self) -> int:
        """How many pixels it needs around a patch's window."""

    def detect(self, patch: Patch) -> PatchNuclei:
        """The nuclei whose centres lie in the patch's window. Any others are dropped."""


@runtime_checkable
class ClassifyingDetector(Detector, Protocol):
    """A detector that can also give its classes to nuclei that another tool found."""

    def classify(self, patch: Patch, centres: np.ndarray, radii: np.ndarray) -> PatchNuclei:
        """The given nuclei with their classes."""


def as_detection(settings: Detection | Mapping[str, Any] | None) -> Detection:
    return settings if isinstance(settings, Detection) else Detection(**settings or {})


def checked_nuclei(found: PatchNuclei, detector: Detector, patch: Patch) -> PatchNuclei:
    """A detector's nuclei in the patch's window. The kernels check no index, so a faulty answer must stop here."""
    if not isinstance(found, PatchNuclei):
        raise IsostainError(f"A {type(found).__name__} came from {detector.title}. Make it return PatchNuclei.")
    centres = np.asarray(found.centres, float)
    radii = np.asarray(found.radii, np.float32)
    count = centres.size // 2
    if not count:
        centres = centres.reshape(0, 2)
        radii = np.zeros((0, RAYS), np.float32)
    if centres.shape != (count, 2) or radii.shape != (count, RAYS) or not ((radii >= 0) & (radii < 1024)).all():
        raise IsostainError(
            f"The nuclei from {detector.title} cannot be used. Give each a centre and {RAYS} rays of 0 to 1024 pixels."
        )
    label = None if found.label is None else np.asarray(found.label)
    known = range(min(len(detector.classes), MOST_CLASSES) or 1)
    if (label is None and detector.classes) or (label is not None and not _all_among(label, count, known)):
        raise IsostainError(f"The nuclei from {detector.title} need labels. Give each a position in its classes.")
    tumour = None if found.tumour is None else np.asarray(found.tumour)
    if tumour is not None and not _all_among(tumour, count, range(2)):
        raise IsostainError(f"The tumour cells from {detector.title} cannot be used. Give True or False for each.")
    own = patch.within(patch.window, centres)
    return PatchNuclei(
        centres[own], radii[own], None if label is None else label[own], None if tumour is None else tumour[own]
    )


def _all_among(values: np.ndarray, count: int, known: range) -> bool:
    return values.shape == (count,) and bool(np.isin(values, known).all())
