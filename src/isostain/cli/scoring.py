"""What the scoring commands share: their options, the slides as they are scored, and the names of the outputs.

A command takes `slides: Slides, given: Preparation, out: Out = None` under `with_settings`, and then::

    run = Run(slides, given, out, "cells")
    tables = run.each(lambda job: analyse(job.slide, job.regions, job.profile).table)
    run.finish({"by region": stacked(tables)})
"""

import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, TypeVar

import pandas as pd
import typer
from pydantic import Field

from ..base.errors import IsostainError, Refusal
from ..base.files import check_output
from ..base.tables import shown_value, write_table
from ..base.values import Value
from ..classify.region_map import as_region_model, find_regions
from ..slides.geojson import write_geojson
from ..slides.readers import open_slide
from ..slides.region_sources import combine_regions
from ..slides.regions import Regions
from ..slides.slide import Slide
from ..stains.fitting import ProfileSettings, load_profile, profile_for
from ..stains.matching import MatchSettings
from ..stains.profile import Profile
from ..stains.transform import Transform
from .common import by_name, progress_bar, transform_to

Found = TypeVar("Found")
Slides = Annotated[list[Path], typer.Argument(help="The slides of one batch.")]
Out = Annotated[
    Path | None,
    typer.Option("--out", "-o", help="The table (.csv or .xlsx), or a folder. Each slide's files go beside the table."),
]
Outlines = Annotated[bool, typer.Option("--outlines", help="Put every cell in the GeoJSON, which makes it large.")]
EACH = "For several slides, a folder with a SLIDE.geojson for each"


class Areas(Value):
    """Where to look on the slides."""

    regions: Path | None = Field(None, description=f"GeoJSON of regions, as QuPath exports it. {EACH}.")
    exclude: Path | None = Field(None, description=f"GeoJSON of areas to leave out. {EACH} that has any.")
    mpp: float | None = Field(None, gt=0, description="µm per pixel, overriding what the files state.")
    overwrite: bool = Field(False, description="Replace earlier outputs. Inputs are never replaced.")


class Preparation(Areas):
    """The same, and the colours to score in."""

    transform: Path | None = Field(None, description="A saved transform to normalise the slides with first.")
    target: Path | None = Field(None, description="A slide or saved profile to normalise the slides to first.")
    control: Path | None = Field(
        None, description="With --target: this batch's section of the target's block, so that DAB is fitted too."
    )
    profile: Path | None = Field(None, description="A saved profile. By default the one a slide carries, or its own.")
    region_model: Path | None = Field(None, description="A taught region model, or an ONNX network.")
    only: str = Field("", description="Score only these of the region model's classes, separated by commas.")


@dataclass(frozen=True, eq=False)
class Prepared:
    """A slide as it is scored. `regions` are the drawn ones, less the exclusions."""

    scanned: Slide
    slide: Slide
    regions: Regions
    given_profile: Profile | None

    @property
    def name(self) -> str:
        return self.scanned.name

    @cached_property
    def profile(self) -> Profile:
        return profile_for(self.slide, self.given_profile)


