"""Files of outlines: unpacking them, telling their format, and laying them on a slide."""

import gzip
import io
import struct
import zipfile
import zlib
from pathlib import Path, PurePosixPath
from typing import Literal, NamedTuple

import numpy as np
import shapely

from ...base.errors import IsostainError
from ...base.files import PathLike
from ..regions import Region
from ..safe_xml import parse_xml
from ..scan import ScanDetails, translation
from ..slide import Slide
from .qupath import geojson_regions
from .shapes import check_count
from .viewers import asap_regions, layered_regions, ndpa_regions

OUTLINE_SUFFIXES = (".geojson", ".json", ".xml", ".annotations", ".ndpa", ".roi", ".zip", ".gz")
MOST_BYTES = 256 << 20  # unpacked
HALO_STEP = 256  # HALO starts a cropped slide at the multiple of this before its scanned bounds
MALFORMED = (
    ValueError, TypeError, IndexError, EOFError, OverflowError, RuntimeError, OSError, struct.error,
    zlib.error, zipfile.BadZipFile, shapely.errors.ShapelyError,
)  # fmt: skip

Frame = Literal["upright", "stored", "uncropped", "halo", "glass"]


class OutlineFile(NamedTuple):
    """The regions of a file, and what their coordinates count from."""

    regions: list[Region]
    frame: Frame
    name: str

    def on(self, slide: Slide) -> list[Region]:
        """The regions in the pixels of a slide."""
        if self.frame == "glass" and slide.scan.from_glass is None:
            raise IsostainError(
                f"{self.name} counts from the centre of the glass, and {slide.name} does not say where that is. "
                "Use it with the NDPI file that it was drawn on."
            )
        matrix = _to_slide(self.frame, slide.scan)
        return [region.moved(matrix) for region in self.regions]


def read_outlines(path: PathLike) -> OutlineFile:
    """Read GeoJSON, which may be zipped or gzipped, or the outlines of ImageScope, HALO, ASAP, NDP.view or ImageJ."""
    path = Path(path).expanduser()
    try:
        file = path.open("rb")
    except OSError as error:
        raise IsostainError(f"Cannot read {path.name}: {error.strerror}. Check the path.") from error
    try:
        with file:
            regions, frame = _parse(_limited(file, path.name), path)
    except MALFORMED as error:
        raise IsostainError(f"{path.name} cannot be read as outlines: {error}. Export them again.") from error
    except IsostainError as error:
        if path.name in str(error):
            raise
        raise IsostainError(f"{path.name} cannot be read as outlines. {error} Export them again.") from None
    check_count(len(regions), path.name)
    return OutlineFile([region for region in regions if region.geometry.area], frame, path.name)


def _parse(data: bytes, path: Path) -> tuple[list[Region], Frame]:
    if data.startswith(b"\x1f\x8b"):
        data = _limited(gzip.GzipFile(fileobj=io.BytesIO(data)), path.name)
    if not data:
        raise IsostainError(f"{path.name} is empty. Export the outlines again.")
    if data.startswith(b"PK"):
        return _parse_zip(data, path)
    if data.startswith(b"Iout"):
        from .imagej import imagej_region

        return [imagej_region(data, path.stem)], "stored"
    start = data[:4096].lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n")[:1]  # past any byte order mark
    if start == b"<":
        return _parse_viewer_xml(data, path.name)
    if start in (b"{", b"["):
        regions, is_upright = geojson_regions(data, path.name)
        return regions, "upright" if is_upright else "stored"
    raise _not_outlines(path.name)


def _parse_zip(data: bytes, path: Path) -> tuple[list[Region], Frame]:
    """A set of ImageJ selections, or one GeoJSON file."""
    archive = zipfile.ZipFile(io.BytesIO(data))
    members = {info: PurePosixPath(info.filename) for info in archive.infolist()}
    members = {info: name for info, name in members.items() if not name.name.startswith(".")}
    _check_size(sum(info.file_size for info in members), path.name)
    selections = [info for info, name in members.items() if name.suffix.lower() == ".roi"]
    if selections:
        from .imagej import imagej_region

        check_count(len(selections), path.name)
        return [imagej_region(archive.read(info), members[info].stem) for info in selections], "stored"
    documents = [info for info, name in members.items() if name.suffix.lower() in (".geojson", ".json")]
    if len(documents) != 1:
        raise IsostainError(f"{path.name} holds {len(documents)} GeoJSON files and no ImageJ selection. Give one file.")
    regions, is_upright = geojson_regions(archive.read(documents[0]), path.name)
    return regions, "upright" if is_upright else "stored"


def _parse_viewer_xml(data: bytes, name: str) -> tuple[list[Region], Frame]:
    root = parse_xml(data, name)
    if root.tag == "ASAP_Annotations":
        return list(asap_regions(root)), "uncropped"
    if root.tag == "annotations":
        return list(ndpa_regions(root)), "glass"
    if root.tag == "Annotations":
        return list(layered_regions(root)), "stored" if root.find(".//V") is None else "halo"
    raise _not_outlines(name)


def _to_slide(frame: Frame, scan: ScanDetails) -> np.ndarray:
    """Other programs count the pixels as they are stored, whatever the orientation tag and the pixels' shape."""
    if frame == "upright":
        return np.eye(3)
    if frame == "glass" and scan.from_glass is not None:
        return scan.from_glass
    if frame == "uncropped" or (frame == "halo" and scan.scene is not None):
        return scan.from_file
    if frame == "halo":
        top, left = scan.crop_origin
        return np.asarray(scan.from_stored @ translation(-(left % HALO_STEP), -(top % HALO_STEP)))
    return scan.from_stored


def _limited(file: io.BufferedIOBase, name: str) -> bytes:
    pieces = []
    while piece := file.read(1 << 22):
        pieces.append(piece)
        _check_size(sum(map(len, pieces)), name)
    return b"".join(pieces)


def _check_size(size: int, name: str) -> None:
    if size > MOST_BYTES:
        raise IsostainError(
            f"{name} unpacks to over {MOST_BYTES >> 20} MB, which is the limit. Export the annotations without cells."
        )


def _not_outlines(name: str) -> IsostainError:
    return IsostainError(
        f"{name} is not a known kind of outlines. Give GeoJSON, or those of ImageScope, HALO, ASAP, NDP.view or ImageJ."
    )
