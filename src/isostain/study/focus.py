"""The focus of a study's slides."""

from types import SimpleNamespace

import pandas as pd

from ..focus.blur import rescan_list
from .analyses.focus import FOCUS
from .contents import AnyStudy, StudyContents
from .scoring import score_study
from .staleness import is_current


def check_focus(study: AnyStudy) -> AnyStudy:
    """The study with the focus of every slide measured. A slide that cannot be judged gets a record that says why.

    Examples
    --------
    >>> iso.slides_to_rescan(iso.check_focus(study))
    """
    return score_study(study, None, [FOCUS.name])


def slides_to_rescan(study: StudyContents) -> pd.DataFrame:
    """The flagged slides, worst first: slide, blur, blurred_percent and the names of the flagged regions."""
    flagged = {}
    for record in study.scores:
        if record.kind == FOCUS.name and record.summary.get("blurred") and is_current(study, record):
            flagged[record.slide] = SimpleNamespace(**record.summary, rescan=True, table=record.table)
    return rescan_list(flagged)
