"""The blur of a slide as a picture."""

import numpy as np
import pandas as pd
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure

from ..focus.blur import Focus

SHADES = ["#0072b2", "#56b4e9", "#f0e442", "#d55e00", "#7a0177"]  # from sharp to blurred
RANGES = {"edge": (0.5, 4.5), "wavelet": (0, 255)}  # the ends of the colour scale, the same for all slides


def draw_focus(focus: Focus, figure: Figure) -> pd.DataFrame:
    """The map in mm, with the flagged regions named."""
    axes = figure.subplots()
    mm = (focus.slide.mpp or 1) / 1000
    (top, left) = np.multiply(focus.origin, mm)
    (low, high) = RANGES[focus.settings.method]
    height, width = np.multiply(focus.map.shape, focus.scale) * mm
    shades = LinearSegmentedColormap.from_list("blur", SHADES)
    image = axes.imshow(focus.map, shades, vmin=low, vmax=high, extent=(left, left + width, top + height, top))
    figure.colorbar(image, label=f"blur ({focus.unit})", shrink=0.7)
    for row, blurred in zip(focus.rows, focus.table.blurred, strict=True):
        if blurred and len(focus.rows) > 1:
            axes.text(row.geometry.centroid.x * mm, row.geometry.centroid.y * mm, row.name, ha="center", va="center")
    axes.set(title=focus.slide.name, xlabel="mm")
    return focus.table
