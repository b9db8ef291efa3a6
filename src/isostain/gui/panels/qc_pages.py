"""The plots and tables of *Batch QC*."""

from functools import partial
from typing import Any

from ...plots import qc as plots
from ...plots.scores import draw_array, draw_batch_scores
from ...scoring.area.batches import compare_scores
from ...stains.qc import BatchQC
from ..controls.panel import Panel
from ..controls.plot_view import PlotView
from ..controls.sections import Tabs
from ..controls.tables import TableView


class QCPages(Tabs):
    """`rank` and `cores` are the buttons that fill the pages of methods and of cores."""

    def __init__(self, panel: Panel, rank: Any, cores: Any) -> None:
        super().__init__()
        self.views = {
            "quantiles": PlotView(
                panel, "Quantiles", 185, "Each stain's quantiles against the target's. The diagonal is a match."
            ),
            "clouds": PlotView(
                panel, "Pixel clouds", 150, "With the right vectors, the cloud's edges follow the axes."
            ),
            "crops": PlotView(panel, "Crops", 130, "A typical crop, and the one whose structure was kept worst."),
            "settling": PlotView(
                panel, "Settling", 150, "The distance that is left as cores are added to the reference."
            ),
            "scores": PlotView(panel, "Core scores", 270, "LI and QS of the cores, with the target's thresholds."),
            "array": PlotView(panel, "Array", 130, "The LI of each core, in its row and column."),
            "overview": PlotView(
                panel, "Batches", 200, "The furthest batch first. The redder a cell, the further past its limit."
            ),
        }
        self.tables = {
            "gaps": TableView("Distance to the target, on pixels that were not used for fitting. Lower is closer."),
            "quality": TableView("How well two stains describe the pixels, and how much fine detail survives."),
            "spread": TableView("Degrees that each vector moves between random halves of the reference."),
            "ranking": TableView("Every vector method and fit on this data, the best first.", 10),
            "scores": TableView("The two-sample KS test of the cores' scores against the target's."),
        }
        views = self.views
        tables = self.tables
        self.page("Stains", "Whether the amounts of stain agree.", views["quantiles"], tables["gaps"])
        self.page(
            "Model",
            "Whether the vectors and the transform are sound.",
            views["clouds"],
            views["crops"],
            tables["quality"],
        )
        self.page("Methods", "Which method suits this data.", rank, tables["ranking"], tables["spread"])
        self.page(
            "Cores",
            "Whether the cores score alike.",
            cores,
            views["scores"],
            tables["scores"],
            views["array"],
            views["settling"],
        )
        self.page("Batches", "All batches of the marker at a glance.", views["overview"])

    def show_qc(self, qc: BatchQC, everyone: dict[str, Any]) -> None:
        comparison = qc.comparison
        self.views["overview"].setFixedHeight(60 + 20 * len(everyone))
        drawings = {
            "quantiles": partial(plots.draw_quantiles, comparison),
            "clouds": partial(plots.draw_clouds, comparison),
            "crops": qc.kept and partial(plots.draw_crops, qc),
            "overview": everyone and partial(plots.draw_overview, everyone),
        }
        for name, view in self.views.items():
            view.plot(drawings.get(name) or None)  # type: ignore[arg-type]
        for name, table in self.tables.items():
            table.set_table({"gaps": comparison.table, "quality": qc.quality}.get(name))
        self.bar.setTabVisible(4, bool(everyone))
        self.setVisible(True)

    def show_cores(self, qc: BatchQC) -> None:
        tables = qc.scores
        settling = qc.settling
        assert tables
        self.tables["scores"].set_table(compare_scores(tables), ("score", "stage", "ks", "p", "median"))
        self.views["scores"].plot(partial(draw_batch_scores, tables))
        self.views["array"].plot(partial(draw_array, tables, "li"))
        self.views["settling"].plot(partial(plots.draw_settling, settling) if len(settling) else None)
