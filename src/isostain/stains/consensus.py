"""The stain vectors of a batch, from those of its slides, so that no one slide can move them."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .dyes import degrees, unit
from .stain_sets import StainSet

ENOUGH = 300  # blocks of a stain that give a slide a full vote
FURTHEST = 12  # degrees from the bulk, or three times the batch's own spread, beyond which a slide does not belong


class SlideVectors(NamedTuple):
    """One slide's two vectors (2, 3), and how many blocks show each stain; 0 for a stain that is absent."""

    name: str
    pair: np.ndarray
    blocks: tuple[int, int]


class Consensus(NamedTuple):
    """A batch's two vectors, whether each stain is present, and the name and fault of each slide that was left out."""

    pair: np.ndarray
    present: tuple[bool, bool]
    strays: list[tuple[str, str]]


def consensus_of(slides: Sequence[SlideVectors], stains: StainSet) -> Consensus:
    """Each vector is the median of the slides that show that stain, less those that do not belong."""
    pairs = np.array([slide.pair for slide in slides])
    votes = np.minimum(np.array([slide.blocks for slide in slides]) / ENOUGH, 1)
    faults: dict[int, str] = {}
    uncounterstained = np.flatnonzero(votes[:, 0] == 0)
    if len(uncounterstained) < len(slides):
        faults = dict.fromkeys(uncounterstained.tolist(), f"It shows no {stains.names[0]}.")
        votes[uncounterstained] = 0
    for stain, name in enumerate(stains.names):
        for index, angle in _outliers(pairs[:, stain], votes[:, stain], stains.vectors[stain]).items():
            faults.setdefault(index, f"Its {name} is {angle:.0f}° from the colour that the other slides have.")
    kept = np.array([index not in faults for index in range(len(slides))])
    pair = stains.vectors[:2].copy()
    for stain in (0, 1):
        weights = votes[:, stain] * kept if votes[kept, stain].any() else votes[:, stain]
        if weights.any():
            pair[stain] = _median(pairs[:, stain], weights)
    present = bool(votes[:, 0].any()), bool(votes[:, 1].any())
    return Consensus(pair, present, [(slides[index].name, fault) for index, fault in sorted(faults.items())])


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
