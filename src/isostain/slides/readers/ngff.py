"""OME-Zarr, versions 0.4 and 0.5, alone or as the set of images that bioformats2raw writes."""

from functools import partial
from itertools import count, takewhile
from pathlib import Path
from typing import Any

import numpy as np
import zarr

from ...base.errors import IsostainError
from ...base.values import digest
from .channels import DeclaredChannel, rgb_bands
from .ome import OmeImage, ome_images
from .stored import NOTES_KEY, FileLevel, PlaneAddress, StoredImage, channel_problem, stated_mpp


class ZarrLevel(FileLevel):
    def __init__(self, address: PlaneAddress, index: int, array: Any, axes: list[str], planes: int) -> None:
        super().__init__(address, index)
        sizes = dict(zip(axes, array.shape, strict=True))
        chunks = dict(zip(axes, array.chunks, strict=True))
        self.array = array
        self.axes = axes
        self.plane = address.plane * sizes.get("z", 1) // planes  # lower levels may have fewer planes
        self.dtype = np.dtype(array.dtype).newbyteorder("=")
        self.shape = (sizes["y"], sizes["x"])
        self.tile = (chunks["y"], chunks["x"])
        self.bands = (sizes["c"],)
        self.token = digest(self.token, (address.path / array.path).stat().st_mtime_ns)

    def decode(self, row: int, column: int) -> np.ndarray:
        rows, columns = self.tile_window(row, column).slices
        wanted = {"y": rows, "x": columns, "c": slice(None), "z": self.plane}
        kept = [axis for axis in self.axes if axis in ("c", "y", "x")]
        pixels = self.array[tuple(wanted.get(axis, 0) for axis in self.axes)]
        return np.dstack(list(pixels.transpose([kept.index(axis) for axis in "cyx"]))).astype(self.dtype, copy=False)


def images(path: Path) -> list[StoredImage]:
    root = zarr.open_group(path, mode="r")
    if "bioformats2raw.layout" not in _ome_attributes(root):
        return [_image(root, path, None)]
    listed = _ome_attributes(root["OME"]).get("series") if "OME" in root else None
    names = listed or list(takewhile(lambda name: name in root, map(str, count())))
    xml = path / "OME" / "METADATA.ome.xml"
    described = ome_images(xml.read_bytes(), path.name) if xml.is_file() else []
    if len(described) != len(names):
        return [_image(root[name], path, None) for name in names]
    return [_image(root[name], path, ome) for name, ome in zip(names, described, strict=True)]


def _ome_attributes(group: Any) -> Any:
    """Version 0.5 keeps them under one key."""
    return group.attrs.get("ome", group.attrs)


def _image(group: Any, path: Path, ome: OmeImage | None) -> StoredImage:
    attributes = _ome_attributes(group)
    multiscales = attributes.get("multiscales")
    if not multiscales or "axes" not in multiscales[0]:
        raise IsostainError(f"{path.name} is not an OME-Zarr 0.4 or 0.5 image. Convert it, or open an image inside it.")
    image = multiscales[0]
    axes = ["c" if axis.get("type") == "channel" else axis["name"].lower() for axis in image["axes"]]
    sizes = dict(zip(axes, group[image["datasets"][0]["path"]].shape, strict=True))
    display = attributes.get("omero", {})
    bands = (ome.bands if ome else ()) or rgb_bands([_channel(each) for each in display.get("channels", ())])
    problem = channel_problem(sizes.get("c", 1), path)
    if any(size > 1 for axis, size in sizes.items() if axis not in ("c", "z", "y", "x")):
        problem = f"{path.name} has the axes {sizes}, as a time series does. Give one brightfield RGB image."
    planes = sizes.get("z", 1)
    notes = group.attrs.get(NOTES_KEY)
    return StoredImage(
        shape=(sizes["y"], sizes["x"]),
        open_levels=partial(_open_levels, group, image, axes, planes),
        name=(ome.name if ome else "") or str(image.get("name") or ""),
        problem=problem,
        pixel_size=(_pixel_size(image, axes.index("y")), _pixel_size(image, axes.index("x"))),
        planes=planes,
        marked_plane=display.get("rdefs", {}).get("defaultZ"),
        bands=bands,
        may_be_fluorescence=notes is None,
        is_tiled=len(image["datasets"]) > 1,
        notes=notes or {},
    )


def _open_levels(group: Any, image: Any, axes: list[str], planes: int, address: PlaneAddress) -> list[ZarrLevel]:
    arrays = [group[dataset["path"]] for dataset in image["datasets"]]
    return [ZarrLevel(address, index, array, axes, planes) for index, array in enumerate(arrays)]


def _channel(channel: dict[str, Any]) -> DeclaredChannel:
    colour = str(channel.get("color") or "").lstrip("#")[:6]
    return DeclaredChannel(str(channel.get("label") or ""), tuple(bytes.fromhex(colour)) if len(colour) == 6 else None)


def _pixel_size(image: dict[str, Any], axis: int) -> float | None:
    steps = image["datasets"][0].get("coordinateTransformations", []) + image.get("coordinateTransformations", [])
    size = np.prod([step["scale"][axis] for step in steps if step["type"] == "scale"])
    return stated_mpp(size, image["axes"][axis].get("unit"))
