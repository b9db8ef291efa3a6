"""The slides that files and folders hold: each scan of a file, and each DICOM series."""

import os
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path

from ...base.errors import Refusal
from ...base.files import PathLike
from ..scan import SceneChoice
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
        That of the file, with the scene. A DICOM series with a folder of its own is named after that.
    problem : str
        Why it will not open, as far as its header shows.

    Examples
    --------
    >>> slides = [scan.open() for scan in iso.list_scans("Ki67") if not scan.problem]
    >>> len(slides)
    4
    """

    path: Path
    scene: SceneChoice | None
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
    >>> [scan.name for scan in iso.list_scans("Ki67")]
    ['case-01_a', 'case-02_a', 'case-02_b', 'case-03_a']
    """
    given = dict.fromkeys(Path(path).expanduser().absolute() for path in paths)
    return list({(scan.path, scan.scene): scan for scan in _scans_of(given)}.values())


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
    return is_zarr(folder) or (folder.parent / f"{folder.name}.mrxs").exists() or _holds_one_series(folder)


def _holds_one_series(folder: Path) -> bool:
    """A single file could as well be the one slide of a batch."""
    series = []
    for path in _slide_files(folder):
        series.append(_series_uid(path))
        if not series[-1] or series[-1] != series[0]:
            return False
    return len(series) > 1


def _scans_of(paths: Iterable[Path]) -> Iterator[ListedScan]:
    seen = set()
    for path in paths:
        if os.path.isdir(path) and not is_zarr(path):  # noqa: PTH112 (Path.is_dir raises for a name that is too long)
            yield from _in_folder(path)
        elif (path.parent, series := _series_uid(path)) not in seen:
            yield from _in_file(path)
            if series:
                seen.add((path.parent, series))


def _in_folder(folder: Path) -> list[ListedScan]:
    """Files such as a.tif and a.png keep their suffixes, so that their names differ."""
    inner = [path for path in folder.iterdir() if _is_plain_folder(path) and _holds_one_series(path)]
    scans = list(_scans_of(sorted([*_slide_files(folder), *inner])))
    counts = Counter(scan.name.casefold() for scan in scans)
    return [
        replace(scan, name=scan.path.name + scan.name.removeprefix(slide_name(scan.path)))
        if counts[scan.name.casefold()] > 1
        else scan
        for scan in scans
    ]


def _is_plain_folder(path: Path) -> bool:
    return path.is_dir() and os.access(path, os.R_OK | os.X_OK) and not path.name.startswith(".") and not is_zarr(path)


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
        elif suffix in SUFFIXES or suffix in CONVERTERS or _series_uid(path):
            yield path


def _series_uid(path: Path) -> str:
    """Empty for any file but one of a whole-slide series; so also for a DICOMDIR, a report or annotations."""
    try:
        if not is_dicom(path):
            return ""
    except OSError:
        return ""
    from .dicom import header_of

    header = header_of(path)
    return header.series if header else ""


def _in_file(path: Path) -> list[ListedScan]:
    with Refusal() as refusal, reading(path):
        if reader_for(path) == "dicom":
            from .dicom import series_of

            finest = series_of(path)[0].path
            return [
                ListedScan(finest, None, path.parent.name if _holds_one_series(path.parent) else slide_name(finest))
            ]
        images = image_lister(path)(path)
        scans = [images[index] for index in scan_indices(images)]
        if len(scans) > 1:
            return [ListedScan(path, n, scan_name(path, n), scan.problem) for n, scan in enumerate(scans)]
        return [ListedScan(path, None, slide_name(path), scans[0].problem)]
    return [ListedScan(path, None, slide_name(path), refusal.message)]
