"""*Export*: tables, pages for a pathologist, the report, figures and the study itself."""

from typing import Any

from magicgui import widgets

from ..controls.script import Code, call
from ..controls.study_exports import StudyExports
from ..controls.whole_study import WholeStudyPanel
from ..figures import save_view
from .study_files import StudyFiles

FIGURES = {"Picture": ".png", "PDF": ".pdf", "TIFF": ".tif"}


class ExportPanel(WholeStudyPanel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "Every export holds your corrections, with the automatic figures beside them.")
        self.exports = StudyExports(self)
        self.files = StudyFiles(self)
        self.write_slides = widgets.CheckBox(
            text="With the normalised slides", value=True, tooltip="For slides in batches. Scores do not need them."
        )
        everything = "Score what is missing or stale, and write the tables, case pages, report and study to a folder."
        self.body.add(
            self.button("Export everything…", everything, lambda: self.exports.run_all(self.write_slides.value)),
            self.write_slides,
            self.button("Tables…", "The scores by region, slide and case, as a workbook or CSV.", self.exports.tables),
            self.button("Case pages…", "A page for each case, for a pathologist to check.", self.exports.case_pages),
            self.button("Figure of the view…", "Save what the viewer shows, with a scale bar and legend.", self.figure),
            self.button(
                "Save study…", "Save slides, drawings, corrections and scores, to go on later.", self.files.save
            ),
        )

    def figure(self) -> None:
        if path := self.ask_save("Save the view as a figure", "figure", FIGURES):
            save_view(path, self.viewer, overwrite=True)
            self.did(call("iso.save_view", path, Code("viewer"), overwrite=True))
            self.say(f"Wrote {path.name}.")
