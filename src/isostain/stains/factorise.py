"""Non-negative factorisation of colours into two stains.

With two stains each pixel's amounts have a closed form, so the alternation is exact, needs no random start and gives
the same answer on every run.
"""

import numpy as np

from .dyes import unit

ROUNDS = 400
SETTLED = 2e-6
RIDGE = 1e-9


def factorise(dark: np.ndarray, start: np.ndarray, l1: float = 0, squared_l1: float = 0) -> np.ndarray:
    """Unit vectors W (2, 3) minimising ½‖X − HW‖² + l1 Σ‖h‖₁ + ½ squared_l1 Σ‖h‖₁² with W, H ≥ 0.

    Holding the vectors at unit length does the job of the ‖W‖² penalty in sparse NMF: it fixes their scale.
    """
    vectors = unit(np.array(start, float))
    colours = np.ascontiguousarray(dark.T, np.float32)
    for _ in range(ROUNDS):
        gram = (vectors @ vectors.T + squared_l1).astype(np.float32)
        amounts = non_negative_pair(gram, vectors.astype(np.float32) @ colours - np.float32(l1))
        cross = (amounts @ amounts.T).astype(float)
        target = (amounts @ colours.T).astype(float)
        last = vectors.copy()
        for _ in range(5):
            for stain in (0, 1):
                moved = (target[stain] - cross[stain, 1 - stain] * vectors[1 - stain]).clip(0)
                if moved.any():
                    vectors[stain] = moved / np.sqrt(moved @ moved)
        if np.abs(vectors - last).max() < SETTLED:
            break
    return vectors


def non_negative_pair(gram: np.ndarray, right: np.ndarray) -> np.ndarray:
    """For each column b of `right` (2, n), the h ≥ 0 that minimises ½ hᵀGh − bᵀh."""
    (a, c), (_, b) = gram
    second = np.maximum((a * right[1] - c * right[0]) / max(a * b - c * c, RIDGE), 0)
    first = np.maximum((right[0] - c * second) / a, 0)
    return np.stack([first, np.maximum((right[1] - c * first) / b, 0)])


def nndsvd(dark: np.ndarray) -> np.ndarray:
    """Boutsidis and Gallopoulos's start: the first singular vector, and the stronger signed part of the second."""
    left, _, right = np.linalg.svd(dark, full_matrices=False)
    parts = [((sign * left[:, 1]).clip(0), (sign * right[1]).clip(0)) for sign in (1, -1)]
    _, second = max(parts, key=lambda part: float(np.linalg.norm(part[0]) * np.linalg.norm(part[1])))
    return np.stack([np.abs(right[0]), second])
