"""The published scales for nuclear markers, as functions of whole counts so that every boundary is exact."""

import math
from bisect import bisect_left
from collections.abc import Sequence
from fractions import Fraction

Z95 = 1.959963984540054


def wilson(positive: int, total: int) -> tuple[float, float]:
    """Wilson's 95 % interval of a share, in percent."""
    middle = (positive + Z95**2 / 2) / (total + Z95**2)
    half = Z95 * math.sqrt(positive * (total - positive) / total + Z95**2 / 4) / (total + Z95**2)
    return 100 * (middle - half) if positive else 0.0, 100 * (middle + half) if positive < total else 100.0


def h_score(counts: Sequence[int]) -> float:
    """The sum of each grade times its percent, 0 to 300. `counts` are the nuclei of grades 0 to 3."""
    return 100 * _weighted(counts) / sum(counts)


def allred_proportion(positive: int, total: int) -> int:
    """0 for none, 1 under 1 %, 2 for 1 to 10 %, 3 up to a third, 4 up to two thirds, and 5 above."""
    share = Fraction(positive, total)
    if share < Fraction(1, 100):
        return 1 if positive else 0
    return 2 + bisect_left([Fraction(1, 10), Fraction(1, 3), Fraction(2, 3)], share)


def allred_intensity(counts: Sequence[int]) -> int:
    """The mean grade of the positive nuclei, with halves rounded up; 0 if there are none."""
    positive = sum(counts[1:])
    return (2 * _weighted(counts) + positive) // (2 * positive) if positive else 0


def receptor_category(positive: int, total: int, low_positive: bool) -> str:
    """ASCO/CAP: under 1 % is negative. For ER, but not PR, 1 to 10 % is low positive."""
    if 100 * positive < total:
        return "negative"
    return "low positive" if low_positive and 10 * positive <= total else "positive"


def ki67_category(positive: int, total: int, cutoff: float | None = None) -> str:
    """Low up to 5 % and high from 30 %, as the International Ki67 Working Group has it; or high from one cutoff."""
    percent = Fraction(100 * positive, total)
    if cutoff is not None:
        return "high" if percent >= Fraction(str(cutoff)) else "low"
    return "low" if percent <= 5 else "high" if percent >= 30 else "intermediate"


def _weighted(counts: Sequence[int]) -> int:
    return sum(grade * count for grade, count in enumerate(counts))
