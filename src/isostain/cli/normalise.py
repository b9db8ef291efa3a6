"""``isostain normalise``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ..base.errors import IsostainError
from ..base.files import check_output
from ..slides.readers import open_slide, slide_name
from ..slides.writers import SUFFIXES, ExportSettings, write_slide
from ..stains.fitting import ProfileSettings, fit_profile, is_profile_file, load_profile
from ..stains.matching import MatchSettings, match
from .common import Mpp, Overwrite, progress_bar, with_settings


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
        wanted = load_profile(target) if is_profile_file(target) else fit_profile(target, **dict(profiling))
        if control and is_profile_file(control):
            own = load_profile(control)
        else:
            own = fit_profile(control or opened, stains=wanted.stains, method=profiling.method)
        transform = match(own, wanted, matching.controls or bool(control), matching.fit)
        print(transform.summary, *transform.notes, *own.notes)
        for slide, output in zip(opened, outputs, strict=True):
            write_slide(transform.apply(slide), output, overwrite=overwrite, **dict(export))
            print(f"Wrote {output}")
    print(f"Stains for QuPath: {wanted.to_qupath()}")


def _outputs(slides: list[Path], out: Path, kind: str) -> list[Path]:
    if out.name.lower().endswith(SUFFIXES):
        if len(slides) > 1:
            raise IsostainError(f"{len(slides)} slides cannot go into {out.name}. Give a folder as the output.")
        return [out]
    names = [slide_name(path) for path in slides]
    for name in names:
        if [each.casefold() for each in names].count(name.casefold()) > 1:
            raise IsostainError(f"Two slides are named {name}, so one would replace the other. Rename one.")
    return [out / f"{name}.{kind}" for name in names]
