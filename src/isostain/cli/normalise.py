"""``isostain normalise``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ..base.errors import IsostainError
from ..base.files import check_output
from ..slides.readers import open_slide
from ..slides.writers import SUFFIXES, ExportSettings, write_slide
from ..stains.fitting import ProfileSettings
from ..stains.matching import MatchSettings
from .common import Mpp, Overwrite, by_name, progress_bar, transform_to, with_settings


@with_settings
def command(
    slides: Annotated[list[Path], typer.Argument(help="The slides of one batch. One transform serves them all.")],
    target: Annotated[Path, typer.Option(help="The slide or saved profile whose colours are wanted.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="A folder, or for one slide the file to write.")],
    profiling: ProfileSettings,
    matching: MatchSettings,
    export: ExportSettings,
    control: Annotated[
        Path | None,
        typer.Option(help="This batch's section of the target's block, or its profile. Implies --controls."),
    ] = None,
    kind: Annotated[Literal["ome.tif", "tif", "ome.zarr"], typer.Option("--format", help="For a folder.")] = "ome.tif",
    mpp: Mpp = None,
    overwrite: Overwrite = False,
) -> None:
    """Normalise slides to a target and write them as pyramids."""
    outputs = _outputs(slides, out, kind)
    for output in outputs:
        check_output(output, overwrite, [*slides, target, *filter(None, [control])])
    if matching.controls and not control and len(slides) > 1:
        raise IsostainError("With several slides, name the batch's section of the reference block with --control.")
    opened = [open_slide(path, mpp) for path in slides]
    with progress_bar():
        matching = matching.replace(controls=matching.controls or bool(control))
        transform = transform_to(target, control or opened, profiling, matching)
        for slide, output in zip(opened, outputs, strict=True):
            write_slide(transform.apply(slide), output, overwrite=overwrite, **dict(export))
            print(f"Wrote {output}")
    print(f"Stains for QuPath: {transform.target.to_qupath()}")


def _outputs(slides: list[Path], out: Path, kind: str) -> list[Path]:
    if out.name.lower().endswith(SUFFIXES):
        if len(slides) > 1:
            raise IsostainError(f"{len(slides)} slides cannot go into {out.name}. Give a folder as the output.")
        return [out]
    return [out / f"{name}.{kind}" for name in by_name(slides)]
