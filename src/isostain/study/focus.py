"""The focus of a study's slides."""

from types import SimpleNamespace

import pandas as pd

from ..base.errors import Refusal
from ..base.progress import report
from ..focus.blur import rescan_list
from .job import SlideJob
from .model import Study
from .records import Scores
from .staleness import inputs_of, is_current


def check_focus(study: Study) -> Study:
    """The study with the focus of every slide measured. A slide that cannot be judged gets a record that says why.

    Examples
    --------
    >>> iso.slides_to_rescan(iso.check_focus(study))
    """
    known = {
        each.slide for each in study.scores if each.kind == "focus" and not each.problem and is_current(study, each)
    }
    entries = [each for each in study.slides if each.name not in known]
    for done, entry in enumerate(entries):
        report("Checking slides", done, len(entries))
        with Refusal() as refusal:
            scores = SlideJob(study, entry.name).scores("focus")
        if refusal.message:
            inputs = inputs_of(study, entry, "focus")
            scores = Scores(slide=entry.name, kind="focus", inputs=inputs, problem=refusal.message)
        study = study.with_scores([scores])
    report("Checking slides", len(entries), len(entries))
    return study


def slides_to_rescan(study: Study) -> pd.DataFrame:
    """The flagged slides, worst first: slide, blur, blurred_percent and the names of the flagged regions."""
    found = (each for each in study.scores if each.kind == "focus" and each.summary.get("blurred"))
    return rescan_list(
        {
            each.slide: SimpleNamespace(**each.summary, rescan=True, table=each.table)
            for each in found
            if is_current(study, each)
        }
    )
