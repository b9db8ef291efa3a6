"""What OpenSlide leaves out of a Hamamatsu NDPI: its other focal planes, and its place on the glass."""

from dataclasses import replace
from pathlib import Path

from .stored import FileLevel, PlaneAddress, StoredImage
from .tiff_levels import SharedTiff, tiff_levels

MAGNIFICATION = 65421  # negative for the macro photo and the map
X_OFFSET = 65422
Y_OFFSET = 65423
Z_OFFSET = 65424


def with_ndpi_details(image: StoredImage, path: Path) -> StoredImage:
    """OpenSlide shows the plane at a depth of 0, on which the scanner focused. The others are read as TIFF pages."""
    file = SharedTiff(path)
    pages = [page for page in file.tiff.pages if page.tags.valueof(MAGNIFICATION, 0) > 0]
    pages.sort(key=lambda page: -page.imagewidth)
    depths = sorted({page.tags.valueof(Z_OFFSET, 0) for page in pages})

    def open_levels(address: PlaneAddress) -> list[FileLevel]:
        depth = depths[address.plane]
        if depth == 0:
            return list(image.open_levels(address))
        return tiff_levels(address, file, [[page] for page in pages if page.tags.valueof(Z_OFFSET, 0) == depth])

    tags = pages[0].tags
    has_offset = X_OFFSET in tags and Y_OFFSET in tags
    return replace(
        image,
        open_levels=open_levels,
        planes=len(depths),
        marked_plane=depths.index(0) if 0 in depths else None,
        glass_offset=(tags.valueof(Y_OFFSET), tags.valueof(X_OFFSET)) if has_offset else None,
    )
