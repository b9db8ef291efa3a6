"""Scores of cores across batches, and over the array."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..base.tables import shown_heading
from ..scoring.area.batches import MEASURES, STAGES
from .style import GREEN, GREY, ORANGE

COLOURS = {"target": GREY, "before": ORANGE, "after": GREEN}


def draw_batch_scores(tables: Mapping[str, pd.DataFrame], figure: Figure) -> pd.DataFrame:
    """Q–Q plots and box plots of the cores' LI and QS: the target, and a batch before and after normalisation."""
    for (measure, title), (left, right) in zip(MEASURES.items(), figure.subplots(2, 2), strict=True):
        values = {stage: tables[stage][measure].dropna().to_numpy(float) for stage in STAGES}
        count = min(map(len, values.values()))
        ranks = (np.arange(count) + 0.5) / count
        top = max(1e-3, *(each.max() * 1.05 for each in values.values()))
        left.plot([0, top], [0, top], color=GREY, lw=0.8)
        for stage, marker in (("before", "x"), ("after", "o")):
            quantiles = np.quantile(values["target"], ranks), np.quantile(values[stage], ranks)
            left.plot(*quantiles, marker, ms=3, color=COLOURS[stage], label=stage)
        left.set(xlabel=f"Target {title}", ylabel=f"Batch {title}")
        for place, (stage, each) in enumerate(values.items()):
            line = {"color": COLOURS[stage]}
            right.boxplot(
                each,
                positions=[place],
                widths=0.6,
                whis=(0, 100),
                boxprops=line,
                medianprops=line,
                whiskerprops=line,
                capprops=line,
            )
        right.set_xticks(range(3), list(values))
        right.set_ylabel(title)
    figure.axes[0].legend(frameon=False, fontsize=7, handletextpad=0, loc="lower right")
    return pd.concat(
        {stage: tables[stage][["region", *MEASURES]] for stage in STAGES}, names=["stage", None]
    ).reset_index(0)


def draw_array(tables: Mapping[str, pd.DataFrame], measure: str, figure: Figure) -> pd.DataFrame:
    """Each array's cores in their rows and columns, on one colour scale. A cross is a core with no score."""
    top = max(1e-3, *(np.nan_to_num(table[measure].astype(float).max()) for table in tables.values()))
    row = figure.subplots(1, len(tables), squeeze=False)[0]
    for axes, (title, table) in zip(row, tables.items(), strict=True):
        cells = np.full((table.row.max() + 1, table.column.max() + 1), np.nan)
        cells[table.row, table.column] = table[measure].astype(float)
        image = axes.imshow(cells, cmap="viridis", vmin=0, vmax=top)
        unscored = table[table[measure].isna()]
        axes.plot(unscored.column, unscored.row, "x", ms=3, color=GREY)
        axes.set(title=title, xticks=[], yticks=[], xlabel=f"{table.region.iloc[0]} … {table.region.iloc[-1]}")
    figure.colorbar(image, ax=list(row), label=shown_heading(measure), shrink=0.7)
    return pd.concat(
        {k: t[["region", "row", "column", measure]] for k, t in tables.items()}, names=["array", None]
    ).reset_index(0)
