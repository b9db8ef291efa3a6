"""Estimating two stain vectors from a cloud of colours. docs/methods/normalisation.md has the formulas."""

from collections.abc import Callable
from typing import Literal

import cv2
import numpy as np

from .cloud import ColourCloud
from .dyes import basis, colour_of, darkness, degrees, held_near, norm, unit
from .factorise import factorise, nndsvd
from .places import thinned
from .stain_sets import CLOSEST, StainSet

Method = Literal["macenko", "li", "li-nmf", "snmf", "li-snmf", "vahadane", "textbook"]
FURTHEST = 25  # degrees from the textbook's vector
FACTORISED = 25_000
SPARSITY = 0.01
VAHADANE_SPARSITY = 0.02 / np.log(10)  # 0.02 in the natural-log units of the paper


def macenko(cloud: ColourCloud) -> np.ndarray:
    """The edges of the cloud in its main plane (Macenko et al., ISBI 2009).

    A chromogen is taken from its own blocks alone, so that it is found however rare.
    """
    dark = cloud.darkness
    textbook = cloud.stains.vectors
    _, axes = np.linalg.eigh(dark.T @ dark)
    along = axes[:, 2] * np.sign(axes[:, 2].sum())
    across = axes[:, 1] * np.sign(axes[:, 1] @ (textbook[1] - textbook[0]))
    angles = np.arctan2(dark @ across, dark @ along)
    if not cloud.stains.has_chromogen:
        edges = np.quantile(angles, [0.01, 0.99])
    else:  # each edge from its own stain's blocks, so that neither moves with the share of positive tissue
        strength = norm(dark)
        blue = cloud.first & (strength >= np.median(strength[cloud.first]))  # noise widens the angles of pale blocks
        edges = np.array([np.quantile(angles[blue], 0.03), np.quantile(angles[cloud.second], 0.95)])
    return np.outer(np.cos(edges), along) + np.outer(np.sin(edges), across)


def li(cloud: ColourCloud) -> np.ndarray:
    """Two-means on the circle of hues, weighted by saturation; each cluster's mean colour is a stain."""
    dark = _balanced(cloud)
    hues, saturation, value = cv2.cvtColor((10**-dark).astype(np.float32)[None], cv2.COLOR_RGB2HSV)[0].T
    points = np.exp(1j * np.radians(hues))
    start = colour_of(cloud.stains.vectors[:2] * 0.5, np.full(3, 255)).astype(np.float32)
    centres = np.exp(1j * np.radians(cv2.cvtColor(start[None], cv2.COLOR_RGB2HSV)[0, :, 0]))
    for _ in range(20):
        nearest = (points[:, None] * centres.conj()).real.argmax(axis=1)
        weights = saturation * (nearest == np.arange(2)[:, None]) + 1e-9
        centres = np.exp(1j * np.angle(weights @ points))
    means = [
        np.degrees(np.angle(centres)) % 360,
        *(weights @ each / weights.sum(axis=1) for each in (saturation, value)),
    ]
    colours = cv2.cvtColor(np.column_stack(means).astype(np.float32)[None], cv2.COLOR_HSV2RGB)[0]
    return darkness(colours * 255, np.full(3, 255)).astype(float)


def li_nmf(cloud: ColourCloud) -> np.ndarray:
    """Non-negative factorisation, started from `li`."""
    return factorise(_balanced(cloud), li(cloud))


def snmf(cloud: ColourCloud) -> np.ndarray:
    """Sparse non-negative factorisation, as Van Eycke et al. (Scientific Reports, 2017) compare it."""
    dark = _balanced(cloud)
    return factorise(dark, nndsvd(dark), squared_l1=SPARSITY)


def li_snmf(cloud: ColourCloud) -> np.ndarray:
    """The same, started from `li`."""
    return factorise(_balanced(cloud), li(cloud), squared_l1=SPARSITY)


def vahadane(cloud: ColourCloud) -> np.ndarray:
    """Factorisation with an L1 penalty on the amounts (Vahadane et al., IEEE TMI 2016)."""
    return factorise(_balanced(cloud), cloud.stains.vectors[:2], l1=VAHADANE_SPARSITY)


def _balanced(cloud: ColourCloud) -> np.ndarray:
    """Blocks for the clustering methods, with up to half kept for the second stain so that a rare one has a say."""
    second = thinned(cloud.darkness[cloud.second], FACTORISED // 2)
    if not cloud.stains.has_chromogen or len(second) > len(cloud.darkness) / 5:
        return thinned(cloud.darkness, FACTORISED)
    return np.vstack([thinned(cloud.darkness[~cloud.second], min(FACTORISED // 2, 4 * len(second))), second])


METHODS: dict[str, Callable[[ColourCloud], np.ndarray]] = {
    "macenko": macenko, "li": li, "li-nmf": li_nmf, "snmf": snmf, "li-snmf": li_snmf, "vahadane": vahadane,
}  # fmt: skip


def estimate_pair(cloud: ColourCloud, method: Method) -> np.ndarray:
    """The two vectors (2, 3) as a method finds them. An absent stain has the textbook's."""
    textbook = cloud.stains.vectors[:2]
    if method == "textbook" or not any(cloud.present):
        return textbook
    if all(cloud.present):
        return _assigned(unit(METHODS[method](cloud).clip(0)), textbook)
    pair = textbook.copy()
    only = cloud.present.index(True)
    pair[only] = _single(cloud.darkness[cloud.second if only else cloud.first & ~cloud.second])
    return pair


def plausible_vectors(pair: np.ndarray, stains: StainSet) -> tuple[np.ndarray, list[str]]:
    """The (3, 3) stain matrix of an estimated pair, and a note for each vector that had to be changed."""
    textbook = stains.vectors[:2]
    pair = pair.copy()
    notes = []
    for stain, name in enumerate(stains.names):
        if (off := degrees(pair[stain], textbook[stain])) > FURTHEST:
            pair[stain] = held_near(pair[stain], textbook[stain], FURTHEST)
            notes.append(f"The {name} vector lay {off:.0f}° from the textbook's and was held at {FURTHEST}°.")
    if degrees(*pair) < CLOSEST:
        pair = textbook
        notes.append("The two stains could not be told apart; the textbook vectors stand in.")
    return basis(pair), notes


def _single(dark: np.ndarray) -> np.ndarray:
    """The colour of the only stain, from its darker blocks, where the tissue's own tint matters least."""
    strength = norm(dark)
    return unit(np.median(unit(dark[strength >= np.quantile(strength, 0.75)]), axis=0))


def _assigned(pair: np.ndarray, textbook: np.ndarray) -> np.ndarray:
    """The pair in the order that fits the textbook's best as a whole, even if both are nearest the same stain."""
    return pair if (pair[0] - pair[1]) @ (textbook[0] - textbook[1]) >= 0 else pair[::-1].copy()
