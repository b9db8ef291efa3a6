"""Curves that map one batch's amounts of a stain onto another's."""

from collections.abc import Callable
from typing import Literal, Self

import numpy as np
from pydantic import model_validator

from ..base.values import Floats, Value

Fit = Literal["auto", "none", "p99", "khan", "linear", "bspline"]
QUANTILES = (np.arange(1000) + 0.5) / 1000
POINTS = 129
SPLINES = 100
SLOPES = 0.2, 5.0  # no batch differs more, and a steeper curve would turn noise into stain
SMOOTHING = 2e-4
SHARE_DOUBT = 0.1  # how much two sections differ in their stained share
AMOUNT_DOUBT = 0.01  # and in an amount
DARKEST = 8.0  # above any amount that 8 bits can show


class Curve(Value):
    """Straight pieces through points that start at (0, 0). Below zero and past the last point the slope is one."""

    x: Floats
    y: Floats

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.x.ndim != 1 or self.x.shape != self.y.shape or len(self.x) < 2 or self.x[0] or self.y[0]:
            raise ValueError("a curve needs two or more points, starting at (0, 0)")
        if np.diff(self.x).min() <= 0 or np.diff(self.y).min() < 0:
            raise ValueError("a curve must rise")
        return self

    def __call__(self, amounts: np.ndarray) -> np.ndarray:
        return np.asarray(amounts + np.interp(amounts, self.x, self.y - self.x))

    @property
    def inverse(self) -> "Curve":
        """The curve that undoes this one. A level piece goes back to its start."""
        y, first = np.unique(self.y, return_index=True)
        return Curve(x=y, y=self.x[first]) if len(y) > 1 else _line(1)


def _line(slope: float) -> Curve:
    return Curve(x=[0, DARKEST], y=[0, round(DARKEST * float(np.clip(slope, *SLOPES)), 6)])


def p99(source: np.ndarray, target: np.ndarray) -> Curve:
    """Scale by the ratio of the 99th percentiles."""
    return _line(np.quantile(target, 0.99) / np.quantile(source, 0.99))


def linear(source: np.ndarray, target: np.ndarray) -> Curve:
    """The least-squares line through zero on the Q–Q pairs."""
    x, y = (np.quantile(each, QUANTILES).clip(0) for each in (source, target))
    return _line(x @ y / (x @ x))


def bspline(source: np.ndarray, target: np.ndarray) -> Curve:
    """Monotone B-spline regression on the Q–Q pairs.

    The slope is a sum of quadratic B-splines with bounded weights, so the curve is cubic, rises and starts at zero.
    Where pixels are sparse, as between negative and positive nuclei, a few more positive cells in one section move a
    quantile far. Those pairs count for less, so that the curve does not turn such a difference into stain.
    """
    from scipy.interpolate import BSpline
    from scipy.optimize import lsq_linear

    x, y = (np.quantile(each, QUANTILES) for each in (source, target))
    doubt = SHARE_DOUBT * np.minimum(QUANTILES, 1 - QUANTILES) * np.gradient(x + y, QUANTILES) / 2
    x, y, trust = (each[x > 0] for each in (x, y.clip(0), AMOUNT_DOUBT / np.hypot(AMOUNT_DOUBT + 0.02 * x, doubt)))
    grid = _grid(x[-2] if len(x) > 1 else x[-1])
    x, y, trust = (each[x <= grid[-1]] for each in (x, y, trust))
    knots = np.r_[0, 0, _grid(grid[-1], SPLINES - 1), grid[-1], grid[-1]]
    rises = BSpline(knots, np.eye(SPLINES), 2).antiderivative()
    bends = np.diff(np.eye(SPLINES), axis=0) * np.sqrt(SMOOTHING * SPLINES)
    design = np.vstack([rises(x) * trust[:, None], bends])
    wanted = np.r_[y * trust, np.zeros(SPLINES - 1)]
    orthogonal, triangle = np.linalg.qr(design)
    weights = lsq_linear(triangle, orthogonal.T @ wanted, SLOPES, method="bvls").x
    return _through(grid, rises(grid) @ weights)


def khan(source: np.ndarray, target: np.ndarray) -> Curve:
    """A smooth curve through the 5th, 50th and 95th percentiles of background, other and stained pixels.

    Khan et al. find the three classes with a trained classifier. Here they are the source's three k-means clusters of
    this stain's amount, and the target's pixels of the same ranks.
    """
    from scipy.interpolate import PchipInterpolator

    amounts = np.quantile(source, QUANTILES)
    centres = np.linspace(amounts[50], amounts[990], 3)
    for _ in range(30):
        cuts = np.r_[0, np.searchsorted(amounts, (centres[1:] + centres[:-1]) / 2).clip([1, 2], [997, 998]), 1000]
        cuts[2] = max(cuts[2], cuts[1] + 1)
        centres = np.add.reduceat(amounts, cuts[:-1]) / np.diff(cuts)
    ranks = (cuts[:-1, None] + np.outer(np.diff(cuts), [0.05, 0.5, 0.95])).ravel() / 1000
    x, y = (np.quantile(each, ranks) for each in (source, target))
    x, first = np.unique(np.r_[0, x[x > 0]], return_index=True)
    y = np.r_[0, y[len(y) - first[-1] :].clip(0)][first] if len(x) > 1 else x
    return _through(_grid(x[-1]), PchipInterpolator(x, y)(_grid(x[-1]))) if len(x) > 1 else _line(1)


def _grid(top: float, count: int = POINTS) -> np.ndarray:
    """Points that are denser near zero, where most pixels lie."""
    return top * np.linspace(0, 1, count) ** 1.5


def _through(x: np.ndarray, y: np.ndarray) -> Curve:
    steps = np.diff(y).clip(*np.outer(SLOPES, np.diff(x)))
    return Curve(x=x.round(7), y=np.r_[0, steps.cumsum()].round(7))


FITS: dict[str, Callable[[np.ndarray, np.ndarray], Curve]] = {
    "p99": p99, "khan": khan, "linear": linear, "bspline": bspline,
}  # fmt: skip
