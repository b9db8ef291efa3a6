"""How far a profile and a transform can be trusted on this data."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple, get_args

import cv2
import numpy as np
import pandas as pd

from ..base.errors import IsostainError
from ..base.progress import report
from .comparison import gaps_between, held_out_amounts
from .curves import FITS
from .dyes import darkness, degrees
from .fitting import profile_of
from .matching import match
from .places import thinned
from .profile import Profile
from .sampling import TissueCrop, TissueSample
from .transform import Transform
from .vectors import Method

NEGATIVE = -0.02  # an amount below this is more than noise
RESAMPLES = 8
FEWEST_CORES = 20
FEWEST_OF_A_TYPE = 3


def quality(profile: Profile) -> dict[str, float]:
    """How well two stains describe the held-out pixels."""
    dark = darkness(profile.held_out, profile.white)
    amounts = dark @ profile.unmixing
    return {
        "explained_variance": 100 * float(1 - amounts[:, 2].var() / dark.var(axis=0).sum()),
        "residual": float(np.sqrt(np.mean(amounts[:, 2] ** 2))),
        **{
            f"negative_{name}": 100 * float(np.mean(amounts[:, at] < NEGATIVE)) for at, name in enumerate(profile.names)
        },
    }


class CropPair(NamedTuple):
    """A crop before and after a transform, and the correlation of their fine detail."""

    score: float
    before: np.ndarray
    after: np.ndarray


def structure_kept(sample: TissueSample, transform: Transform, most: int = 48) -> list[CropPair]:
    """Crops with much tissue, the worst kept first. Erased nuclei lower the score; a change of colour does not."""
    crops = sorted(sample.crops, key=lambda crop: -np.count_nonzero(crop.tissue))
    crops = [crop for crop in crops if np.count_nonzero(crop.tissue) >= np.count_nonzero(crops[0].tissue) / 2]
    found = []
    for index in thinned(np.arange(len(crops)), most):
        before = crops[index].pixels
        after = transform.pixels(before)
        one = _detail(before)
        other = _detail(after)
        score = np.sum(one * other) / max(np.sqrt(np.sum(one * one) * np.sum(other * other)), 1e-9)
        found.append(CropPair(float(score), before, after))
    return sorted(found, key=lambda each: each.score)


def _detail(pixels: np.ndarray) -> np.ndarray:
    grey = cv2.cvtColor(pixels, cv2.COLOR_RGB2GRAY).astype(np.float32)
    return np.asarray(cv2.blur(grey, (3, 3)) - cv2.blur(grey, (31, 31)))


def vector_spread(sample: TissueSample, method: Method) -> pd.DataFrame:
    """How many degrees each vector moves when it is estimated again from random halves of the crops."""
    whole = profile_of(sample, method, with_pixels=False)
    rng = np.random.default_rng(0)
    moves = []
    groups = _groups(sample)
    for done in range(RESAMPLES if len(groups) > 1 else 0):
        report("Resampling the reference", done, RESAMPLES)
        half = [crop for index in sorted(rng.permutation(len(groups))[: len(groups) // 2]) for crop in groups[index]]
        if again := _profile_if_any(sample.part(half), method, False):
            moves.append(degrees(again.vectors[:2], whole.vectors[:2]))
    angles = np.array(moves) if moves else np.full((1, 2), np.nan)
    return pd.DataFrame(
        {"stain": whole.names, "median_degrees": np.median(angles, axis=0), "most_degrees": angles.max(axis=0)}
    )


def rank_methods(source: TissueSample, target: TissueSample, controls: bool) -> pd.DataFrame:
    """Every vector method with every fit that is allowed, the best first.

    All are measured alike: the held-out pixels are normalised, then separated with the target's Macenko vectors. The
    rank is by the mean of KS and RMSE over both stains.
    """
    methods = get_args(Method)
    judge = profile_of(target, "macenko")
    sides = (source, profile_of(source, "macenko")), (target, judge)  # one pair of layouts is lined up only once
    rows = []
    wanted = judge.amounts(thinned(judge.held_out, 30_000))
    for done, method in enumerate(methods):
        report("Trying every method", done, len(methods))
        ours, theirs = (profile_of(each, method).replace(layouts=usual.layouts) for each, usual in sides)
        for fit in ["none", *FITS] if controls or not source.stains.has_chromogen else ["none"]:
            transform = match(ours, theirs, controls, fit)  # type: ignore[arg-type]
            found = judge.amounts(transform.pixels(thinned(ours.held_out, 30_000)))
            ks, rmse = np.mean(gaps_between(found, wanted), axis=0)
            rows.append(
                (method, fit, ks, rmse, quality(ours)["residual"], structure_kept(source, transform, 6)[0].score)
            )
    table = pd.DataFrame(rows, columns=["method", "fit", "ks", "rmse", "residual", "structure"])
    table = table.iloc[(table.ks + table.rmse).argsort(kind="stable")].reset_index(drop=True)
    table.insert(0, "rank", table.index + 1)
    return table


def settling(source: TissueSample, target: Profile, method: Method, controls: bool) -> pd.DataFrame:
    """The gap that is left, on all held-out crops, when the source is profiled from ever more of its cores.

    Cores are added so that the tissue types stay in proportion. The table is empty for a control that is no array.
    """
    groups = [group for group in _groups(source) if group[0].core]
    kinds = [_tissue(group) for group in groups]
    seen = Counter[str]()
    rng = np.random.default_rng(0)
    turn = np.zeros(len(groups))
    for index in rng.permutation(len(groups)):
        turn[index] = (seen[kinds[index]] + 0.5) / kinds.count(kinds[index])
        seen[kinds[index]] += 1
    order = np.lexsort((rng.random(len(groups)), turn))
    counts = np.unique(np.geomspace(min(3, len(groups)), len(groups), 8).round().astype(int)).tolist() if groups else []
    whole = profile_of(source, method)
    wanted = target.amounts(target.held_out)
    rows = []
    for done, count in enumerate(counts):
        report("Adding cores", done, len(counts))
        part = _profile_if_any(
            source.part([crop for index in sorted(order[:count]) for crop in groups[index]]), method, True
        )
        try:
            found = (
                held_out_amounts(whole, match(part.replace(layouts=whole.layouts), target, controls)) if part else None
            )
        except IsostainError:  # too few cores may lack a stain
            found = None
        gaps = [(np.nan, np.nan)] * 2 if found is None else gaps_between(found, wanted)
        rows += [(count, name, *each) for name, each in zip(whole.names, gaps, strict=True)]
    return pd.DataFrame(rows, columns=["cores", "stain", "ks", "rmse"])


def core_notes(sample: TissueSample) -> tuple[str, ...]:
    """What a control TMA lacks of the 20 cores, and 3 of each tissue type, that Van Eycke et al. found enough."""
    kinds = Counter(_tissue(group) for group in _groups(sample) if group[0].core)
    notes = []
    if 0 < kinds.total() < FEWEST_CORES:
        notes.append(f"Only {kinds.total()} cores were sampled; {FEWEST_CORES} or more are advised.")
    if few := [f"{kind} ({count})" for kind, count in kinds.items() if kind and count < FEWEST_OF_A_TYPE]:
        notes.append(f"Fewer than {FEWEST_OF_A_TYPE} cores were sampled of: {', '.join(few)}.")
    return tuple(notes)


def _groups(sample: TissueSample) -> list[list[TissueCrop]]:
    """The crops of each core, or else each crop alone."""
    groups: dict[object, list[TissueCrop]] = {}
    for crop in sample.crops:
        groups.setdefault((id(crop.slide), crop.core.name) if crop.core else crop, []).append(crop)
    return list(groups.values())


def _tissue(group: Sequence[TissueCrop]) -> str:
    return str(group[0].core.details.get("tissue") or "") if group[0].core else ""


def _profile_if_any(sample: TissueSample, method: Method, with_pixels: bool) -> Profile | None:
    try:
        return profile_of(sample, method, with_pixels) if len(sample.darkness) else None
    except IsostainError:
        return None
