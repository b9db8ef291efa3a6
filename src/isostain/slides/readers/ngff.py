"""OME-Zarr, versions 0.4 and 0.5."""

from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ...base.errors import IsostainError
from ...base.values import digest
from ..arrays import as_rgb8, check_brightfield
from ..slide import Slide
from .stored import NOTES_KEY, FileLevel, stated_mpp


class ZarrLevel(FileLevel):
    def __init__(self, path: Path, index: int, array: Any, axes: list[str]) -> None:
        super().__init__(path, index, _levels)
        sizes, chunks = dict(zip(axes, array.shape, strict=True)), dict(zip(axes, array.chunks, strict=True))
        if any(size > 1 for axis, size in sizes.items() if axis not in "cyx") or sizes.get("c", 1) not in (1, 3):
            raise IsostainError(
                f"{path.name} has the axes {sizes}, as a fluorescence image or a stack does. "
                "Give one brightfield RGB plane."
            )
        self.array, self.axes, self.dtype = array, axes, np.dtype(array.dtype)
        self.shape, self.tile, self.bands = (sizes["y"], sizes["x"]), (chunks["y"], chunks["x"]), (sizes.get("c", 1),)
        self.token = digest(self.token, (path / array.path).stat().st_mtime_ns)

    def decode(self, row: int, column: int) -> np.ndarray:
        rows, columns = self.tile_window(row, column).slices
        wanted = {"y": rows, "x": columns, "c": slice(None)}
        kept = [axis for axis in self.axes if axis in wanted]
        pixels = self.array[tuple(wanted.get(axis, 0) for axis in self.axes)]
        return np.dstack(list(pixels.transpose([kept.index(axis) for axis in "cyx"])))


def _image(path: Path) -> tuple[Any, dict[str, Any]]:
    """The group that holds the image, and its multiscales entry."""
    group = zarr.open_group(path, mode="r")
    if "bioformats2raw.layout" in group.attrs.get("ome", group.attrs):
        group = group["0"]
    multiscales = group.attrs.get("ome", group.attrs).get("multiscales")
    if not multiscales or "axes" not in multiscales[0]:
        raise IsostainError(f"{path.name} is not an OME-Zarr 0.4 or 0.5 image. Convert it, or open an image inside it.")
    return group, multiscales[0]


def _axes(image: dict[str, Any]) -> list[str]:
    return ["c" if axis.get("type") == "channel" else axis["name"].lower() for axis in image["axes"]]


def _levels(path: Path) -> list[ZarrLevel]:
    group, image = _image(path)
    return [ZarrLevel(path, index, group[each["path"]], _axes(image)) for index, each in enumerate(image["datasets"])]


def read(path: Path) -> Slide:
    group, image = _image(path)
    levels, notes = as_rgb8(_levels(path), path.name), group.attrs.get(NOTES_KEY)
    if notes is None:
        check_brightfield(levels[-1], path.name)
    x = _axes(image).index("x")
    steps = image["datasets"][0].get("coordinateTransformations", []) + image.get("coordinateTransformations", [])
    size = np.prod([step["scale"][x] for step in steps if step["type"] == "scale"])
    return Slide.of(levels, mpp=stated_mpp(size, image["axes"][x].get("unit")), notes=notes or {})
