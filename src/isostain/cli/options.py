"""The options that the scoring commands share."""

from pathlib import Path
from typing import Annotated

import typer
from pydantic import Field

from ..base.errors import IsostainError
from ..base.files import is_there
from ..base.values import Value
from ..slides.outlines import OUTLINE_SUFFIXES
from ..stains.fitting import STAINS_HELP
from .common import BLANK_HELP, ICC_HELP, PLANE_HELP, by_name

EACH = "For several slides, a folder with a SLIDE.geojson or the like for each"

Slides = Annotated[
    list[Path], typer.Argument(help="The slides. Each is measured on its own, unless --target makes them one batch.")
]
Out = Annotated[
    Path | None,
    typer.Option("--out", "-o", help="The table (.csv or .xlsx), or a folder. Each slide's files go beside the table."),
]
WithOutlines = Annotated[bool, typer.Option("--outlines", help="Put every cell in the GeoJSON, which makes it large.")]
ByCore = Annotated[bool, typer.Option("--cores", help="The slides are tissue microarrays: score each core.")]
SavedGrid = Annotated[Path | None, typer.Option(help="Saved cores of the slide, with their cases, from isostain tma.")]


class Areas(Value):
    """Where to look on the slides."""

    regions: Path | None = Field(None, description=f"Outlines from QuPath or another viewer. {EACH}.")
    exclude: Path | None = Field(None, description=f"Outlines of areas to leave out. {EACH} that has any.")
    mpp: float | None = Field(None, gt=0, description="µm per pixel, overriding what the files state.")
    plane: int | None = Field(None, ge=0, description=PLANE_HELP)
    icc: bool = Field(False, description=ICC_HELP)
    overwrite: bool = Field(False, description="Replace earlier outputs. Inputs are never replaced.")


class Preparation(Areas):
    """The same, and the colours to score in."""

    stains: str | None = Field(None, description=f"{STAINS_HELP} By default H-DAB, or those of a given profile.")
    blank: Path | None = Field(None, description=BLANK_HELP)
    transform: Path | None = Field(None, description="A saved transform to normalise the slides with first.")
    target: Path | None = Field(None, description="A slide or saved profile to normalise the slides to first.")
    control: Path | None = Field(
        None, description="With --target: this batch's section of the target's block, so that DAB is fitted too."
    )
    profile: Path | None = Field(None, description="A saved profile. By default the one a slide carries, or its own.")
    region_model: Path | None = Field(None, description="A taught region model, or an ONNX network.")
    only: str = Field(
        "", description="Score only these classes of tissue, with commas. With no --region-model: tumour or stroma."
    )

    @property
    def classes(self) -> list[str]:
        return [each.strip() for each in self.only.split(",") if each.strip()]

    def check(self) -> None:
        """Refuse options that contradict each other."""
        if self.transform and self.target:
            raise IsostainError("A transform has its target already. Give --transform or --target, not both.")
        if self.control and not self.target:
            raise IsostainError("A control is matched to a target. Give --target too.")
        if self.region_model and not self.classes:
            raise IsostainError("Give --region-model together with --only and the classes to score, such as tumour.")


class BlurCheck(Value):
    focus: bool = Field(True, description="Flag the regions that are blurred.")
    exclude_blurred: bool = Field(False, description="Leave blurred areas out.")


def check_one_slide(slides: list[Path], file: Path | None) -> None:
    if file and not file.is_dir() and len(by_name(slides)) > 1:
        raise IsostainError(f"{file.name} belongs to one slide. Score that slide by itself.")


def outlines_of(name: str, path: Path | None, needed: bool = True) -> Path | None:
    """A slide's file of outlines, from an option that names that file or a folder of them."""
    if path is None or not path.is_dir():
        return path
    endings = [*OUTLINE_SUFFIXES, ".geojson.gz", ".geojson.zip", ".ndpi.ndpa"]
    found = [own for ending in endings if is_there(own := path / f"{name}{ending}")]
    if len(found) > 1 and found[0].suffix != ".geojson":
        raise IsostainError(f"Both {found[0].name} and {found[1].name} could outline {name}. Keep one of them.")
    if found:
        return found[0]
    return path / f"{name}.geojson" if needed else None
