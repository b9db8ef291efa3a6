"""Writing slides as pyramids that other programs open."""

from pathlib import Path

from pydantic import Field

from ...base.errors import IsostainError
from ...base.files import PathLike, staged
from ...base.values import Value
from ..sources import Source, as_slide

SUFFIXES = (".ome.tif", ".ome.tiff", ".tif", ".tiff", ".ome.zarr", ".zarr")


class ExportSettings(Value):
    """How a run writes its normalised slides.

    Examples
    --------
    >>> study = iso.Study().add("Ki67/case-02_a.ome.tif")
    >>> run = iso.run_study(study, "lossless", export=iso.ExportSettings(lossless=True))
    """

    quality: int = Field(
        90,
        ge=1,
        le=100,
        title="JPEG quality",
        description="JPEG quality of TIFF tiles, 1 to 100. Under 90, colour has half the resolution.",
    )
    lossless: bool = Field(
        False, title="Lossless", description="Keep every pixel exactly; larger and slower. OME-Zarr always does."
    )


DEFAULT = ExportSettings()


def write_slide(
    slide: Source,
    path: PathLike,
    quality: int = DEFAULT.quality,
    overwrite: bool = False,
    *,
    lossless: bool = DEFAULT.lossless,
    mpp: float | None = None,
) -> Path:
    """Write a slide as a tiled pyramid, streaming it in bounded memory.

    The name decides the format: ``.ome.tif`` for QuPath and Bio-Formats, ``.tif`` for OpenSlide, or ``.ome.zarr``.
    Lower levels are averaged from level 0. A failed or cancelled export leaves nothing behind.

    Parameters
    ----------
    slide : source
        A path, a Slide, a napari Image layer or an RGB array.
    path : path
        The file or folder to write. Its ending decides the format.
    quality : int
        JPEG quality of TIFF tiles, 1 to 100. From 90 on, colour keeps its full resolution. Under 90 it is halved, which
        makes smaller files but weakens thin stained membranes.
    overwrite : bool
        Replace an existing file. The slide's own source is never replaced.
    lossless : bool
        Use Deflate in place of JPEG. OME-Zarr is always lossless.
    mpp : float, optional
        µm per pixel, overriding what the source states.

    Returns
    -------
    Path
        The file or folder that was written.

    Examples
    --------
    >>> iso.write_slide("Ki67/case-02_a.ome.tif", "for OpenSlide.tif").name
    'for OpenSlide.tif'
    """
    from .pyramid import PyramidLayout, stream_pyramid

    settings = ExportSettings(quality=quality, lossless=lossless)
    path = Path(path)
    slide = as_slide(slide, mpp)
    name = path.name.lower()
    layout = PyramidLayout.of(slide.pyramid[0])
    if not name.endswith(SUFFIXES):
        raise IsostainError(f"Cannot tell the format of {path.name}. End the name in .ome.tif, .tif or .ome.zarr.")
    if name.endswith(".zarr"):
        from .ngff import check_replaceable, zarr_sink

        check_replaceable(path)
        open_sink = lambda part: zarr_sink(part, slide, layout)  # noqa: E731
    else:
        from .tiff import tiff_sink

        jpeg = None if settings.lossless else settings.quality
        ome = ".ome.tif" in name[-9:]
        open_sink = lambda part: tiff_sink(part, slide, layout, jpeg, ome)  # noqa: E731
    with staged(path, overwrite, slide.inputs) as part, open_sink(part) as sink:
        stream_pyramid(slide.pyramid[0], layout, sink, f"Writing {path.name}")
    return path.expanduser()
