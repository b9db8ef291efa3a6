"""Telling a name that was typed another way from a slip."""

import re
from collections.abc import Iterable
from itertools import pairwise

from ..base.errors import IsostainError
from ..base.sheets import fold
from ..scoring.presets import preset_for

LOOKALIKES = str.maketrans("l1o", "ii0")
# Shorter names are left alone, for p35 is a marker as much as p53 is.
OFTEN_MISTYPED = ("Ki67", "MIB-1", "HER2", "PD-L1")


def batch_key(name: str) -> str:
    """What counts in a batch's name: lot A is Lot  a, but 1-11 is not 11-1."""
    return "".join(name.casefold().split())


def marker_key(name: str) -> str:
    """What counts in a marker's name: Ki-67 is ki67, but CD4+ is not CD4."""
    return batch_key(name).replace("-", "")


def marker_as_spelt(name: str, used: Iterable[str]) -> str:
    """A marker's name as the study spells it already, or else as it was typed."""
    alike = [each for each in used if marker_key(each) == marker_key(name)]
    if alike:
        return name if name in alike else alike[0]
    check_marker_name(name)
    return name


def marker_among(name: str, used: Iterable[str]) -> str:
    """The one of a study's markers that a name means, as MIB-1 means Ki67."""
    used = list(used)
    spelt = marker_as_spelt(name, used)
    if spelt in used or not name or not used:
        return spelt
    preset = preset_for(name)
    alike = [each for each in used if preset and preset_for(each) == preset]
    if len(alike) == 1:
        return alike[0]
    named = ", ".join(filter(None, alike or used))
    remedy = f"Choose one of: {named}." if named else "Give the slides their marker first."
    raise IsostainError(f"No slide of the study has the marker {name!r}. {remedy}")


def check_marker_name(name: str) -> None:
    """Any marker may be scored by area. A slip in a clinical marker's name would drop its scores, so it is refused."""
    if preset_for(name):
        return
    typed = fold(name.partition("(")[0])
    for known in OFTEN_MISTYPED:
        wanted = fold(known)
        same_letters = sorted(typed.translate(LOOKALIKES)) == sorted(wanted.translate(LOOKALIKES))
        doubled = any(typed == wanted[: at + 1] + wanted[at:] for at in range(len(wanted)))
        words = re.findall(r"[^\W_]+", name.casefold())
        is_mentioned = wanted in (*words, *map("".join, pairwise(words)))
        if same_letters or doubled or is_mentioned:
            raise IsostainError(
                f"The marker {name!r} is unknown. Write {known} if that is meant, with any clone in brackets."
            )
