"""The DAB of nuclei with its thresholds, and the examples that a texture is most like."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..scoring.nuclei.grading import GRADE_COLOURS, GRADES, Grading

BINS = 80


def draw_dab(dab: np.ndarray, grading: Callable[[], Grading], figure: Figure) -> pd.DataFrame:
    """A histogram with a line for each threshold, whose gid is the grade that starts there."""
    top = max(1.25 * grading().strong, float(np.quantile(dab, 0.995)) if len(dab) else 0, 0.8)
    counts, edges = np.histogram(np.clip(dab, 0, top), BINS, (0, top))
    axes = figure.subplots()
    for name, colour in zip(GRADES, np.divide(GRADE_COLOURS, 255), strict=True):
        axes.stairs(counts, edges, fill=True, color=colour, label=name)
    for name, colour in zip(GRADES[1:], np.divide(GRADE_COLOURS[1:], 255), strict=True):
        axes.axvline(0, color=colour, lw=2, gid=name)
    # Negative nuclei crowd the first bins, and would flatten the rest.
    axes.set_yscale("function", functions=(lambda count: np.sqrt(np.abs(count)), np.square))
    axes.set(xlim=(0, top), ylim=(0, 1.1 * counts.max(initial=1)), xlabel="DAB of the graded part", ylabel="cells")
    axes.locator_params(axis="y", nbins=3)
    vars(axes)["counts"] = counts, edges
    place_grades(figure, grading())
    return pd.DataFrame({"dab_from": edges[:-1], "dab_to": edges[1:], "nuclei": counts})


def place_grades(figure: Figure, grading: Grading) -> None:
    axes: Any = figure.axes[0]
    counts, edges = axes.counts
    grades = grading.of((edges[:-1] + edges[1:]) / 2)
    for grade, bars in enumerate(axes.patches):
        bars.set_data(counts * (grades == grade))
    for line in axes.lines:
        line.set_xdata([getattr(grading, line.get_gid())] * 2)


def draw_nearest(textures: Any, row: int, figure: Figure) -> pd.DataFrame:
    """One image or region, beside the examples that it is most like."""
    answer = textures.table.iloc[row]
    model = textures.model
    nearest = textures.nearest[row]
    pictures = [(textures.thumbnails[row], f"this: {answer.label or 'no answer'}", "")]
    pictures += [(model.thumbnails[at], model.neighbours.labels[at], model.names[at]) for at in nearest if at >= 0]
    for axes, (pixels, title, name) in zip(figure.subplots(1, len(pictures), squeeze=False)[0], pictures, strict=True):
        axes.imshow(pixels)
        axes.set(xticks=[], yticks=[], title=title[:16], xlabel=name[:14])
    return textures.table.iloc[[row]]
