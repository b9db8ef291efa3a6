"""The images of a TIFF, an OME-TIFF or an Aperio SVS."""

import json
import re
import struct
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import tifffile
from tifffile import COMPRESSION, EXTRASAMPLE, PHOTOMETRIC

from ...base.errors import IsostainError
from .channels import DeclaredChannel, rgb_bands
from .ome import OmeImage, ome_images
from .roles import is_reduced_copy
from .stored import (
    NOTES_KEY,
    FileLevel,
    PixelSize,
    PlaneAddress,
    StoredImage,
    channel_problem,
    size_from_resolution,
    stated_mpp,
    truncated_error,
    untiled_problem,
)
from .tiff_levels import SharedTiff, tiff_levels

MOST_TILE_PIXELS = 8192**2
COLOURED = (PHOTOMETRIC.RGB, PHOTOMETRIC.YCBCR)
GREY = (PHOTOMETRIC.MINISBLACK, PHOTOMETRIC.MINISWHITE)
RESOLUTION_UNITS = {2: "inch", 3: "cm"}


def images(path: Path) -> list[StoredImage]:
    file = SharedTiff(path)
    if not file.tiff.pages:
        raise truncated_error(path)
    first = file.tiff.pages.first
    if _needs_openslide(first):
        from . import vendor

        return vendor.images(path)
    _check_whole(file, path)
    described = ome_images(first.description, path.name) if first.is_ome else []  # before tifffile parses the XML
    found = []
    for series in file.tiff.series:
        ome = next((each for each in described if each.shape == _shape_of(series.keyframe)), None)
        if ome:
            described.remove(ome)
        if any(page is not None and page.parent is file.tiff for page in series):
            found += _series_images(file, series, path, ome)
    if not found:
        raise IsostainError(_part_of_a_set(path))
    return found


def _needs_openslide(page: Any) -> bool:
    """These scanners' tiles overlap or are placed by the maker's own metadata, or their colours need it."""
    is_aperio_ycbcr = page.is_svs and page.compression == COMPRESSION.APERIO_JP2000_YCBC
    return bool(page.is_ndpi or page.is_scn or page.is_bif or page.is_philips or _is_trestle(page) or is_aperio_ycbcr)


def _is_trestle(page: Any) -> bool:
    return bool(page.software.startswith("MedScan"))


def stored_trestle_shape(path: Path) -> tuple[int, int] | None:
    """The height and width of a Trestle slide with its tiles' overlaps; None for any other TIFF."""
    with tifffile.TiffFile(path) as tiff:
        return _shape_of(tiff.pages.first) if _is_trestle(tiff.pages.first) else None


def _series_images(file: SharedTiff, series: Any, path: Path, ome: OmeImage | None = None) -> list[StoredImage]:
    """One image, or one for each page of a series whose pages are neither channels nor focal planes."""
    page = series.keyframe
    layout = _page_layout(series)
    bands = (ome.bands if ome else _imagej_bands(file.tiff)) or _without_spare_samples(page)
    samples = page.samplesperpixel * layout.shape[2]
    template = StoredImage(
        shape=_shape_of(page),
        open_levels=partial(_open_levels, file, series, layout[0]),
        name=series.name or page.tags.valueof("PageName", ""),
        role="photo" if _is_photo(file.tiff, series) else "scan",
        problem=_problem(file.tiff, series, samples, path),
        pixel_size=ome.pixel_size if ome else _pixel_size(page, file.tiff.pages.first),
        planes=layout.shape[1],
        bands=bands,
        may_be_fluorescence=page.photometric in GREY,
        is_tiled=page.is_tiled,
        orientation=int(page.tags.valueof("Orientation", 1)),
        read_icc=partial(_icc_profile, file, page),
        notes=ome.notes if ome else _notes(page),
    )
    if template.problem:
        return [template]
    return [replace(template, open_levels=partial(_open_levels, file, series, indices)) for indices in layout]


def _icc_profile(file: SharedTiff, page: Any) -> bytes | None:
    with file.lock:
        profile: bytes | None = page.iccprofile
    return profile


def _shape_of(page: Any) -> tuple[int, int]:
    return page.imagelength, page.imagewidth


def _page_layout(series: Any) -> np.ndarray:
    """The index of each page of a series, by scan, focal plane and channel."""
    sizes: list[int] = []
    while np.prod(sizes) < len(series):
        sizes.append(series.shape[len(sizes)])
    axes = series.axes[: len(sizes)]
    planes = [at for at, axis in enumerate(axes) if axis == "Z"]
    channels = [at for at, axis in enumerate(axes) if axis in "CS"]
    groups = [[at for at in range(len(axes)) if at not in planes + channels], planes, channels]
    indices = np.arange(len(series)).reshape(sizes).transpose([at for group in groups for at in group])
    return indices.reshape([int(np.prod([sizes[at] for at in group])) for group in groups])


def _open_levels(file: SharedTiff, series: Any, indices: np.ndarray, address: PlaneAddress) -> list[FileLevel]:
    wanted = indices[address.plane].tolist()
    pyramid = [[level[index] for index in wanted] for level in series.levels if len(level) == len(series)]
    if len(series) == 1 and series.keyframe.is_tiled and len(pyramid) == 1:
        pyramid += [[page] for page in _reduced_pages(file.tiff, series)]
    return tiff_levels(address, file, pyramid)


