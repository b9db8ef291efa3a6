"""QuPath's stain string: the JSON that its ``setColorDeconvolutionStains`` takes."""

import json
import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..base.errors import IsostainError
from .dyes import basis, degrees
from .stain_sets import STAIN_SETS, StainSet, stains_named

MOST_CHARACTERS = 1_000_000
STAIN_STRING = re.compile(r"\{[^{}]*\}")
QUPATH_NAMES = {"haematoxylin": "Hematoxylin", "eosin": "Eosin"}
HAEMATOXYLIN = re.compile(r"h|ha?ematox[iy]lin.*")
RESIDUAL = 5  # degrees from the cross product within which a third vector is no stain


class QuPathStains(NamedTuple):
    stains: StainSet
    vectors: np.ndarray
    white: np.ndarray


def stain_string(name: str, names: Sequence[str], vectors: np.ndarray, white: np.ndarray) -> str:
    fields = {"Name": name}
    for number, (stain, vector) in enumerate(zip(names, vectors, strict=False), start=1):
        fields[f"Stain {number}"] = QUPATH_NAMES.get(stain, stain)
        fields[f"Values {number}"] = " ".join(f"{value:.5f}" for value in vector)
    fields["Background"] = " ".join(f"{value:.0f}" for value in white)
    return json.dumps(fields)


def read_stain_string(text: str) -> QuPathStains:
    """The stains of a string, alone or among the lines of a script. Of several, the last holds, as in QuPath."""
    if len(text) > MOST_CHARACTERS:
        raise IsostainError(f"This text has over {MOST_CHARACTERS:,} characters. Give the line that sets the stains.")
    try:
        fields = _last_fields(text)
        names = [fields["stain 1"], fields["stain 2"]]
        pair = np.array([_three_numbers(fields["values 1"]), _three_numbers(fields["values 2"])])
        white = _three_numbers(fields["background"])
        third = _three_numbers(fields["values 3"]) if "values 3" in fields else np.zeros(3)
        if not pair.any(axis=1).all() or degrees(pair[0], pair[1]) < 1:
            raise ValueError("the two stains are one")
    except (KeyError, ValueError, RecursionError):
        raise IsostainError(
            "This is not a QuPath stain string: it needs Stain 1, Values 1, Stain 2, Values 2 and Background, "
            "with three numbers each. Copy it from QuPath's workflow."
        ) from None
    if third.any() and RESIDUAL < degrees(third, basis(pair)[2]) < 180 - RESIDUAL:
        raise IsostainError(
            f"This string has a third stain, {fields.get('stain 3') or 'with no name'}. Only two stains can be "
            "separated here, and leaving one out would change the amounts of the others. Give a string of two."
        )
    if HAEMATOXYLIN.fullmatch(names[1].casefold()):
        names = names[::-1]
        pair = pair[::-1]
    return QuPathStains(_stain_set(names, pair), basis(pair), white)


def _last_fields(text: str) -> dict[str, str]:
    """The entries of the last stain string outside comments, under keys in lower case."""
    text = "\n".join(line for line in text.splitlines() if not line.lstrip().startswith("//"))
    strings = [each for each in STAIN_STRING.findall(text) if "values 1" in each.casefold()]
    if not strings:
        raise ValueError("no stain string")
    last = strings[-1]
    if last.lstrip("{ ").startswith('\\"'):  # inside a double-quoted string of the script
        last = last.replace('\\"', '"')
    return {key.strip().casefold(): str(value).strip() for key, value in json.loads(last).items()}


def _three_numbers(text: str) -> np.ndarray:
    """Numbers between spaces, with decimal points or commas; or between commas, with decimal points."""
    words = [word.rstrip(",;").replace(",", ".") for word in text.strip("[] ").split()]
    numbers = np.array(words if len(words) == 3 else text.split(","), float)
    if numbers.shape != (3,) or not np.isfinite(numbers).all():
        raise ValueError("not three numbers")
    return numbers


def _stain_set(names: Sequence[str], pair: np.ndarray) -> StainSet:
    """One of ours where the names say so, and otherwise a pair of the user's own."""
    if not HAEMATOXYLIN.fullmatch(names[0].casefold()):
        if stains_named(names[0]) and not stains_named(names[1]):  # the chromogen was given first
            raise IsostainError(f"Stain 1 must be the counterstain, and is {names[0]}. Swap the two stains.")
        return StainSet.of_pair((names[0], names[1]), pair)
    if known := stains_named(names[1]):
        return STAIN_SETS[known]
    return StainSet.of_pair(("haematoxylin", names[1]), pair)
