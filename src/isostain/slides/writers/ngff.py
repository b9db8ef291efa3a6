"""OME-Zarr 0.4, the version that both napari's readers and Bio-Formats open."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import cv2
import numpy as np
import zarr
from numcodecs import Blosc

from ...base.errors import IsostainError
from ..readers.formats import ZARR_MARKS
from ..readers.stored import NOTES_KEY
from ..slide import Slide
from .pyramid import Place, PyramidLayout, TileSink

# QuPath's reader knows only zlib and Blosc. One block for a whole tile is twice as quick as the default.
CODEC = Blosc(cname="zstd", clevel=1, shuffle=Blosc.NOSHUFFLE, blocksize=1 << 20)


def check_replaceable(path: Path) -> None:
    """Overwriting removes a whole folder, so it must be a Zarr store and nothing else."""
    if path.expanduser().is_dir() and not any((path.expanduser() / name).exists() for name in ZARR_MARKS):
        raise IsostainError(f"{path.name} is a folder that is not a Zarr image. Choose another name.")


@contextmanager
def zarr_sink(path: Path, slide: Slide, layout: PyramidLayout) -> Iterator[TileSink]:
    group = zarr.create_group(path, zarr_format=2, attributes=_attributes(slide, layout))
    for level, shape in enumerate(layout.shapes):
        group.create_array(
            str(level),
            shape=(3, *shape),
            chunks=(3, layout.side, layout.side),
            dtype=np.uint8,
            compressors=CODEC,
            chunk_key_encoding={"name": "v2", "separator": "/"},
        )

    def put(place: Place, data: bytes) -> None:
        level, row, column = place
        folder = path / f"{level}/0/{row}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / str(column)).write_bytes(data)

    yield TileSink(_encode, put)


def _encode(tile: np.ndarray) -> bytes:
    return bytes(CODEC.encode(np.stack(cv2.split(tile))))


def multiscales(mpp: float | None, factors: Sequence[float], has_channels: bool = True) -> list[dict[str, Any]]:
    """The description of the levels 0, 1 and so on, which are so many times coarser than the first."""
    size = mpp or 1.0
    unit = {"unit": "micrometer"} if mpp else {}
    axes = [{"name": "c", "type": "channel"}, *({"name": name, "type": "space", **unit} for name in "yx")]
    kept = slice(None) if has_channels else slice(1, None)
    datasets = []
    for level, factor in enumerate(factors):
        shift = size * (factor - 1) / 2
        steps = [
            {"type": "scale", "scale": [1.0, size * factor, size * factor][kept]},
            {"type": "translation", "translation": [0.0, shift, shift][kept]},
        ]
        datasets.append({"path": str(level), "coordinateTransformations": steps})
    return [{"version": "0.4", "name": "image", "type": "mean", "axes": axes[kept], "datasets": datasets}]


def _attributes(slide: Slide, layout: PyramidLayout) -> dict[str, Any]:
    channels = [
        {"label": label, "color": colour, "active": True, "window": {"min": 0, "max": 255, "start": 0, "end": 255}}
        for label, colour in (("Red", "FF0000"), ("Green", "00FF00"), ("Blue", "0000FF"))
    ]
    return {
        "multiscales": multiscales(slide.mpp, [2**level for level in range(len(layout.shapes))]),
        "omero": {"channels": channels, "rdefs": {"model": "color"}},
        NOTES_KEY: slide.export_notes,
    }
