"""The stain vectors of a batch, from those of its slides, so that no one slide can move them."""

from typing import NamedTuple

import numpy as np

from ..base.errors import Refusal
from .dyes import degrees, held_near, unit
from .sampling import TissueSample
from .stain_sets import StainSet
from .vectors import Method, estimate_pair

ENOUGH = 60  # blocks of a stain that give a slide a full vote
FURTHEST = 12  # degrees from the bulk, or three times the batch's own spread, beyond which a slide does not belong
LEEWAY = 1.2  # degrees from the median of the slides


class Consensus(NamedTuple):
    """A batch's two vectors, whether each stain is present, and the name and fault of each slide that was left out."""

    pair: np.ndarray
    present: tuple[bool, bool]
    strays: list[tuple[str, str]]


def consensus_of(sample: TissueSample, method: Method) -> Consensus:
    """The vectors of the slides that belong, taken together, and held near the median of each slide's own.

    Together the slides show purer stains than most do alone, but one of them could then pull a vector its way.
    """
    slides = []
    for slide in sample.of_each_slide if len(sample.of_each_slide) > 1 else ():
        with Refusal():  # a slide with too little colour has no say
            if any(slide.cloud.present):
                slides.append(slide)
    if not slides:
        return Consensus(estimate_pair(sample.cloud, method), sample.cloud.present, [])
    pairs = np.array([estimate_pair(slide.cloud, method) for slide in slides])
    blocks = np.array([(slide.cloud.first.sum(), slide.cloud.second.sum()) for slide in slides])
    votes = np.minimum(blocks / ENOUGH, 1) * [slide.cloud.present for slide in slides]
    faults = _faults(pairs, votes, sample.stains)
    if len(faults) < len(slides):
        votes[list(faults)] = 0
    bulk = sample.part([crop for slide, vote in zip(slides, votes, strict=True) if vote.any() for crop in slide.crops])
    pair = estimate_pair(bulk.cloud, method).copy()
    for stain in np.flatnonzero(votes.any(axis=0)):
        median = _median(pairs[:, stain], votes[:, stain])
        pair[stain] = held_near(pair[stain], median, LEEWAY) if bulk.cloud.present[stain] else median
    present = bool(votes[:, 0].any()), bool(votes[:, 1].any())
    return Consensus(pair, present, [(slides[index].name, fault) for index, fault in sorted(faults.items())])


def _faults(pairs: np.ndarray, votes: np.ndarray, stains: StainSet) -> dict[int, str]:
    """Why each slide that does not belong does not, given every slide's vectors (n, 2, 3) and votes (n, 2)."""
    faults: dict[int, str] = {}
    counterstained = votes[:, 0] > 0
    if counterstained.any():
        faults = dict.fromkeys(np.flatnonzero(~counterstained).tolist(), f"It shows no {stains.names[0]}.")
        votes = votes * counterstained[:, None]
    for stain, name in enumerate(stains.names):
        for index, angle in _outliers(pairs[:, stain], votes[:, stain], stains.vectors[stain]).items():
            faults.setdefault(index, f"Its {name} is {angle:.0f}° from the colour that the other slides have.")
    return faults


def _outliers(vectors: np.ndarray, votes: np.ndarray, reference: np.ndarray) -> dict[int, float]:
    """The slides far from the most central one, with their angles. Of two, the one nearer the reference is central."""
    voters = np.flatnonzero(votes)
    if len(voters) < 2:
        return {}
    angles = degrees(vectors[voters, None], vectors[None, voters])
    central = np.argmin(angles @ votes[voters] + 0.01 * degrees(vectors[voters], reference))
    spread = np.sort(angles[central])[(len(voters) - 1) // 2]
    far = angles[central] > max(FURTHEST, 3 * spread)
    return dict(zip(voters[far].tolist(), angles[central, far].tolist(), strict=True))


def _median(vectors: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The geometric median, by Weiszfeld's iteration. Vectors within about a degree of it are simply averaged."""
    middle = unit(weights @ vectors)
    for _ in range(50):
        middle = unit(weights / np.maximum(np.linalg.norm(vectors - middle, axis=1), 0.02) @ vectors)
    return middle
