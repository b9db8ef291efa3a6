"""``isostain normalise``."""

from pathlib import Path
from typing import Annotated, Literal

import typer

from ..base.errors import IsostainError
from ..base.files import check_output, file_name
from ..slides.writers import SUFFIXES, ExportSettings, write_slide
from ..stains.fitting import ProfileSettings
from ..stains.matching import MatchSettings
from ..study.files import File
from ..study.model import Study
from ..study.records import Entry, Marker
from .common import Blank, Icc, Mpp, Overwrite, Plane, by_name, progress_bar, with_settings
from .studies import file_of, fitted, with_batches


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
    blank: Blank = None,
    plane: Plane = None,
    icc: Icc = False,
    overwrite: Overwrite = False,
) -> None:
    """Normalise slides to a target and write them as pyramids."""
    scans = by_name(slides)
    outputs = _outputs(list(scans), out, kind)
    for output in outputs:
        check_output(output, overwrite, [*slides, target, *filter(None, [control, blank])])
    if matching.controls and not control and len(scans) > 1:
        raise IsostainError("With several slides, name the batch's section of the reference block with --control.")
    if matching.controls and not control:
        control = slides[0]
    entries = [
        Entry(name=name, file=File.of(scan.path), scene=scan.scene, mpp=mpp, plane=plane, icc=icc, blank=file_of(blank))
        for name, scan in scans.items()
    ]
    study = Study(slides=entries, markers=[Marker(fit=matching.fit, **dict(profiling))])
    names = study.names
    for name in names:
        study.open(name)  # one that cannot be read ends the command before any is written
    study = with_batches(study, target, control, mpp)
    if matching.fit not in ("auto", "none"):  # a fit that is asked for by name is done or refused
        for _, batch in study.groups:
            study = study.with_correction(batch, "fit")
    with progress_bar():
        study = fitted(study)
        for name, output in zip(names, outputs, strict=True):
            slide = study.normalised(name)
            write_slide(slide, output, overwrite=overwrite, **dict(export))
            print(f"Wrote {output}")
    print(f"Stains for QuPath: {slide.notes['qupath']}")


def _outputs(slides: list[str], out: Path, kind: str) -> list[Path]:
    if out.name.lower().endswith(SUFFIXES):
        if len(slides) > 1:
            raise IsostainError(f"{len(slides)} slides cannot go into {out.name}. Give a folder as the output.")
        return [out]
    return [out / file_name(name, f".{kind}") for name in slides]
