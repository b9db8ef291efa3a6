"""Which reader a file needs. Its first bytes decide where they can, for files get renamed."""

import re
from pathlib import Path

from ...base.errors import IsostainError

READERS = {
    "tiff": (".tif", ".tiff", ".svs", ".btf", ".tf2", ".tf8", ".qptiff"),
    "vendor": (".ndpi", ".mrxs", ".scn", ".bif", ".vms", ".vmu", ".svslide"),
    "dicom": (".dcm", ".dicom"),
    "czi": (".czi",),
    "plain": (".png", ".jpg", ".jpeg", ".bmp", ".jp2", ".j2k", ".webp"),
    "ngff": (".zarr",),
}
SUFFIXES = tuple(suffix for suffixes in READERS.values() for suffix in suffixes)
CONVERTERS = {
    ".vsi": "an Olympus VSI. Convert it with bioformats2raw, or export it from QuPath as OME-TIFF",
    ".isyntax": "a Philips iSyntax slide. Convert it with isyntax2raw and raw2ometiff, or export it as Philips TIFF",
}
PICTURE_STARTS = {
    "PNG": rb"\x89PNG",
    "JPEG": rb"\xff\xd8\xff",
    "BMP": rb"BM",
    "JPEG2000": rb"\0\0\0\x0cjP  |\xff\x4f\xff\x51",
    "WEBP": rb"RIFF....WEBP",
}
JPEG_END = b"\xff\xd9"
TIFF_START = rb"II[*+]\0|MM\0[*+]"
DICOM_START = rb".{128}DICM"
ZARR_MARKS = (".zgroup", "zarr.json")


def reader_for(path: Path) -> str:
    """The name of the module that reads a file or a folder."""
    if not path.exists():
        raise IsostainError(f"{path.name} was not found in the folder {path.parent.name}. Check the path.")
    suffix = path.suffix.lower()
    if path.is_dir():
        return "ngff" if is_zarr(path) else "dicom"
    if suffix in CONVERTERS:
        raise IsostainError(f"{path.name} is {CONVERTERS[suffix]}.")
    if not path.stat().st_size:
        raise IsostainError(f"{path.name} cannot be read: it is empty. Copy or scan it again.")
    by_suffix = next((name for name, suffixes in READERS.items() if suffix in suffixes), None)
    if by_suffix in ("vendor", "czi"):  # an MRXS starts as a JPEG, and an NDPI as a TIFF
        return by_suffix
    if is_dicom(path):  # before TIFF, as some files are both
        return "dicom"
    if by_suffix is None:
        raise IsostainError(f"{path.name} is not a known kind of slide. These open: {', '.join(SUFFIXES)}.")
    if _starts_as(path, TIFF_START):
        return "tiff"
    if picture_format(path):
        return "plain"
    raise IsostainError(
        f"{path.name} cannot be read: it does not start as a {suffix} file does. Check what made it, or copy it again."
    )


def picture_format(path: Path) -> str:
    """As Pillow names it; empty for any other file."""
    return next((name for name, start in PICTURE_STARTS.items() if _starts_as(path, start)), "")


def is_zarr(path: Path) -> bool:
    return path.suffix.lower() == ".zarr" or any((path / name).exists() for name in ZARR_MARKS)


def is_dicom(path: Path) -> bool:
    """DICOM files often have no suffix, or a UID for a name."""
    return path.is_file() and not path.name.startswith(".") and _starts_as(path, DICOM_START)


def _starts_as(path: Path, pattern: bytes) -> bool:
    with path.open("rb") as file:
        return re.match(pattern, file.read(132), re.DOTALL) is not None


def slide_name(path: Path) -> str:
    """The file's name without ``.ome.tif`` and the like."""
    if path.suffix.lower() not in (*SUFFIXES, *CONVERTERS):
        return path.name
    return path.stem[:-4] if path.stem.lower().endswith(".ome") else path.stem
