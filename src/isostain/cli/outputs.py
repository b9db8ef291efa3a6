"""The files that a scoring command writes."""

import sys
from collections.abc import Mapping, Sequence
from pathlib import Path

import pandas as pd
import typer

from ..base.errors import IsostainError
from ..base.files import check_output, file_name
from ..base.tables import shown_value, write_table
from ..slides.geojson import HasFeatures, write_geojson
from .common import by_name
from .options import Areas, outlines_of

TABLES = (".csv", ".xlsx")
NO_FOLDERS = (".xls", ".tsv", ".txt", ".json", ".geojson")


def inputs_of_command(slides: Sequence[Path], given: Areas, others: Sequence[Path | None]) -> list[Path]:
    """Every file that a command reads, which no output may replace."""
    options = [value for _, value in given if isinstance(value, Path)] + [each for each in others if each]
    return [*slides, *(own for path in options for name in by_name(slides) if (own := outlines_of(name, path, False)))]


class Outputs:
    """A command's table and each slide's files. Any that cannot be written is refused before a slide is read.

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
        out = out or Path()
        self.kind = kind
        self.overwrite = given.overwrite
        self.table = out if out.suffix.lower() in TABLES else out / f"{kind}.csv"
        if out.suffix.lower() in NO_FOLDERS or self.table.parent.is_file():
            raise IsostainError(f"Cannot write the scores as {out.name}. Give a .csv or .xlsx file, or a folder.")
        self.inputs = list(dict.fromkeys(inputs_of_command(slides, given, inputs)))
        for output in [self.table, *(self.path(name, suffix) for name in by_name(slides) for suffix in suffixes)]:
            check_output(output, self.overwrite, self.inputs)

    def path(self, name: str, suffix: str) -> Path:
        return self.table.with_name(file_name(name, f".{self.kind}{suffix}"))

    def write_objects(self, name: str, result: HasFeatures | Sequence[HasFeatures]) -> None:
        """A slide's outlines, for QuPath."""
        print(f"Wrote {write_geojson(result, self.path(name, '.geojson'), self.overwrite, self.inputs)}")

    def finish(self, sheets: Mapping[str, pd.DataFrame], problems: Mapping[str, str] | None = None) -> None:
        """Write the tables: a workbook gets them all, a CSV file the first. Refused slides give status 3."""
        (title, first), *others = sheets.items()
        chosen = {title: first}
        if self.table.suffix.lower() == ".xlsx":
            chosen.update(others)
        print(f"Wrote {write_table(chosen, self.table, self.overwrite, self.inputs)}")
        if problems:
            for name, problem in problems.items():
                print(f"{name} was not scored. {problem}", file=sys.stderr)
            raise typer.Exit(3)


def as_text(table: pd.DataFrame) -> str:
    return str(table.astype(object).map(shown_value).to_string(index=False))
