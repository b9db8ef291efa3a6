"""*All slides*: the marker's own score of every slide."""

from typing import Any

import pandas as pd

from ...study.review import review_items
from ..controls.tables import TableView
from ..controls.whole_study import WholeStudyPanel


class ScoresPanel(WholeStudyPanel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Scores every slide. The other pages adjust the thresholds, on one slide.")
        self.table = TableView("Click a slide to see it.", 12)
        self.names: list[str] = []
        self.body.add(self.button("Score all slides", "Do what is missing or stale.", self.score_all), self.table)
        self.table.picked.connect(lambda row: self.guarded(self.turn_to_slide, self.names[row]))
        self.refresh_when_shown()

    def refresh(self) -> None:
        study = self.session.study
        items = sorted(review_items(study, "slide"), key=lambda item: study.names.index(item.title))
        self.names = [each.title for each in items]
        rows = [(each.title, each.score, "; ".join(each.doubts)) for each in items]
        self.table.set_table(pd.DataFrame(rows, columns=["slide", "score", "note"]))
