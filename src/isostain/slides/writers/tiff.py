"""Pyramidal BigTIFF, in the two layouts that readers want.

Bio-Formats and QuPath look for lower levels in SubIFDs; OpenSlide looks only at top-level directories. tifffile writes
the directories with empty tiles, the tiles are appended as they finish, and the offsets are filled in last.
"""

import json
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from itertools import repeat
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import Element, SubElement, tostring

import imagecodecs
import numpy as np
import tifffile

from ... import __version__
from ..readers.stored import NOTES_KEY
from ..slide import Slide
from .pyramid import Place, PyramidLayout, TileSink

OME = "http://www.openmicroscopy.org/Schemas/OME/2016-06"
FLUSH = 4 << 20  # the disk is asked to start on each such run of bytes while later tiles are encoded
FULL_COLOUR_QUALITY = 90  # from here on, JPEG keeps colour at full resolution; halving it greys thin brown membranes


@contextmanager
def tiff_sink(path: Path, slide: Slide, layout: PyramidLayout, quality: int | None, ome: bool) -> Iterator[TileSink]:
    """Tiles are JPEG of a quality, or Deflate if that is None."""
    _write_directories(path, slide, layout, quality, ome)
    places = [np.zeros((2, *layout.grid(level)), np.uint64) for level in range(len(layout.shapes))]
    with path.open("r+b") as file:
        end = file.seek(0, os.SEEK_END)

        def put(place: Place, data: bytes) -> None:
            nonlocal end
            places[place[0]][:, place[1], place[2]] = end, len(data)
            start = end
            end = end + file.write(data)
            if start // FLUSH < end // FLUSH and hasattr(os, "posix_fadvise"):
                os.posix_fadvise(file.fileno(), start // FLUSH * FLUSH, FLUSH, os.POSIX_FADV_DONTNEED)

        yield TileSink(_deflate if quality is None else partial(_jpeg, quality), put)
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        first = tiff.pages.first
        for page, (offsets, counts) in zip([first, *(first.pages or ())] if ome else tiff.pages, places, strict=True):
            page.tags["TileOffsets"].overwrite(offsets.ravel().tolist(), dtype="Q")
            page.tags["TileByteCounts"].overwrite(counts.ravel().tolist(), dtype="Q")


def _colour_subsampling(quality: int) -> tuple[int, int]:
    """How many pixels, across and down, share one sample of colour."""
    return (1, 1) if quality >= FULL_COLOUR_QUALITY else (2, 2)


def _jpeg(quality: int, tile: np.ndarray) -> bytes:
    return imagecodecs.jpeg8_encode(tile, level=quality, subsampling=_colour_subsampling(quality))


def _deflate(tile: np.ndarray) -> bytes:
    differences = np.empty_like(tile)  # TIFF's horizontal predictor
    differences[:, 0] = tile[:, 0]
    np.subtract(tile[:, 1:], tile[:, :-1], out=differences[:, 1:])
    return imagecodecs.deflate_encode(differences, level=1)


def _write_directories(path: Path, slide: Slide, layout: PyramidLayout, quality: int | None, ome: bool) -> None:
    coding: dict[str, Any] = (
        {"compression": "adobe_deflate", "predictor": True, "photometric": "rgb"}
        if quality is None
        else {"compression": "jpeg", "photometric": "ycbcr", "subsampling": _colour_subsampling(quality)}
    )
    description = _ome_xml(slide) if ome else json.dumps({NOTES_KEY: slide.export_notes})
    with tifffile.TiffWriter(path, bigtiff=True, ome=False) as tiff:
        for level, shape in enumerate(layout.shapes):
            per_cm = 1e4 / slide.mpp / 2**level if slide.mpp else None
            tiff.write(
                repeat(b"", int(np.prod(layout.grid(level)))),
                shape=(*shape, 3),
                dtype=np.uint8,
                tile=(layout.side, layout.side),
                subfiletype=int(level > 0),
                subifds=(len(layout.shapes) - 1 or None) if ome and not level else None,
                description=None if level else description,
                resolution=(per_cm, per_cm) if per_cm else None,
                resolutionunit="CENTIMETER" if per_cm else None,
                software=f"napari-isostain {__version__}",
                metadata=None,
                **coding,
            )


def _ome_xml(slide: Slide) -> str:
    root = Element("OME", xmlns=OME, Creator=f"napari-isostain {__version__}")
    image = SubElement(root, "Image", ID="Image:0")
    sizes = {"SizeX": slide.shape[1], "SizeY": slide.shape[0], "SizeC": 3, "SizeZ": 1, "SizeT": 1}
    physical = {"PhysicalSizeX": slide.mpp, "PhysicalSizeY": slide.mpp} if slide.mpp else {}  # µm is OME's default
    pixels = SubElement(
        image,
        "Pixels",
        {name: str(value) for name, value in (sizes | physical).items()},
        ID="Pixels:0",
        DimensionOrder="XYCZT",
        Type="uint8",
        Interleaved="true",
    )
    SubElement(pixels, "Channel", ID="Channel:0:0", SamplesPerPixel="3")
    SubElement(pixels, "TiffData", IFD="0", PlaneCount="1")
    if slide.export_notes:
        SubElement(image, "AnnotationRef", ID="Annotation:0")
        annotations = SubElement(root, "StructuredAnnotations")
        entries = SubElement(SubElement(annotations, "MapAnnotation", ID="Annotation:0", Namespace=NOTES_KEY), "Value")
        for key, value in slide.export_notes.items():
            SubElement(entries, "M", K=key).text = json.dumps(value)
    return '<?xml version="1.0" encoding="UTF-8"?>' + tostring(root, "us-ascii").decode()
