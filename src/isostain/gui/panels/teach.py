"""*Teach*: models of nuclei, tissue regions and texture, from the user's own examples."""

from functools import partial
from typing import Any

from qtpy.QtCore import QTimer
from qtpy.QtWidgets import QScrollArea

from ...study.job import SlideJob
from ...study.records import Marker
from ..controls.scoring_panel import ScoringPanel
from ..controls.script import Code, call
from ..controls.sections import Tabs
from ..controls.warm_up import label_colours, warm_up
from .teach_nuclei import NucleiTab
from .teach_regions import RegionsTab
from .teach_texture import TextureTab


class TeachPanel(ScoringPanel):
    """Each tab has a `kind`, the `columns` of its table, and `python`, `refresh` and `scored`."""

    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Learns from your examples, pooled over all slides of a marker.")
        self.tabs = Tabs()
        self.nuclei = NucleiTab(self, self.tabs.page("Nuclei", "Find nuclei and tell their classes apart."))
        self.tissue = RegionsTab(self, self.tabs.page("Regions", "Tell tumour from stroma and other tissue."))
        self.texture = TextureTab(self, self.tabs.page("Texture", "Classify whole images or regions."))
        self.body.add(self.tabs)
        self.add_results()
        self.tabs.bar.currentChanged.connect(self.refresh)
        warm_up(label_colours)
        self.table.picked.connect(lambda row: self.tab is self.texture and self.texture.explain(self.result, row))

    @property
    def tab(self) -> Any:
        return (self.nuclei, self.tissue, self.texture)[self.tabs.bar.currentIndex()]

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.tab.kind  # type: ignore[no-any-return]

    @property
    def columns(self) -> tuple[str, ...]:  # type: ignore[override]
        return self.tab.columns  # type: ignore[no-any-return]

    def settings(self) -> dict[str, Any]:
        return {}

    def load_settings(self, marker: Marker) -> None:
        """The tabs show the marker afresh in `refresh`."""

    def lead(self) -> str:
        """Classifying puts the tab's model to use, and so must its script."""
        trainer = self.tab.trainer
        if self.tab is self.nuclei or trainer.used is None or trainer.model != trainer.used:
            return super().lead()
        fields = {trainer.field: trainer.code(), **trainer.fields(trainer.used)}
        return f"{call('iso.edit_marker', self.marker_now.name, Code('viewer'), **fields)}\n{super().lead()}"

    def python(self, regions: str = "") -> list[str]:
        return list(self.tab.python())

    def record(self) -> Any:
        return None if self.tab is self.nuclei else super().record()

    def score(self, then: Any = None) -> None:
        self._scoring = self.tab  # the user may turn to another tab meanwhile
        super().score(then)

    def scored(self, job: SlideJob, result: Any) -> None:
        self._scoring.scored(job, result)
        reveal = partial(self.findChild(QScrollArea).ensureWidgetVisible, self.export_button.native)
        QTimer(self, singleShot=True, timeout=reveal).start(50)  # once the table has its place

    def go_to(self, row: int) -> None:
        if self.tab is self.texture:
            super().go_to(row)
