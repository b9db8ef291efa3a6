"""Opening slide files. Each reader is imported when a file needs it."""

from importlib import import_module
from pathlib import Path

from ...base.errors import IsostainError
from ...base.files import PathLike
from ..slide import Slide

READERS = {
    "tiff": (".tif", ".tiff", ".svs", ".btf", ".tf2", ".tf8", ".qptiff"),
    "vendor": (".ndpi", ".mrxs", ".scn", ".bif", ".dcm", ".vms", ".vmu", ".svslide"),
    "plain": (".png", ".jpg", ".jpeg"),
    "ngff": (".zarr",),
}
SUFFIXES = tuple(suffix for suffixes in READERS.values() for suffix in suffixes)


def open_slide(path: PathLike, mpp: float | None = None) -> Slide:
    """Open a brightfield slide or image as a lazy RGB pyramid.

    Parameters
    ----------
    path : path
        SVS, TIFF, OME-TIFF, OME-Zarr, PNG or JPEG; or NDPI, MRXS, SCN, BIF, Philips TIFF or DICOM through OpenSlide.
    mpp : float, optional
        µm per pixel, overriding what the file states.

    Examples
    --------
    >>> slide = iso.open_slide("section.svs")
    >>> corner = np.asarray(slide.levels[0][:512, :512])
    """
    path = Path(path).expanduser().absolute()
    if not path.exists():
        raise IsostainError(f"{path.name} was not found in the folder {path.parent.name}. Check the path.")
    reader = next((name for name, suffixes in READERS.items() if path.suffix.lower() in suffixes), None)
    if reader is None:
        raise IsostainError(f"{path.name} is not a known kind of slide. These open: {', '.join(SUFFIXES)}.")
    try:
        slide: Slide = import_module(f"{__name__}.{reader}").read(path)
    except IsostainError:
        raise
    except Exception as error:  # parsers raise almost anything on damaged bytes
        raise IsostainError(
            f"{path.name} cannot be read: {error or type(error).__name__}. "
            "It may be damaged or incomplete; copy or scan it again."
        ) from error
    return slide.replace(name=slide_name(path), path=path, stated_mpp=slide.mpp, mpp=slide.mpp if mpp is None else mpp)


def slide_name(path: Path) -> str:
    """The file's name without ``.ome.tif`` and the like."""
    return path.stem[:-4] if path.stem.lower().endswith(".ome") else path.stem