def _reduced_pages(tiff: Any, series: Any) -> list[Any]:
    """Lower levels that tifffile does not recognise as such: the reduced, tiled pages up to the next scan."""
    base = series.keyframe
    found = [base]
    for page in (later.keyframe for later in tiff.series[_position(tiff, series) + 1 :]):
        if not page.is_tiled:
            continue
        if not page.is_reduced:
            break
        is_alike = page.shape[2:] == base.shape[2:] and page.dtype == base.dtype
        if is_alike and page.imagewidth < found[-1].imagewidth and is_reduced_copy(_shape_of(page), _shape_of(base)):
            found.append(page)
    return found[1:]


def _position(tiff: Any, series: Any) -> int:
    return next(at for at, each in enumerate(tiff.series) if each is series)


def _is_photo(tiff: Any, series: Any) -> bool:
    """Whether the file's structure shows that a series is no scan. An OME-TIFF says so only by its names and sizes."""
    if series.kind == "ome":
        return False
    if series.kind in ("svs", "qpi"):
        return series is not tiff.series[0]
    page = series.keyframe
    main = max(
        (each.keyframe for each in tiff.series), key=lambda each: (not _is_marked(each), each.is_tiled, each.size)
    )
    if page is main:
        return False
    return (
        _is_marked(page) or is_reduced_copy(_shape_of(page), _shape_of(main)) or (main.is_tiled and not page.is_tiled)
    )


def _is_marked(page: Any) -> bool:
    """Whether a page says that it is not a scan."""
    is_named = re.search(r"^(label|macro|thumbnail)\b", page.description, re.IGNORECASE | re.MULTILINE)
    return bool(page.is_reduced or page.is_mask or page.is_subifd or is_named)


def _problem(tiff: Any, series: Any, samples: int, path: Path) -> str:
    page = series.keyframe
    if tiff.is_qpi and page.samplesperpixel == 1:
        return f"{path.name} is a fluorescence scan. Only brightfield RGB slides can be used."
    if page.photometric not in COLOURED + GREY:
        kind = getattr(page.photometric, "name", page.photometric)
        return f"{path.name} stores its colours as {kind}. Save it as RGB."
    if problem := channel_problem(samples, path):
        return problem
    if page.imagedepth > 1 or series.size != len(series) * page.size:
        return f"{path.name} packs a stack into one page. Save it as an OME-TIFF, with a page for each plane."
    if any(each is None or each.parent is not tiff for each in series):
        return _part_of_a_set(path)
    if page.compression not in tifffile.TIFF.DECOMPRESSORS or page.dtype is None:
        kind = getattr(page.compression, "name", page.compression)
        return f"{path.name} uses a compression ({kind}) or a depth that cannot be read. Convert it to OME-TIFF."
    if not page.is_tiled:
        return untiled_problem(_shape_of(page), path)
    if page.tilelength * page.tilewidth > MOST_TILE_PIXELS:
        return f"{path.name} has tiles of over 8,192² px, which is the limit. Save smaller tiles."
    return ""


def _part_of_a_set(path: Path) -> str:
    return f"{path.name} is one part of a set of files. Save the slide as a single OME-TIFF."


def _check_whole(file: SharedTiff, path: Path) -> None:
    """tifffile skips directories that lie past the end, which would hide that a copy was cut short."""
    tiff = file.tiff
    try:
        pointer = file.read(tiff.pages.next_page_offset, tiff.tiff.offsetsize)
    except EOFError:
        raise truncated_error(path) from None
    beyond = struct.unpack(tiff.tiff.offsetformat, pointer)[0]
    if max(beyond, *tiff.pages.first.subifds or (0,)) >= tiff.filehandle.size:
        raise truncated_error(path)


def _without_spare_samples(page: Any) -> tuple[int, ...]:
    """A fourth sample is transparency only where the file says so."""
    return (0, 1, 2) if page.photometric in COLOURED and page.extrasamples == (EXTRASAMPLE.UNSPECIFIED,) else ()


def _imagej_bands(tiff: Any) -> tuple[int, ...]:
    """A composite has a colour table for each channel, and a label for each page."""
    metadata = tiff.imagej_metadata or {}
    count = metadata.get("channels", 1)
    if count == 1:
        return ()
    by_label = rgb_bands([DeclaredChannel(label) for label in metadata.get("Labels", ())[:count]])
    return by_label or rgb_bands([DeclaredChannel(colour=table[:, -1].tolist()) for table in metadata.get("LUTs", ())])


def _pixel_size(page: Any, first: Any) -> PixelSize:
    if first.is_svs:
        stated = re.search(r"\|\s*MPP\s*=\s*([\d.,]+)", first.description)
        mpp = stated_mpp(stated[1].replace(",", ".")) if stated else None
        return mpp, mpp
    if "XResolution" not in page.tags:
        return None, None
    unit = RESOLUTION_UNITS.get(page.resolutionunit)
    if first.is_imagej and (named := re.search(r"^unit=(.+)$", first.description, re.MULTILINE)):
        unit = re.sub(r"\\u(00b5|03bc)", "µ", named[1], flags=re.IGNORECASE)
    across, down = page.resolution
    return size_from_resolution(across, down if "YResolution" in page.tags else across, unit)


def _notes(page: Any) -> dict[str, Any]:
    text = page.description
    return json.loads(text)[NOTES_KEY] if text.startswith(f'{{"{NOTES_KEY}"') else {}
