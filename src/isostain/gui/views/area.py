"""Area scores as layers."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib import colormaps

from ...base.tables import shown_heading
from ...plots.lettering import LegendEntry
from ...scoring.area.kernel import NEGATIVE, OTHER, POSITIVE
from ...scoring.area.masks import class_labels, region_labels
from ...scoring.area.scores import AreaScores, PixelRule
from ...slides.regions import Region
from ...slides.slide import Slide
from .overlays import LEGEND_KEY, put_labels

CLASSES = {POSITIVE: ("positive", "#e8321e"), NEGATIVE: ("negative", "#1e64e8"), OTHER: ("other tissue", "#f0e44255")}
TOP = {"li": 100.0, "qs": 0.6}  # the ends of the colour scales, the same for all slides


def show_area(scores: AreaScores, viewer: Any) -> Any:
    if len(scores.rows) > 1:
        show_region_scores(scores, viewer, "li", visible=False)
    return show_mask(scores.slide, scores.rows, scores.rule, viewer)


def show_mask(slide: Slide, rows: Sequence[Region], rule: PixelRule, viewer: Any) -> Any:
    features = pd.DataFrame({"index": list(CLASSES), "class": [name for name, _ in CLASSES.values()]})
    colours = {label: colour for label, (_, colour) in CLASSES.items()}
    return put_labels(viewer, slide, class_labels(slide, rows, rule), "mask", colours, features=features)


def show_region_scores(scores: AreaScores, viewer: Any, measure: str, visible: bool = True) -> Any:
    """A label for each core that carries its name, case, LI and QS. One with no score is grey."""
    table = scores.table
    features = table[table.columns.intersection(["region", "case", "li", "qs", "note"])].round(3)
    values = table[measure].to_numpy(float)
    shades = np.where(np.isnan(values)[:, None], (0.6, 0.6, 0.6, 1), colormaps["viridis"](values / TOP[measure]))
    layer = put_labels(
        viewer,
        scores.slide,
        region_labels(scores.slide, scores.rows),
        "scores",
        dict(enumerate(shades, 1)),
        alone=False,
        features=features.assign(index=np.arange(1, len(table) + 1)),
        opacity=0.75,
        visible=visible,
    )
    steps = np.linspace(0, 1, 5)
    colours = colormaps["viridis"](steps, bytes=True)[:, :3].tolist()
    legend = [LegendEntry(f"{step * TOP[measure]:g}", tuple(rgb)) for step, rgb in zip(steps, colours, strict=True)]
    layer.metadata[LEGEND_KEY] = shown_heading(measure), legend
    return layer
