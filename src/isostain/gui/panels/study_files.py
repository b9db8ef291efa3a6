"""Loading sheets and folders, and opening and saving a study."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

from ...base.errors import IsostainError
from ...slides.readers import SUFFIXES, opening_problem
from ...study.folders import read_folders
from ...study.model import Study
from ...study.sheet import read_sheet
from ...study.staleness import is_current, is_older
from ..controls.panel import Panel
from ..controls.script import STUDY, Code, call, shown
from ..controls.window import may_drop
from ..views.front import drop_fills
from ..views.study import close_slides, open_study, restoring, with_open_layers

SHEETS = (".csv", ".tsv", ".txt", ".xlsx")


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
        in_both = {each.file.path for each in study.slides}
        close_slides(self.session, [each.name for each in self.session.study.slides if each.file.path not in in_both])
        self.session.exported = None
        work, done = restoring(self.session, open_study(self.session, study.replace(shown=study.shown[-1:])))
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

    def take(self, paths: Sequence[Path]) -> None:
        """Open what was chosen or dropped: a folder, a sheet or a saved study; or add some slides."""
        first = paths[0]
        suffix = first.suffix.lower()
        if len(paths) == 1 and suffix == ".json":
            self._read(Study.load, "iso.Study.load", first, saved_as=first)
        elif len(paths) == 1 and suffix in SHEETS:
            self._read(read_sheet, "iso.read_sheet", first)
        elif len(paths) == 1 and first.is_dir() and suffix not in SUFFIXES:
            self._read(read_folders, "iso.read_folders", first)
        else:
            self._add(paths)

    def _read(self, read: Callable[[Path], Study], code: str, path: Path, saved_as: Path | None = None) -> None:
        self.panel.run(lambda: read(path), lambda study: self._replace(study, call(code, path), saved_as))

    def _add(self, paths: Sequence[Path]) -> None:
        study = self.session.study
        marker = study.marker_names[0] if len(study.marker_names) == 1 else ""
        known = {each.file.path for each in study.slides}
        new = [path for path in paths if str(path) not in known]
        for path in new:
            if problem := opening_problem(path):
                raise IsostainError(problem)
        self.session.study = study.add(new, marker=marker)
        self.panel.did(shown(call(f"{STUDY}.add", new, marker=marker)))
        self.panel.turn_to_slide(self.session.study.names[-1])

    def load_sheet(self) -> None:
        if path := self.panel.ask_open("Load a slide sheet", f"Sheets ({' '.join(f'*{each}' for each in SHEETS)})"):
            self._read(read_sheet, "iso.read_sheet", path)

    def load_folders(self) -> None:
        if path := self.panel.ask_folder("Choose a folder of slides, or one that holds one folder a batch"):
            self._read(read_folders, "iso.read_folders", path)

    def open(self) -> None:
        if path := self.panel.ask_open("Open a study", "Studies (*.json)"):
            self._read(Study.load, "iso.Study.load", path, saved_as=path)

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
