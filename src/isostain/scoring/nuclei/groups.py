"""Regions that are scored together, such as the cores of one case."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from ...slides.regions import Region


def cases_of(rows: Sequence[Region]) -> tuple[pd.DataFrame, list[list[int]]]:
    """Each case that the regions' details name, by tissue type if they have one, and the positions of its regions."""
    groups: dict[tuple[object, object], list[int]] = {}
    for index, row in enumerate(rows):
        if row.details.get("case") not in (None, ""):
            groups.setdefault((row.details["case"], row.details.get("tissue") or ""), []).append(index)
    names = pd.DataFrame(list(groups), columns=["case", "tissue"])
    return names if names.tissue.ne("").any() else names[["case"]], list(groups.values())


def members_together(members: Sequence[np.ndarray], group: Sequence[int]) -> np.ndarray:
    """The members of some regions, each once."""
    if len(group) == 1:
        return members[group[0]]
    together = np.zeros(max(members[index].max(initial=-1) for index in group) + 1, bool)
    if len(together) > 16 * sum(len(members[index]) for index in group):  # a few cores of a large array
        return np.unique(np.concatenate([members[index] for index in group]))
    for index in group:
        together[members[index]] = True
    return np.flatnonzero(together)
