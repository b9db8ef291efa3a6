"""The figures of batch QC."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ..stains.comparison import MOST_DEGREES, MOST_LEVELS, MOST_RMSE, STAGES, Comparison
from ..stains.curves import QUANTILES
from ..stains.qc import BatchQC
from .cloud import draw_amounts
from .style import GREEN, GREY, ORANGE, OWN_COLOUR, SKY, capitalised

COLOURS = {"before": ORANGE, "colour": SKY, "fit": GREEN}
LINES = {"before": ":", "colour": "--", "fit": "-"}


def draw_quantiles(comparison: Comparison, figure: Figure) -> pd.DataFrame:
    """Q–Q plots of each stain at each stage. A curve on the diagonal means that the batch matches the target."""
    quantiles = comparison.quantiles
    tables = []
    for stain, (name, axes) in enumerate(zip(comparison.source.names, figure.subplots(1, 2), strict=True)):
        wanted = quantiles["target"][:, stain]
        top = max(0.1, 1.05 * max(each[-2, stain] for each in quantiles.values()))
        axes.plot([0, top], [0, top], color=GREY, lw=0.8)
        for stage in comparison.transforms:
            axes.plot(
                wanted, quantiles[stage][:, stain], LINES[stage], color=COLOURS[stage], lw=1.6, label=STAGES[stage]
            )
        axes.set(
            xlim=(0, top), ylim=(0, top), title=capitalised(name), xlabel="Target", ylabel="" if stain else "Batch"
        )
        tables.append(
            pd.DataFrame({"stain": name, "quantile": QUANTILES} | {k: v[:, stain] for k, v in quantiles.items()})
        )
    figure.legend(
        handles=axes.lines[1:],
        loc="outside lower center",
        ncols=3,
        frameon=False,
        fontsize=7,
        columnspacing=0.8,
        handlelength=1.6,
        handletextpad=0.4,
    )
    return pd.concat(tables)


def draw_clouds(comparison: Comparison, figure: Figure) -> pd.DataFrame:
    """The batch under the target's vectors and under its own, beside the target."""
    source = comparison.source
    target = comparison.target
    views = {"Before": (target, source), "Own vectors": (source, source), "Target": (target, target)}
    reach = np.maximum(np.max([each[-3] for each in comparison.quantiles.values()], axis=0) * 1.1, 0.3)
    tables = []
    for (title, (vectors, pixels)), axes in zip(views.items(), figure.subplots(1, 3, sharey=True), strict=True):
        tables.append(draw_amounts(vectors, pixels.held_out[::40], axes, reach).assign(view=title))
        axes.set(
            title=title,
            ylabel=axes.get_ylabel() if len(tables) == 1 else "",
            xlabel=axes.get_xlabel() if len(tables) == 2 else "",
        )
    return pd.concat(tables)


def draw_crops(qc: BatchQC, figure: Figure) -> pd.DataFrame:
    """A typical crop and the one whose structure was kept worst, before and after."""
    shown = {"Typical": qc.kept[len(qc.kept) // 2], "Worst": qc.kept[0]}
    for (title, kept), pair in zip(shown.items(), figure.subplots(1, 4).reshape(2, 2), strict=True):
        for axes, pixels, text in zip(
            pair, kept[1:], (f"{title}\nbefore", f"kept {kept.score:.3f}\nafter"), strict=True
        ):
            axes.imshow(pixels)
            axes.set_title(text, fontsize=7)
            axes.axis("off")
    return pd.DataFrame({"structure_kept": [each.score for each in qc.kept]})


def draw_settling(table: pd.DataFrame, figure: Figure) -> pd.DataFrame:
    """The gap to the target as cores are added to the reference."""
    for axes, measure in zip(figure.subplots(1, 2), ("rmse", "ks"), strict=True):
        for (name, rows), colour in zip(table.groupby("stain", sort=False), (SKY, ORANGE), strict=True):
            axes.plot(rows.cores, rows[measure], "o-", ms=3, color=colour, label=capitalised(name))
        axes.set(xlabel="Cores used", ylabel=measure.upper(), ylim=(0, None))
    figure.legend(handles=list(axes.lines), loc="outside upper center", ncols=2, frameon=False, fontsize=7)
    return table


def draw_overview(comparisons: Mapping[str, Comparison], figure: Figure) -> pd.DataFrame:
    """A row for each batch, the furthest from the target first. A cell is red when far past its limit."""
    first = "H"
    second = next(iter(comparisons.values())).source.names[1]
    columns = ["Glass\n(levels)", f"{first}\ncolour (°)", f"{second}\ncolour (°)", f"{first}\nRMSE", f"{second}\nRMSE"]
    table = pd.DataFrame(
        [[each.glass_shift, *each.turns, *(gap.rmse for gap in each.gaps["colour"])] for each in comparisons.values()],
        index=pd.Index(comparisons, name="batch"),
        columns=[column.replace("\n", " ") for column in columns],
    )
    times = (table / [MOST_LEVELS, MOST_DEGREES, MOST_DEGREES, MOST_RMSE, MOST_RMSE]).fillna(0)
    order = np.argsort(-(times**2).sum(axis=1).to_numpy(), kind="stable")
    table = table.iloc[order]
    times = times.to_numpy()[order]
    axes = figure.subplots()
    top = max(4, times.max())
    axes.imshow(times, cmap="OrRd", vmin=0.8, vmax=top, aspect="auto")
    for (row, column), value in np.ndenumerate(table.to_numpy()):
        text = "–" if np.isnan(value) else f"{value:.3f}" if column > 2 else f"{value:.1f}"
        ink = "white" if times[row, column] > 0.65 * top else "black"
        axes.text(column, row, text, ha="center", va="center", color=ink, fontsize=7, gid=OWN_COLOUR)
    axes.set_xticks(range(5), columns)
    axes.set_yticks(range(len(table)), [name if len(name) < 18 else f"{name[:16]}…" for name in table.index])
    axes.xaxis.tick_top()
    return table.reset_index()
