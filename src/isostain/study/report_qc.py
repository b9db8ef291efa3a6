"""The report's section on one batch."""

import base64
from collections.abc import Mapping
from functools import partial
from typing import Any

import pandas as pd

from ..base.errors import Refusal
from ..plots import qc as qc_plots
from ..plots.scores import draw_array, draw_batch_scores
from ..plots.style import Drawing, picture
from ..scoring.area.batches import compare_scores
from ..stains.qc import BatchQC


def inline_image(drawing: Drawing, width: float, height: float) -> str:
    return f"data:image/png;base64,{base64.b64encode(picture(drawing, (width, height), dpi=130)).decode()}"


def qc_section(qc: BatchQC, name: str, ranking: bool, scores: Mapping[str, pd.DataFrame] | None) -> dict[str, Any]:
    comparison = qc.comparison
    quantiles = inline_image(partial(qc_plots.draw_quantiles, comparison), 6, 3)
    clouds = inline_image(partial(qc_plots.draw_clouds, comparison), 6, 2.4)
    plots = {
        "Quantiles of each stain against the target's. The diagonal is a perfect match.": quantiles,
        "Pixels by their amounts of each stain. With the right vectors, the cloud's edges follow the axes.": clouds,
    }
    tables = {"Distance to the target": comparison.table, "Fit of the stain model": qc.quality}
    if qc.kept:
        plots["A typical crop, and the one whose structure was kept worst."] = inline_image(
            partial(qc_plots.draw_crops, qc), 6, 1.9
        )
        tables["Movement of the vectors between halves of the reference"] = qc.spread
    if len(qc.settling):
        plots["The distance that is left as cores are added to the reference."] = inline_image(
            partial(qc_plots.draw_settling, qc.settling), 6, 2.4
        )
    if ranking and qc.source and qc.target:
        tables["All methods and fits on this data"] = qc.ranking
    with Refusal():
        if scores:
            tables["Scores of the cores against the target's (KS test)"] = compare_scores(scores)
            plots["LI and QS of the cores. Whiskers span all cores."] = inline_image(
                partial(draw_batch_scores, scores), 6, 4.4
            )
            plots["LI over the array."] = inline_image(partial(draw_array, scores, "li"), 6, 2.2)
    vectors = pd.concat({"batch": comparison.source.table, "target": comparison.target.table}, names=["side", None])
    tables["Glass and stain vectors"] = vectors.reset_index(0)
    return {
        "name": name,
        "problem": "",
        "advice": comparison.sentence,
        "notes": qc.notes,
        "plots": plots,
        "tables": tables,
    }
