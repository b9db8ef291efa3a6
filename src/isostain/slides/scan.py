"""Which part of a file a slide shows, and how its pixels relate to those that the file stores."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, TypeAlias, TypedDict

import numpy as np

SceneChoice: TypeAlias = int | Literal["all"]
"""A scan of a file, from 0. "all" is the regions of a Leica SCN together, each at its place on the glass."""

SCAN_NOTE = "scan"  # where an export's notes say what it was made from


class ReadingChoices(TypedDict):
    """The arguments of `open_slide` that decide which pixels are read."""

    scene: SceneChoice | None
    plane: int | None
    icc: bool


@dataclass(frozen=True, eq=False)
class ScanDetails:
    """How a slide was read from its file. Each matrix is 3 × 3 and acts on columns of x, y and 1.

    Attributes
    ----------
    scene : int, "all" or None
        Which scan this is; None if the file holds only one.
    plane, planes : int
        The focal plane that is shown, from 0, and how many there are.
    is_plane_chosen, icc : bool
        Whether that plane was asked for, and whether any ICC profile was to be applied.
    icc_profile : str
        The name and a digest of the embedded ICC profile; empty if there is none.
    crop_origin : (int, int)
        The y and x, in the file's level-0 pixels, at which the crop to the scanned bounds starts.
    from_stored : ndarray
        From the scan's pixels as they are stored to the slide's, which are upright and square.
    from_glass : ndarray or None
        From nanometres off the centre of the glass to the slide's pixels, where the scanner states that.
    files : tuple of Path
        The other files that the pixels are read from, such as those of a DICOM series.
    inherited : mapping
        If the file is an export of ours, what it records of the scan that it was made from.

    Examples
    --------
    >>> scan = iso.open_slide("Ki67/case-02_a.ome.tif").scan
    >>> scan.plane, scan.planes
    (0, 1)
    """

    scene: SceneChoice | None = None
    plane: int = 0
    planes: int = 1
    is_plane_chosen: bool = False
    icc: bool = False
    icc_profile: str = ""
    crop_origin: tuple[int, int] = (0, 0)
    from_stored: np.ndarray = field(default_factory=lambda: np.eye(3))
    from_glass: np.ndarray | None = None
    files: tuple[Path, ...] = ()
    inherited: Mapping[str, Any] = field(default_factory=dict)

    @property
    def choices(self) -> ReadingChoices:
        """The arguments of `open_slide` that give these pixels again."""
        return {"scene": self.scene, "plane": self.plane if self.is_plane_chosen else None, "icc": self.icc}

    @property
    def icc_applied(self) -> bool:
        """Whether the pixels were converted from the embedded profile to sRGB."""
        return self.icc and bool(self.icc_profile)

    @property
    def is_as_stored(self) -> bool:
        """Whether the slide's pixels are neither turned nor resampled."""
        return bool(np.array_equal(self.from_stored, np.eye(3)))

    @property
    def from_file(self) -> np.ndarray:
        """From the pixels of the whole, uncropped file to the slide's."""
        top, left = self.crop_origin
        return np.asarray(self.from_stored @ translation(-left, -top))

    def as_note(self) -> dict[str, object]:
        """What an export records, so that its outlines map back. It is empty for a plain image."""
        note = dict(self.inherited)
        if self.scene is not None:
            note["scene"] = self.scene
        if self.planes > 1:
            note["plane"] = self.plane
        if self.icc_profile:
            note["icc_profile"] = self.icc_profile
            note["icc_applied"] = self.icc_applied
        if any(self.crop_origin):
            note["crop_origin"] = {"x": self.crop_origin[1], "y": self.crop_origin[0]}
        if any(self.crop_origin) or not self.is_as_stored:
            note["to_source"] = np.linalg.inv(self.from_file)[:2].tolist()
        if self.from_glass is not None:
            note["from_glass"] = self.from_glass[:2].tolist()
        return note


def translation(x: float, y: float) -> np.ndarray:
    return np.array([[1, 0, x], [0, 1, y], [0, 0, 1]], float)


def moved_points(points: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """Rows of x and y after an affine transform."""
    return np.asarray(points @ matrix[:2, :2].T + matrix[:2, 2])
