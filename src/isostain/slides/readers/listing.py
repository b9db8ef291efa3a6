"""The slides that files and folders hold: each scan of a file, and each DICOM series."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ...base.errors import Refusal
from ...base.files import PathLike
from ..slide import Slide
from .formats import CONVERTERS, SUFFIXES, is_dicom, is_zarr, reader_for, slide_name
from .opening import image_lister, open_slide, reading, scan_name
from .roles import scan_indices


@dataclass(frozen=True)
class ListedScan:
    """A slide that can be opened with ``open_slide(scan.path, scene=scan.scene)``.

    Attributes
    ----------
    path : Path
        For a DICOM series, the file of its finest level.
    scene : int or None
        None if the file holds one scan.
    name : str
    problem : str
        Why it will not open, as far as its header shows.
    """

    path: Path
    scene: int | None
    name: str
    problem: str = ""

    def open(self, mpp: float | None = None, *, plane: int | None = None, icc: bool = False) -> Slide:
        """Open it under its name; see `open_slide`."""
        return open_slide(self.path, mpp, scene=self.scene, plane=plane, icc=icc).replace(name=self.name)


def list_scans(*paths: PathLike) -> list[ListedScan]:
    """List the slides in files or folders, without decoding any pixels.

    Labels, macro photos and overviews are left out, and a DICOM series is listed once. A file that cannot be opened is
    listed with its problem, so that no slide goes missing unseen.

    Parameters
    ----------
    *paths : path
        Slide files, or folders of them. Of the folders in a folder, only OME-Zarr and DICOM slides are read.

    Returns
    -------
    list of ListedScan
        In the order of the paths, and within a folder by name.

    Examples
    --------
    >>> slides = [scan.open() for scan in iso.list_scans("two sections.ome.tif")]
    """
    found: dict[tuple[Path, int | None], ListedScan] = {}
    for given in paths:
        path = Path(given).expanduser().absolute()
        for scan in _in_folder(path) if path.is_dir() and not is_zarr(path) else _in_file(path):
            found.setdefault((scan.path, scan.scene), scan)
    return list(found.values())


def opening_problem(path: PathLike) -> str:
    """Why a file, or a folder that is a slide, would give no slide; empty if it would.

    Only the header is read, and a few pixels where those alone can tell brightfield from fluorescence.
    """
    path = Path(path).expanduser().absolute()
    with Refusal() as refusal, reading(path):
        images = image_lister(path)(path)
        scans = [images[index] for index in scan_indices(images)]
        scene, scan = min(enumerate(scans), key=lambda numbered: bool(numbered[1].problem))
        if scan.problem or scan.may_be_fluorescence:
            open_slide(path, scene=scene)
    return refusal.message


def is_slide_folder(folder: Path) -> bool:
    """Whether a folder is one slide and not a folder of slides: an OME-Zarr, an MRXS's data, or one DICOM series."""
    if is_zarr(folder) or folder.with_name(f"{folder.name}.mrxs").exists():
        return True
    files = list(_slide_files(folder))
    return bool(files) and all(map(_is_dicom_file, files)) and len(list_scans(*files)) == 1


def _in_folder(folder: Path) -> Iterator[ListedScan]:
    files = list(_slide_files(folder))
    if any(map(_is_dicom_file, files)) and is_slide_folder(folder):
        yield from (replace(scan, name=folder.name) for scan in list_scans(*files))
        return
    for path in sorted([*files, *_dicom_folders(folder)]):
        yield from _in_folder(path) if path.is_dir() and not is_zarr(path) else _in_file(path)


def _dicom_folders(folder: Path) -> Iterator[Path]:
    for path in folder.iterdir():
        if path.is_dir() and not path.name.startswith(".") and not is_zarr(path):
            files = list(_slide_files(path))
            if files and all(map(_is_dicom_file, files)):
                yield path


def _slide_files(folder: Path) -> Iterator[Path]:
    paths = sorted(path for path in folder.iterdir() if not path.name.startswith("."))
    vms_stems = tuple(path.stem for path in paths if path.suffix.lower() in (".vms", ".vmu"))
    for path in paths:
        suffix = path.suffix.lower()
        if suffix == ".jpg" and path.stem.startswith(vms_stems):
            continue  # a Hamamatsu VMS keeps its pixels in JPEG files beside it
        if path.is_dir():
            if is_zarr(path):
                yield path
        elif suffix in SUFFIXES or suffix in CONVERTERS or _is_dicom_file(path):
            yield path


def _is_dicom_file(path: Path) -> bool:
    """Whether it is a file of a whole-slide series, and not a DICOMDIR, a report or annotations."""
    try:
        if not is_dicom(path):
            return False
    except OSError:
        return False
    from .dicom import header_of

    return header_of(path) is not None


def _in_file(path: Path) -> list[ListedScan]:
    with Refusal() as refusal, reading(path):
        if reader_for(path) == "dicom":
            from .dicom import series_of

            finest = series_of(path)[0].path
            return [ListedScan(finest, None, slide_name(finest))]
        images = image_lister(path)(path)
        scans = [images[index] for index in scan_indices(images)]
        if len(scans) > 1:
            return [ListedScan(path, n, scan_name(path, n), scan.problem) for n, scan in enumerate(scans)]
        return [ListedScan(path, None, slide_name(path), scans[0].problem)]
    return [ListedScan(path, None, slide_name(path), refusal.message)]
