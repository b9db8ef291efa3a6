"""From a file to a slide: choosing the scan and the focal plane, and making its pixels RGB, square and upright."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from importlib import import_module
from numbers import Integral
from pathlib import Path

import numpy as np

from ...base.errors import IsostainError, Refusal
from ...base.files import PathLike
from ..arrays import as_rgb8, check_brightfield, check_fourth_channel
from ..level import MappedLevel
from ..scan import SCAN_NOTE, ReadingChoices, ScanDetails, SceneChoice, translation
from ..slide import Slide
from .formats import reader_for, slide_name
from .geometry import upright_geometry
from .icc import ToSrgb, profile_name
from .roles import scan_indices
from .stored import PlaneAddress, StoredImage


def open_slide(
    path: PathLike,
    mpp: float | None = None,
    *,
    scene: SceneChoice | None = None,
    plane: int | None = None,
    icc: bool = False,
) -> Slide:
    """Open a brightfield slide or photo as a lazy RGB pyramid, upright and with square pixels.

    Parameters
    ----------
    path : path
        SVS, TIFF, OME-TIFF, OME-Zarr, NDPI, MRXS, SCN, BIF, CZI, PNG, JPEG, BMP, JP2 or WebP; or a DICOM slide's
        folder, or any one of its files.
    mpp : float, optional
        µm per pixel, overriding what the file states.
    scene : int, optional
        Which scan, from 0. A file that holds several is refused without it; `list_scans` lists them.
    plane : int, optional
        Which focal plane, from 0. By default the one that the file marks, or else the middle one.
    icc : bool
        Convert the colours to sRGB by the embedded ICC profile, if there is one, as a scanner's own viewer does.

    Returns
    -------
    Slide
        Its `scan` records these choices.

    Examples
    --------
    >>> slide = iso.open_slide("control A.ome.tif")
    >>> slide.mpp
    0.5
    >>> np.asarray(slide.levels[0][:512, :512]).shape
    (512, 512, 3)
    """
    path = Path(path).expanduser().absolute()
    with reading(path):
        list_images = image_lister(path)
        images = list_images(path)
        scans = scan_indices(images)
        index = _chosen_image(images, scans, scene, path)
        image = images[index]
        if image.problem:
            raise IsostainError(image.problem)
        address = PlaneAddress(list_images, path, index, _chosen_plane(image, plane, path))
        is_one_of_several = len(scans) > 1 and image.home is None
        slide = _assemble(image, address, {"scene": scene if is_one_of_several else None, "plane": plane, "icc": icc})
    return slide if mpp is None else slide.replace(mpp=mpp)


def is_shown_as_stored(path: Path) -> bool:
    """False if `open_slide` would turn or resample the file's pixels, as other readers do not."""
    with Refusal(), reading(path):
        images = image_lister(path)(path)
        scans = [images[index] for index in scan_indices(images)]
        return all(np.array_equal(upright_geometry(scan).from_stored, np.eye(3)) for scan in scans)
    return True


def image_lister(path: Path) -> Callable[[Path], Sequence[StoredImage]]:
    """The function that lists the images of a file. Each reader is imported when a file needs it."""
    lister: Callable[[Path], Sequence[StoredImage]] = import_module(f"{__package__}.{reader_for(path)}").images
    return lister


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turn whatever a library raises into a refusal. That a library fails does not show that the file is damaged."""
    try:
        yield
    except IsostainError:
        raise
    except Exception as error:  # parsers raise almost anything
        if isinstance(error, OSError) and error.errno:
            raise IsostainError(f"{path.name} cannot be read: {error.strerror}. Check the path.") from error
        raise IsostainError(
            f"{path.name} cannot be read: {str(error).rstrip('.') or type(error).__name__}. "
            "If its scanner's viewer opens it, export it from there as OME-TIFF or SVS; if not, copy it again."
        ) from error


def scan_name(path: Path, scene: SceneChoice | None) -> str:
    """A slide's name: that of its file, and its number if the file holds several scans."""
    return slide_name(path) if scene in (None, "all") else f"{slide_name(path)} scan {scene}"


def _chosen_image(images: Sequence[StoredImage], scans: list[int], scene: SceneChoice | None, path: Path) -> int:
    if not scans:
        raise IsostainError(f"{path.name} holds no scan. Check the file.")
    if len(scans) == 1 and scene in (None, "all"):
        return scans[0]
    if scene == "all" and images[-1].role == "composite":
        return len(images) - 1
    if isinstance(scene, Integral) and 0 <= int(scene) < len(scans):
        return scans[int(scene)]
    listed = [f"{number}: {_described(images[index])}" for number, index in enumerate(scans[:12])]
    if len(scans) > len(listed):
        listed.append("…")
    cause = f"holds {len(scans)} scans" if scene is None else f"has no scan {scene!r}"
    raise IsostainError(f"{path.name} {cause}. Choose a scene, in open_slide or a sheet: {'; '.join(listed)}.")


def _described(image: StoredImage) -> str:
    size = f"{image.shape[1]:,} × {image.shape[0]:,} px"
    return f"{image.name}, {size}" if image.name else size


def _chosen_plane(image: StoredImage, plane: int | None, path: Path) -> int:
    if plane is None:
        return int(image.marked_plane or 0) if image.marked_plane in range(image.planes) else image.planes // 2
    if not isinstance(plane, Integral) or not 0 <= plane < image.planes:
        choice = f"Choose one from 0 to {image.planes - 1}." if image.planes > 1 else "It has only one."
        raise IsostainError(f"{path.name} has no focal plane {plane!r}. {choice}")
    return int(plane)


def _assemble(image: StoredImage, address: PlaneAddress, choices: ReadingChoices) -> Slide:
    stored = image.open_levels(address)
    if image.may_be_fluorescence and not image.bands:
        check_fourth_channel(stored[-1], address.path.name)
    levels = as_rgb8(stored, address.path.name, image.bands)
    if image.may_be_fluorescence:
        check_brightfield(levels[-1], address.path.name)
    profile = profile_name(image.read_icc())
    if choices["icc"] and profile:
        convert = ToSrgb(address, profile)
        levels = [MappedLevel(level, convert, "sRGB") for level in levels]
    geometry = upright_geometry(image)
    inherited = image.notes.get(SCAN_NOTE, {})
    scan = ScanDetails(
        scene=choices["scene"],
        plane=address.plane,
        planes=image.planes,
        is_plane_chosen=choices["plane"] is not None,
        icc=choices["icc"],
        icc_profile=profile,
        crop_origin=image.crop_origin,
        from_stored=geometry.from_stored,
        from_glass=_from_glass(image, geometry.from_stored, inherited.get("from_glass")),
        files=image.files,
        inherited=inherited,
    )
    return Slide.of(
        [geometry.applied_to(level) for level in levels],
        name=scan_name(address.path, scan.scene),
        path=image.home or address.path,
        mpp=geometry.mpp,
        stated_mpp=geometry.mpp,
        notes=dict(image.notes),
        scan=scan,
    )


def _from_glass(image: StoredImage, from_stored: np.ndarray, recorded: list[list[float]] | None) -> np.ndarray | None:
    if recorded:
        return np.vstack([recorded, (0, 0, 1)])
    down, across = image.pixel_size
    if image.glass_offset is None or not (down and across):
        return None
    to_centre = translation(-image.glass_offset[1], -image.glass_offset[0])
    to_pixels = np.diag([1 / (1000 * across), 1 / (1000 * down), 1])
    return np.asarray(from_stored @ translation(image.shape[1] / 2, image.shape[0] / 2) @ to_pixels @ to_centre)
