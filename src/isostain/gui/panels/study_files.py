"""The *Study* dock's files: loading sheets and folders, and opening and saving a study."""

from pathlib import Path
from typing import Any

from ...study.folders import read_folders
from ...study.model import Study
from ...study.sheet import read_sheet
from ...study.staleness import is_current, is_older
from ..controls.panel import Panel
from ..controls.script import STUDY, Code, call, shown
from ..controls.window import may_drop
from ..views.front import drop_fills
from ..views.study import open_study, restoring, with_open_layers


class StudyFiles:
    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self.session = panel.session

    def _replace(self, study: Study, line: str, path: Path | None = None) -> None:
        if not may_drop(self.session, self.panel, "Replace the study", "Replace it?"):
            return
        for marker, name in study.groups:
            if not study.marker(marker).target:
                study = study.with_target(name, marker)
        self.session.taught.clear()
        drop_fills(self.session.viewer)
        work, done = restoring(self.session, open_study(self.session, study))
        self.session.path = path
        self.session.saved = self.session.study
        self.panel.did(shown(Code(line)))
        opened = [f"{len(study.slides)} slides in {len(study.groups)} batches."]
        if not study.groups:
            opened = [f"{len(study.slides)} slides with no batch. Each is measured on its own."]
        elif not path:
            opened.append("Check the target batch.")
        if any(is_current(study, each) and is_older(study, each) for each in study.scores):
            opened.append("Some scores were made by an older method, and are marked so until you score again.")

        def restored(found: Any) -> None:
            done(found)
            self.panel.say(*opened)

        self.panel.run(work, restored)

    def load_sheet(self) -> None:
        if path := self.panel.ask_open("Load a slide sheet", "Sheets (*.csv *.tsv *.txt *.xlsx)"):
            self.panel.run(lambda: read_sheet(path), lambda study: self._replace(study, call("iso.read_sheet", path)))

    def load_folders(self) -> None:
        if path := self.panel.ask_folder("Choose a folder of slides, or one that holds one folder a batch"):
            self.panel.run(
                lambda: read_folders(path), lambda study: self._replace(study, call("iso.read_folders", path))
            )

    def open(self) -> None:
        if path := self.panel.ask_open("Open a study", "Studies (*.json)"):
            self.panel.run(
                lambda: Study.load(path), lambda study: self._replace(study, call("iso.Study.load", path), path)
            )

    def save(self) -> None:
        study = with_open_layers(self.session)
        name = self.session.path.stem if self.session.path else "study"
        if path := self.panel.ask_save("Save the study", name, {"Study": ".json"}):
            unsaved = [each.name for each in study.slides if not each.file.path]
            kept = study
            for each in unsaved:
                kept = kept.remove(each)

            def done(_: Path) -> None:
                self.session.path = path
                self.session.saved = study
                left_out = f"Left out, since they are not files: {', '.join(unsaved)}." if unsaved else ""
                self.panel.say(f"Saved {path.name}.", left_out)

            self.panel.run(lambda: kept.save(path, overwrite=True), done, [call(f"{STUDY}.save", path, overwrite=True)])
