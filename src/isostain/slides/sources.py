"""Anything that users call an image, as a Slide."""

import os
from pathlib import Path
from typing import Any, Protocol, TypeAlias, TypeGuard

import numpy as np

from ..base.errors import IsostainError
from ..base.files import PathLike
from .arrays import ArrayLevel, as_rgb8, check_rgb
from .readers import open_slide
from .readers.opening import is_shown_as_stored
from .scan import ScanDetails
from .slide import Slide

SLIDE_KEY = "isostain"  # where a layer's metadata holds its Slide


class PixelArray(Protocol):
    """An array of rows, columns and colours from NumPy, dask, zarr or the like. Any such array serves as a source.

    Examples
    --------
    >>> pixels = iso.open_slide("Ki67/case-02_a.ome.tif").levels[0]
    >>> iso.sda(pixels).shape == pixels.shape
    True
    """

    @property
    def shape(self) -> tuple[int, ...]: ...

    @property
    def dtype(self) -> np.dtype: ...

    def __getitem__(self, index: Any, /) -> Any: ...


class NapariLayer(Protocol):
    """A napari layer, described so that napari need not be imported."""

    name: str
    data: Any

    def data_to_world(self, position: Any, /) -> Any: ...


Source: TypeAlias = PathLike | Slide | NapariLayer | PixelArray
"""What serves as an image: a path, a Slide, a napari Image layer, or an RGB(A) NumPy or dask array."""


def as_slide(source: Source, mpp: float | None = None) -> Slide:
    """An 8-bit RGB slide, with `mpp` µm per pixel if that is given."""
    if isinstance(source, str | os.PathLike):
        return open_slide(source, mpp)
    if isinstance(source, Slide):
        slide = source
    elif is_layer(source):
        slide = _from_layer(source)
    elif is_array(source):
        slide = _from_arrays([source], "the array")
    else:
        raise IsostainError(
            f"A {type(source).__name__} is not an image. Give a path, a Slide, an Image layer or an RGB array."
        )
    if slide.pyramid[0].dtype != np.uint8 or slide.pyramid[0].bands != (3,):
        raise IsostainError(f"{slide.name} holds measurements, not colours. Choose the RGB slide that it came from.")
    return slide if mpp is None else slide.replace(mpp=mpp)


def is_layer(source: object) -> TypeGuard[Any]:
    return hasattr(source, "data_to_world")


def is_array(source: object) -> TypeGuard[PixelArray]:
    return not isinstance(source, Slide) and hasattr(source, "shape") and hasattr(source, "dtype")


def is_lazy(source: object) -> TypeGuard[Any]:
    return hasattr(source, "__dask_graph__")


def _from_arrays(arrays: list[Any], name: str) -> Slide:
    for array in arrays:
        check_rgb(array.shape, np.dtype(array.dtype), name)
    return Slide.of(as_rgb8([ArrayLevel(array) for array in arrays], name), name=name)


def _from_layer(layer: Any) -> Slide:
    if not hasattr(layer, "rgb"):
        raise IsostainError(f"{layer.name} is a {type(layer).__name__} layer. Choose an RGB Image layer.")
    arrays = list(layer.data) if layer.multiscale else [layer.data]
    slide = layer.metadata.get(SLIDE_KEY)
    if not (isinstance(slide, Slide) and getattr(arrays[0], "name", None) == slide.levels[0].name):
        slide = _from_arrays([_as_plane(array, layer.rgb) for array in arrays], layer.name)
        if layer.source.path:
            slide = _of_file(slide, Path(layer.source.path))
    placement = {
        "scale": tuple(layer.scale[-2:].tolist()),
        "units": tuple(str(unit) for unit in layer.units[-2:]),
        "layer": str(layer.unique_id),
        "matrix": world_matrix(layer).tolist(),
    }
    return slide.replace(name=layer.name, mpp=layer_mpp(layer), placement=placement)


def _of_file(slide: Slide, path: Path) -> Slide:
    """Another plugin's layer stands for its file only if we would show that alike. Else drawings would move."""
    if is_shown_as_stored(path):
        return slide.replace(path=path)
    return slide.replace(scan=ScanDetails(files=(path,)))


def _as_plane(array: Any, rgb: bool) -> Any:
    """Drop the axes of length one that other readers keep, and move three leading channels last."""
    while array.ndim > 3 and array.shape[0] == 1:
        array = array[0]
    if not rgb and array.ndim == 3 and array.shape[0] == 3 and array.shape[2] > 4 and hasattr(array, "transpose"):
        return array.transpose(1, 2, 0)
    return array


def layer_mpp(layer: Any) -> float | None:
    """µm per pixel, if the layer's unit is a length. Our own layers of unknown size are drawn at 1 µm a pixel."""
    if layer.scale[-1] == 1 and getattr(layer.metadata.get(SLIDE_KEY), "mpp", True) is None:
        return None
    size = float(layer.scale[-1]) * layer.units[-1]
    return abs(float(size.to("micrometer").magnitude)) if size.check("[length]") else None


def world_matrix(layer: Any) -> np.ndarray:
    """The 3 × 3 affine from a layer's last two axes to the viewer's."""
    lead = (0,) * (layer.ndim - 2)
    origin, down, across = (np.array(layer.data_to_world(lead + point)[-2:]) for point in ((0, 0), (1, 0), (0, 1)))
    return np.vstack([np.column_stack([down - origin, across - origin, origin]), [0, 0, 1]])
