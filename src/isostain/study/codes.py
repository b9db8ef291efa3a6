"""Coded names, for what is shared."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import pandas as pd

from ..slides.regions import ALL

# The names that we give to cores and regions ourselves.
PLACE = re.compile(rf"[A-Z]{{1,2}}-?\d{{1,2}}|\d{{1,2}}(-\d{{1,2}}|[A-Z]{{1,2}})|region \d+|{ALL}")
TYPED_COLUMNS = ["batch", "tissue", "reviewed_grade", "note", "problem"]  # their text may hold a name


def _places_alone(regions: object) -> object:
    """A list of regions without those that users named. A count of regions stays as it is."""
    if not isinstance(regions, str):
        return regions
    return ", ".join(filter(PLACE.fullmatch, regions.split(", ")))


class NameCodes:
    """Codes for slides, cases and the regions that users named, numbered in the study's order."""

    def __init__(
        self,
        slides: Mapping[str, str],
        cases: Iterable[str],
        regions: Iterable[str],
        on: bool,
        files: Iterable[str] = (),
    ) -> None:
        """`slides` gives each slide's file name. Other `files`, such as outlines and models, go unnamed."""
        drawn = (name for name in regions if not PLACE.fullmatch(name))
        self.codes: dict[str, dict[str, str]] = {}
        for kind, names in (("slide", slides), ("case", cases), ("region", drawn)):
            unique = dict.fromkeys(filter(None, names)) if on else {}
            self.codes[kind] = {name: f"{kind[0].upper()}{number:03}" for number, name in enumerate(unique, 1)}
        # Short case IDs would match the numbers in a sentence, so they are replaced only as whole cells.
        words = {name: code for name, code in self.codes["case"].items() if len(name) > (3 if name.isdigit() else 2)}
        words |= {name: "(a file)" for name in files if name and on}
        words |= self.codes["slide"]
        words |= {slides[name]: code for name, code in self.codes["slide"].items() if slides[name]}
        self.words = {name.lower(): code for name, code in words.items()}
        # A name of a letter or two would match words, so only longer ones are found in any letter case.
        spelt = (
            f"(?i:{re.escape(name)})" if len(name) > 3 else re.escape(name)
            for name in sorted(words, key=len, reverse=True)
        )
        self.pattern = re.compile(rf"(?<![^\W_])(?:{'|'.join(spelt)})(?![^\W_])") if words else None

    def text(self, text: Any) -> Any:
        if not (self.pattern and isinstance(text, str)):
            return text
        return self.pattern.sub(lambda found: self.words.get(found[0].lower(), "…"), text)

    def table(self, table: pd.DataFrame) -> pd.DataFrame:
        coded = {column: table[column].map(self.text) for column in table.columns.intersection(TYPED_COLUMNS)}
        for kind in table.columns.intersection(list(self.codes)):
            coded[kind] = table[kind].map(lambda name, codes=self.codes[kind]: codes.get(name, name))
        if "regions" in table and self.codes["region"]:
            coded["regions"] = table.regions.map(_places_alone)
        return table.assign(**coded)

    @property
    def key(self) -> pd.DataFrame:
        rows = [(code, kind, name) for kind, codes in self.codes.items() for name, code in codes.items()]
        return pd.DataFrame(rows, columns=["code", "kind", "name"])
