"""A page that scores or exports all the slides of the study."""

from collections.abc import Callable
from typing import Any

from napari.utils.notifications import show_info
from qtpy.QtWidgets import QMessageBox

from ...base.errors import IsostainError
from ...study.analyses import analysis_named
from ...study.model import Study
from ..views.study import refresh_open, with_open_layers
from ..workspace.status import counted, unscored_slides
from .panel import Panel
from .script import STUDY, Code, shown


class WholeStudyPanel(Panel):
    def needed_study(self) -> Study:
        """The study with all that is drawn in the viewer."""
        study = with_open_layers(self.session)
        if not study.slides:
            raise IsostainError("The study has no slides. Drop a folder here, or open one in Slides.")
        return study

    def score_all(self, then: Callable[[], Any] | None = None) -> None:
        """Bring every slide's scores up to date. However many slides there are, it ends in one notification."""
        before = self.needed_study()
        folder = self.session.folder

        def done(study: Study) -> None:
            self.session.adopt(before, study)
            refresh_open(self.session)
            problems = {
                each.slide: each.problem
                for each in study.scores
                if each.problem and not analysis_named(each.kind).optional
            }
            outcome = f"{len(study.slides) - len(problems)} of {counted(len(study.slides), 'slide')} scored."
            self.say(outcome, *list(problems.values())[:2], error=bool(problems))
            show_info(outcome)
            if then and len(problems) < len(study.slides):
                then()

        self.run(lambda: before.scored(folder=folder), done, [shown(Code(f"{STUDY}.scored()"))])

    def with_fresh_scores(self, export: Callable[[], Any]) -> None:
        """Export now; but if scores are stale or missing, offer to bring them up to date first."""
        lacking, stale = unscored_slides(self.needed_study())
        if not (lacking or stale):
            export()
            return
        buttons = QMessageBox.StandardButton
        answer = QMessageBox.question(
            self,
            "Export",
            f"The scores of {counted(len(lacking) + len(stale), 'slide')} are missing or not up to date. Score them "
            "first? If not, stale scores are left out.",
            buttons.Yes | buttons.No | buttons.Cancel,
            buttons.Yes,
        )
        if answer == buttons.Yes:
            self.score_all(export)
        elif answer == buttons.No:
            export()
