"""*Draw*: the regions to score and the areas to leave out."""

from typing import Any

from qtpy.QtCore import QTimer

from ...study.analyses import lead_analysis
from ...study.model import Study
from ...study.review import score_in_words
from ...study.staleness import is_current
from ...study.tables import slide_row
from ..controls.script import STUDY, call, shown
from ..controls.sections import text_label
from ..controls.slide_panel import SlidePanel
from ..views.study import restoring


class DrawingPanel(SlidePanel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "With nothing drawn, all the tissue is scored. What you draw counts at once.")
        self.score_now = text_label()
        self.body.add(self.score_now)
        self._later = QTimer(self, singleShot=True, timeout=lambda: self.guarded(self.score_again))
        self.listen(self.session.changed, self._changed)
        self.source.widget.changed.connect(self._changed)
        self.guarded(self.source_changed)
        self._changed()

    def _changed(self, _: Any = None) -> None:
        self._later.start(200)

    def showEvent(self, event: Any) -> None:
        super().showEvent(event)
        self._changed()

    def score_again(self) -> None:
        """A slide that had a score gets a new one whenever a drawing makes that stale."""
        before = self.session.study
        entry = self.entry
        analysis = lead_analysis(before.marker(entry.marker)) if entry else None
        record = before.record(entry.name, analysis.name) if entry and analysis else None
        self.score_now.setText("")
        if not (entry and record and self.isVisible()):
            return
        if is_current(before, record):
            row = slide_row(before, entry.name)
            self.score_now.setText(f"{entry.name}: {score_in_words(row, before.marker(entry.marker))[0] or row.note}")
            return
        if not entry.file.path:
            return
        layer = self.source.value
        folder = self.session.folder

        def done(study: Study) -> None:
            self.session.adopt(before, study)
            drawing = self.viewer.layers.selection.active
            work, show = restoring(self.session, [layer])

            def shown_under_the_pen(found: Any) -> None:
                show(found)
                if drawing in self.viewer.layers:
                    self.viewer.layers.selection.active = drawing

            self.run(work, shown_under_the_pen)

        self.run(
            lambda: before.scored([entry.name], folder=folder), done, [shown(call(f"{STUDY}.scored", [entry.name]))]
        )
