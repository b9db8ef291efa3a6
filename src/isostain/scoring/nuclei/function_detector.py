"""A Python function that segments an image, such as StarDist's or Cellpose's, as a detector."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ...base.errors import IsostainError
from .detectors import PatchNuclei
from .label_images import DIRECTIONS, WIDEST, outline_labels
from .patches import WORKING_MPP, Patch

Segmenter: TypeAlias = Callable[[np.ndarray], np.ndarray]


@dataclass(frozen=True)
class FunctionDetector:
    """A detector made of a function that gives each nucleus a label.

    Parameters
    ----------
    function : callable
        It takes an RGB image (y, x, 3) of uint8, and returns whole numbers (y, x): 0 outside the nuclei, and another
        number for each nucleus. It is called from several threads at once.
    mpp : float
        The µm per pixel that the function wants. It gets that within a tenth.
    halo : int
        The pixels added around each tile. They must hold a nucleus and all that the function looks at around it.

    Examples
    --------
    >>> from skimage.measure import label
    >>> def segment(image):
    ...     return label(image[..., 2] < 100)
    >>> nuclei = iso.find_nuclei("Ki67/case-02_a.ome.tif", model=iso.FunctionDetector(segment, mpp=0.5))
    """

    function: Segmenter
    mpp: float = WORKING_MPP
    halo: int = 96
    classes = ()

    def __post_init__(self) -> None:
        if not (0.05 <= self.mpp <= 4 and 0 <= self.halo <= 1024):
            raise IsostainError("A detector needs an mpp from 0.05 to 4 and a halo from 0 to 1024. Correct them.")

    @property
    def title(self) -> str:
        return f"the function {getattr(self.function, '__name__', type(self.function).__name__)}"

    def detect(self, patch: Patch) -> PatchNuclei:
        shown = patch.outer.overlap(patch.level.whole)
        labels = self.function(patch.pixels[shown.within(patch.outer)].copy())
        if not isinstance(labels, np.ndarray) or labels.shape != shown.shape or labels.dtype.kind not in "iu":
            raise IsostainError(
                f"Nuclei cannot be read from {self.title}. Make it return one array of whole numbers, "
                "of the image's height and width."
            )
        centres, radii, _ = outline_labels(labels, WIDEST / self.mpp, DIRECTIONS, self.title)
        centres = np.rint(centres * 256) / 256  # so that rounding is the same wherever the patch starts
        return PatchNuclei(centres + np.subtract(shown[:2], patch.outer[:2]), radii)
