"""The pixel cloud, in the plane of the two stains."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..stains.dyes import colour_of, darkness
from ..stains.places import thinned
from ..stains.profile import Profile
from .style import GREY, ORANGE, RED, SKY, capitalised

DOTS = 4000


def draw_vectors(profile: Profile, figure: Figure) -> pd.DataFrame:
    """Pixels in their own colours, with the two vectors at their true angle."""
    axes = figure.subplots()
    pixels = thinned(profile.held_out, DOTS)
    first, second, normal = profile.vectors
    along = (first + second) / np.linalg.norm(first + second)
    plane = np.column_stack([along, np.cross(along, normal)])
    points = darkness(pixels, profile.white) @ plane
    reach = max(0.3, float(np.quantile(points[:, 0], 0.995))) if len(points) else 1.0
    _scatter(axes, points, pixels)
    for name, vector in zip(profile.names, profile.vectors, strict=False):
        tip = reach * 1.05 * vector @ plane
        absent = name in profile.absent
        axes.plot(
            *np.column_stack([(0, 0), tip]),
            color=colour_of(0.5 * vector, np.full(3, 255)) / 255,
            lw=2,
            ls=":" if absent else "-",
        )
        axes.annotate(f"{name} (absent)" if absent else name, tip, ha="right", va="bottom" if tip[1] > 0 else "top")
    height = reach * 1.45 * abs(first @ plane[:, 1])
    axes.set(xlim=(0, reach * 1.05), ylim=(-height, height), xlabel="Staining darkness", ylabel="Towards one stain")
    return _numbers(points, pixels, ["darkness", "across"])


def draw_amounts(profile: Profile, pixels: np.ndarray, axes: Axes, reach: np.ndarray | None = None) -> pd.DataFrame:
    """Pixels by their amounts of the two stains. With the right vectors the cloud's edges lie on the axes."""
    pixels = thinned(pixels, DOTS)
    points = (darkness(pixels, profile.white) @ profile.unmixing)[:, :2]
    reach = np.maximum(np.quantile(points, 0.997, axis=0) * 1.1, 0.3) if reach is None else reach
    _scatter(axes, points, pixels)
    axes.axhline(0, color=GREY, lw=0.7)
    axes.axvline(0, color=GREY, lw=0.7)
    first, second = map(capitalised, profile.names)
    axes.set(xlim=(-0.15 * reach[0], reach[0]), ylim=(-0.15 * reach[1], reach[1]), xlabel=first, ylabel=second)
    return _numbers(points, pixels, list(profile.names))


def _scatter(axes: Axes, points: np.ndarray, pixels: np.ndarray) -> None:
    """Dark pixels are lightened and pale ones darkened, so that both show on either theme."""
    grey = pixels.mean(axis=1, keepdims=True)
    colours = (1.4 * (pixels - grey) + 105 + 0.33 * grey).clip(0, 255) / 255
    axes.scatter(points[:, 0], points[:, 1], c=colours, s=4, linewidths=0, rasterized=True)


def _numbers(points: np.ndarray, pixels: np.ndarray, names: list[str]) -> pd.DataFrame:
    return pd.DataFrame(points, columns=names).assign(red=pixels[:, 0], green=pixels[:, 1], blue=pixels[:, 2])


def draw_thresholds(
    profile: Profile, pixels: np.ndarray, thresholds: Callable[[], Any], figure: Figure
) -> pd.DataFrame:
    """The H–DAB cloud with the lines that sort it. Each line's gid is the name of its threshold."""
    axes = figure.subplots()
    numbers = draw_amounts(profile, pixels, axes)
    for name, colour in (("dab", RED), ("factor", ORANGE), ("haematoxylin", SKY)):
        axes.plot([], [], color=colour, lw=2, gid=name)
    axes.text(0.17, 0.98, "positive", transform=axes.transAxes, va="top")
    axes.text(0.99, 0.01, "negative nuclei", transform=axes.transAxes, ha="right", va="bottom")
    place_thresholds(figure, thresholds())
    return numbers


def place_thresholds(figure: Figure, thresholds: Any) -> None:
    axes = figure.axes[0]
    (left, right) = axes.get_xlim()
    (bottom, top) = axes.get_ylim()
    corner = min(right, thresholds.dab / max(thresholds.factor, 1e-6))
    end = min(right, top / max(thresholds.factor, 1e-6))
    blue = thresholds.haematoxylin
    ends = {
        "dab": ([left, corner], [thresholds.dab] * 2),
        "factor": ([corner, end], [thresholds.dab, max(thresholds.dab, end * thresholds.factor)]),
        "haematoxylin": ([blue] * 2, [bottom, max(thresholds.dab, blue * thresholds.factor)]),
    }
    for line in axes.lines:
        if line.get_gid() in ends:
            line.set_data(*ends[str(line.get_gid())])
