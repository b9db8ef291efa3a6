"""Telling a file's scans from its labels, macro photos, overviews and thumbnails."""

import re
from collections.abc import Sequence

from .stored import StoredImage

# As Bio-Formats and the scanners name them: "label image", "slide.vsi - overview", "macro mask image".
PHOTO_NAME = re.compile(
    r"(^|[\W_])(label|macro|overview|thumbnail|(slide)?preview)([\W_]*(mask|image|photo))*[\W\d_]*$", re.IGNORECASE
)
OVERVIEW_MPP = 4  # no objective that shows cells is this coarse
TINY = 16  # a scan has at least this many times the pixels of its label


def scan_indices(images: Sequence[StoredImage]) -> list[int]:
    """Which of a file's images are scans. Where none seems to be, all count, so that the user chooses."""
    candidates = [index for index, image in enumerate(images) if image.role == "scan"]
    named = [index for index in candidates if not PHOTO_NAME.search(images[index].name)] or candidates
    largest = sorted((images[index] for index in named), key=lambda image: -image.shape[0] * image.shape[1])[:20]
    return [index for index in named if not any(_is_view_of(images[index], other) for other in largest)] or named


def _is_view_of(image: StoredImage, scan: StoredImage) -> bool:
    """Whether an image with no telling name is a photo of the glass, or a lower level, beside this scan."""
    own_mpp = image.pixel_size[1]
    scan_mpp = scan.pixel_size[1]
    if scan_mpp is None or image is scan:
        return False
    is_copy = is_reduced_copy(image.shape, scan.shape)
    if own_mpp is None:
        is_tiny = TINY * image.shape[0] * image.shape[1] <= scan.shape[0] * scan.shape[1]
        return is_copy or is_tiny or (scan.is_tiled and not image.is_tiled)
    if is_copy and abs(own_mpp * image.shape[1] / (scan_mpp * scan.shape[1]) - 1) < 0.02:
        return True
    return own_mpp >= OVERVIEW_MPP and own_mpp >= 4 * scan_mpp


def is_reduced_copy(shape: tuple[int, int], full: tuple[int, int]) -> bool:
    """Whether a shape is another's, made smaller in proportion."""
    factor = full[1] / shape[1]
    return factor > 1.4 and abs(full[0] / factor - shape[0]) < 2