class Run:
    """One command's slides and outputs. Outputs that cannot be written are refused before any slide is read.

    `suffixes` end the names of the files that each slide gets, and `inputs` are the command's other input files.
    """

    def __init__(
        self,
        slides: Sequence[Path],
        given: Areas,
        out: Path | None,
        kind: str,
        suffixes: Sequence[str] = (".geojson",),
        inputs: Sequence[Path | None] = (),
    ) -> None:
        self.paths, self.given, self.kind = by_name(slides), Preparation(**dict(given)), kind
        self.problems: dict[str, str] = {}
        out = out or Path()
        self.table = out if out.suffix.lower() in (".csv", ".xlsx") else out / f"{kind}.csv"
        if out.suffix.lower() in (".xls", ".tsv", ".txt", ".json", ".geojson") or self.table.parent.is_file():
            raise IsostainError(f"Cannot write the scores as {out.name}. Give a .csv or .xlsx file, or a folder.")
        files = [value for _, value in self.given if isinstance(value, Path)] + [each for each in inputs if each]
        self.inputs = [*slides, *(each for each in files if not each.is_dir())]
        self.drawn = {name: (self.file_of(name, "regions"), self.file_of(name, "exclude")) for name in self.paths}
        self.inputs += [file for pair in self.drawn.values() for file in pair if file]
        for output in [self.table, *(self.output(name, suffix) for name in self.paths for suffix in suffixes)]:
            check_output(output, given.overwrite, self.inputs)

    def file_of(self, name: str, option: str) -> Path | None:
        """One slide's outlines. Those of one slide would lie anywhere on another."""
        path: Path | None = getattr(self.given, option)
        if path and path.is_dir():
            own = path / f"{name}.geojson"
            return own if own.exists() or option == "regions" else None
        if path and len(self.paths) > 1:
            raise IsostainError(
                f"{path.name} cannot outline several slides. Give --{option} a folder of SLIDE.geojson."
            )
        return path

    def output(self, name: str, suffix: str) -> Path:
        return self.table.with_name(f"{name}.{self.kind}{suffix}")

    def _transform(self) -> Transform | None:
        given = self.given
        if given.transform and given.target:
            raise IsostainError("A transform has its target already. Give --transform or --target, not both.")
        if given.control and not given.target:
            raise IsostainError("A control is matched to a target. Give --target too.")
        if not given.target:
            return Transform.load(given.transform) if given.transform else None
        batch = given.control or [open_slide(path, given.mpp) for path in self.paths.values()]
        return transform_to(given.target, batch, ProfileSettings(), MatchSettings(controls=bool(given.control)))

    def each(self, work: Callable[[Prepared], Found]) -> dict[str, Found]:
        """What `work` finds for each slide, by name. A refused slide is reported, and the others go on."""
        found, profile = {}, load_profile(self.given.profile) if self.given.profile else None
        classes = [each.strip() for each in self.given.only.split(",") if each.strip()]
        if bool(classes) != bool(self.given.region_model):
            raise IsostainError("Give --region-model together with --only and the classes to score, such as tumour.")
        model = as_region_model(self.given.region_model) if classes else None
        with progress_bar():
            transform = self._transform()
            for name, path in self.paths.items():
                with Refusal() as refusal:
                    scanned, (regions, exclude) = open_slide(path, self.given.mpp).replace(name=name), self.drawn[name]
                    slide = transform.apply(scanned).replace(name=name) if transform else scanned
                    drawn = combine_regions(scanned, regions, exclude=exclude)
                    within = find_regions(slide, model, drawn).select(*classes) if model else None
                    found[name] = work(
                        Prepared(scanned, slide, combine_regions(scanned, drawn, within=within), profile)
                    )
                if refusal.message:
                    self.problems[name] = refusal.message
        if not found:
            raise IsostainError(" ".join(dict.fromkeys(self.problems.values())))
        return found

    def write_objects(self, name: str, result: Any) -> None:
        """A slide's outlines, for QuPath."""
        print(f"Wrote {write_geojson(result, self.output(name, '.geojson'), self.given.overwrite, self.inputs)}")

    def finish(self, sheets: Mapping[str, pd.DataFrame]) -> None:
        """Write the tables: a workbook gets them all, a CSV file the first. Refused slides get a row, and status 3."""
        (title, first), *others = sheets.items()
        if self.problems:
            refused = pd.DataFrame({"slide": list(self.problems), "note": list(self.problems.values())})
            first = pd.concat([first.astype(object), refused], ignore_index=True)
        chosen = {title: first, **dict(others if self.table.suffix.lower() == ".xlsx" else ())}
        print(f"Wrote {write_table(chosen, self.table, self.given.overwrite, self.inputs)}")
        for name, problem in self.problems.items():
            print(f"{name} was not scored. {problem}", file=sys.stderr)
        if self.problems:
            raise typer.Exit(3)


def stacked(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The slides' tables as one, with the slide's name first."""
    named = (pd.concat([pd.Series(name, each.index, name="slide"), each], axis=1) for name, each in tables.items())
    return pd.concat(named, ignore_index=True)


def check_one_slide(slides: list[Path], file: Path | None) -> None:
    if file and slides[1:] and not file.is_dir():
        raise IsostainError(f"{file.name} belongs to one slide. Score that slide by itself.")


def sheets(found: Mapping[str, Mapping[str, pd.DataFrame]]) -> dict[str, pd.DataFrame]:
    """Each slide's tables, stacked by title. Those without rows are left out."""
    titles = next(iter(found.values()))
    tables = {title: stacked({name: each[title] for name, each in found.items()}) for title in titles}
    return {title: table for title, table in tables.items() if len(table)}


def as_text(table: pd.DataFrame) -> str:
    return str(table.astype(object).map(shown_value).to_string(index=False))
