"""What the readers share: levels that live in a file, pixel sizes and limits."""

from abc import abstractmethod
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from ...base.errors import IsostainError
from ...base.values import digest
from ..level import TiledLevel

NOTES_KEY = "isostain"  # where an export keeps its notes
MOST_UNTILED_PIXELS = 500_000_000
MICROMETRES = {
    "nm": 1e-3, "nanometer": 1e-3, "µm": 1, "μm": 1, "um": 1, "micrometer": 1, "micron": 1,
    "mm": 1e3, "millimeter": 1e3, "cm": 1e4, "centimeter": 1e4, "m": 1e6, "meter": 1e6,
}  # fmt: skip


class FileLevel(TiledLevel):
    """A level of a file. Another process gets its address and opens the file itself."""

    def __init__(self, path: Path, index: int, open_levels: Callable[[Path], Any]) -> None:
        self.path, self.index, self.open_levels = path, index, open_levels
        status = path.stat()
        self.token = digest(str(path.resolve()), status.st_size, status.st_mtime_ns, status.st_ino, index)

    @abstractmethod
    def decode(self, row: int, column: int) -> np.ndarray: ...

    def read_tile(self, row: int, column: int) -> np.ndarray:
        try:
            return self.decode(row, column)
        except (IsostainError, MemoryError):
            raise
        except Exception as error:  # each codec has errors of its own
            top, left, *_ = self.tile_window(row, column)
            raise IsostainError(
                f"{self.path.name} is damaged at y={top}, x={left} of level {self.index} ({error}). "
                "Copy or scan it again."
            ) from error

    def __reduce__(self) -> tuple[Any, ...]:
        return _reopen, (self.open_levels, self.path, self.index)


def _reopen(open_levels: Callable[[Path], Any], path: Path, index: int) -> Any:
    if not path.exists():
        raise IsostainError(f"A worker cannot see {path.name}. Put the slides where every machine has the same path.")
    return open_levels(path)[index]


def stated_mpp(size: Any, unit: str | None = "µm") -> float | None:
    """A stated pixel size in µm, or None if it is missing or a screen's or printer's resolution."""
    try:
        mpp = float(size) * MICROMETRES[str(unit)]
    except (KeyError, TypeError, ValueError):
        return None
    dpi = 25400 / mpp if mpp > 0 else 0
    printed = dpi < 2410 and abs(dpi - round(dpi / 50) * 50) < 0.6
    return mpp if 0.01 < mpp < 70 and not printed else None


def check_untiled(height: int, width: int, path: Path) -> None:
    if height * width > MOST_UNTILED_PIXELS:
        raise IsostainError(
            f"{path.name} is {width:,} × {height:,} px and not tiled, so it would have to be held in memory; the limit "
            f"is {MOST_UNTILED_PIXELS // 10**6} megapixels. Convert it to a tiled pyramid."
        )
