"""What the readers share: images and levels that live in a file, pixel sizes and limits.

A reader is a module with a function ``images(path)``, which lists a file's images without decoding any.
"""

from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from ...base.errors import IsostainError
from ...base.values import digest
from ..level import TiledLevel

NOTES_KEY = "isostain"  # where an export keeps its notes
MOST_UNTILED_PIXELS = 500_000_000
MICROMETRES = {
    "nm": 1e-3, "nanometer": 1e-3, "µm": 1, "μm": 1, "um": 1, "micrometer": 1, "micron": 1,
    "mm": 1e3, "millimeter": 1e3, "cm": 1e4, "centimeter": 1e4, "m": 1e6, "meter": 1e6, "inch": 25400,
}  # fmt: skip

PixelSize = tuple[float | None, float | None]  # µm, down and across


class PlaneAddress(NamedTuple):
    """All that another process needs to open one focal plane of one image of a file."""

    list_images: "Callable[[Path], Sequence[StoredImage]]"
    path: Path
    image: int
    plane: int


@dataclass(frozen=True)
class StoredImage:
    """One image of a file, as its header describes it.

    Attributes
    ----------
    shape : (int, int)
        Height and width at level 0.
    open_levels : callable
        Gives the levels of a plane, finest first, with the file's own bands and depth.
    role : str
        "scan", "photo" for a label, macro or thumbnail, or "composite" for several scans on one canvas.
    problem : str
        Why it cannot be used, if the header shows that.
    planes, marked_plane : int
        How many focal planes there are, and the one that the file says to show.
    bands : tuple of int
        Which bands are red, green and blue, if that is declared.
    may_be_fluorescence : bool
        Its channels are stored apart, so only the pixels can tell.
    is_tiled : bool
    orientation : int
        As TIFF and EXIF number it.
    read_icc : callable
        Gives the embedded ICC profile, or None.
    crop_origin : (int, int)
        The y and x at which the image starts among the file's pixels.
    glass_offset : (float, float) or None
        The y and x of the image's centre, in nanometres from the centre of the glass.
    files : tuple of Path
        Other files that hold its pixels.
    home : Path or None
        The one of them that stands for the slide, whichever was opened.
    """

    shape: tuple[int, int]
    open_levels: "Callable[[PlaneAddress], Sequence[FileLevel]]"
    name: str = ""
    role: Literal["scan", "photo", "composite"] = "scan"
    problem: str = ""
    pixel_size: PixelSize = (None, None)
    planes: int = 1
    marked_plane: int | None = None
    bands: tuple[int, ...] = ()
    may_be_fluorescence: bool = False
    is_tiled: bool = True
    orientation: int = 1
    read_icc: Callable[[], bytes | None] = lambda: None
    crop_origin: tuple[int, int] = (0, 0)
    glass_offset: tuple[float, float] | None = None
    files: tuple[Path, ...] = ()
    home: Path | None = None
    notes: Mapping[str, Any] = field(default_factory=dict)


class FileLevel(TiledLevel):
    """A level of a file. Another process gets its address and opens the file itself."""

    def __init__(self, address: PlaneAddress, index: int) -> None:
        self.address = address
        self.index = index
        status = address.path.stat()
        file = str(address.path.resolve()), status.st_size, status.st_mtime_ns, status.st_ino
        self.token = digest(*file, address.image, address.plane, index)

    @abstractmethod
    def decode(self, row: int, column: int) -> np.ndarray: ...

    def read_tile(self, row: int, column: int) -> np.ndarray:
        try:
            return self.decode(row, column)
        except (IsostainError, MemoryError):
            raise
        except Exception as error:  # each codec has errors of its own
            raise self._unreadable(row, column, error) from error

    def _unreadable(self, row: int, column: int, error: Exception) -> IsostainError:
        name = self.address.path.name
        if isinstance(error, OSError) and error.errno:
            return IsostainError(f"{name} cannot be read: {error.strerror}. Check the disk or the network.")
        if isinstance(error, NotImplementedError | ImportError) or "support" in str(error):
            return IsostainError(f"{name} is coded in a way that cannot be read ({error}). Convert it to OME-TIFF.")
        window = self.tile_window(row, column)
        return IsostainError(
            f"{name} is damaged at y={window.top}, x={window.left} of level {self.index} ({error}). "
            "Copy or scan it again."
        )

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen_level, (self.address, self.index)


def _reopen_level(address: PlaneAddress, index: int) -> FileLevel:
    return reopen_image(address).open_levels(address)[index]


def reopen_image(address: PlaneAddress) -> StoredImage:
    if not address.path.exists():
        raise IsostainError(
            f"A worker cannot see {address.path.name}. Put the slides where every machine has the same path."
        )
    return address.list_images(address.path)[address.image]


def stated_mpp(size: Any, unit: str | None = "µm") -> float | None:
    """A stated pixel size in µm, or None if it is missing or a screen's or printer's resolution."""
    unit = str(unit).strip().lower().removesuffix("s").replace("metre", "meter")
    try:
        mpp = float(size) * MICROMETRES[unit]
    except (KeyError, TypeError, ValueError):
        return None
    if not 0.01 < mpp < 70:
        return None
    dpi = MICROMETRES["inch"] / mpp
    is_printed = dpi < 2410 and abs(dpi - round(dpi / 50) * 50) < 0.6
    return None if is_printed else mpp


def size_from_resolution(across: Any, down: Any, unit: str | None) -> PixelSize:
    """The pixel size for resolutions in pixels a unit."""
    return (stated_mpp(1 / down, unit) if down else None, stated_mpp(1 / across, unit) if across else None)


def untiled_problem(shape: tuple[int, int], path: Path) -> str:
    """Why an image that must be decoded whole is too large; empty if it is not."""
    height, width = shape
    if height * width <= MOST_UNTILED_PIXELS:
        return ""
    return (
        f"{path.name} is {width:,} × {height:,} px and not tiled, so it would have to be held in memory; the limit "
        f"is {MOST_UNTILED_PIXELS // 10**6} megapixels. Convert it to a tiled pyramid."
    )


def channel_problem(count: int, path: Path) -> str:
    """Why so many channels are not a brightfield image; empty if they may be one."""
    if count in (3, 4):
        return ""
    if count == 1:
        return f"{path.name} is a greyscale image. Stains can only be told apart in a brightfield RGB image."
    return f"{path.name} has {count} channels, as a fluorescence image does. Give a brightfield RGB slide."


def truncated_error(path: Path) -> IsostainError:
    return IsostainError(f"{path.name} is truncated: it ends before its pixels do. Copy or scan it again.")
