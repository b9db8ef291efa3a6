"""Writing out a whole study."""

from pathlib import Path

from napari.utils.notifications import show_info

from ...base.errors import IsostainError
from ...base.tables import write_table
from ...study.pages.writing import write_case_pages
from ...study.run import Run, run_study
from ...study.tables import Per
from .script import STUDY, Code, call
from .whole_study import WholeStudyPanel

MOST_PROBLEMS = 4  # named in the dock; the report has them all


class StudyExports:
    def __init__(self, panel: WholeStudyPanel) -> None:
        self.panel = panel
        self.session = panel.session

    def run_all(self, slides: bool) -> None:
        panel = self.panel
        before = panel.needed_study()
        if not (folder := panel.ask_folder("Choose a folder for the results")):
            return

        def done(run: Run) -> None:
            is_unchanged = self.session.study is before
            self.session.adopt(before, run.study)
            if is_unchanged:  # the run has saved it
                self.session.saved = self.session.study
            self.session.mark_exported(run.study)
            total = len(run.study.slides)
            outcome = f"{total - len(run.problems)} of {total} slides are done; see report.html and the folder review."
            skipped = [f"Skipped {name}: {problem}" for name, problem in list(run.problems.items())[:MOST_PROBLEMS]]
            panel.say(outcome, *skipped, error=bool(skipped))
            show_info(outcome)

        script = [call("iso.run_study", Code(STUDY), folder, slides=slides)]
        panel.run(lambda: run_study(before, folder, slides=slides), done, script)

    def case_pages(self) -> None:
        self.panel.with_fresh_scores(self._write_case_pages)

    def _write_case_pages(self) -> None:
        study = self.session.study
        if folder := self.panel.ask_folder("Choose a folder for the pages"):
            self.panel.run(
                lambda: write_case_pages(study, folder, overwrite=True),
                lambda index: self.panel.say(f"Wrote the pages; open {index.name}. They hold real names."),
                [call("iso.write_case_pages", Code(STUDY), folder, overwrite=True)],
            )

    def tables(self) -> None:
        self.panel.with_fresh_scores(self._write_tables)

    def _write_tables(self) -> None:
        panel = self.panel
        study = self.session.study
        if not study.scores:
            raise IsostainError("Nothing is scored yet. Score the slides first.")
        if not (path := panel.ask_save("Export the scores", "scores", {"Workbook": ".xlsx", "Table": ".csv"})):
            return
        pers: list[Per] = ["region"] if path.suffix.lower() == ".csv" else ["region", "slide", "case"]

        def work() -> Path:
            return write_table({f"by {per}": study.score_table(per) for per in pers}, path, True, study.inputs)

        def done(_: Path) -> None:
            self.session.mark_exported(study)
            panel.say(f"Wrote {path.name}.")

        tables = ", ".join(f"'by {per}': {STUDY}.score_table({per!r})" for per in pers)
        panel.run(work, done, [call("iso.write_table", Code(f"{{{tables}}}"), path, overwrite=True)])
