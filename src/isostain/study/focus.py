"""The focus of a study's slides."""

from types import SimpleNamespace

import pandas as pd

from ..focus.blur import rescan_list
from .analyses.focus import FOCUS
from .contents import AnyStudy, StudyContents
from .scoring import score_study
from .staleness import is_current


def check_focus(study: AnyStudy) -> AnyStudy:
    """Measure the focus of every slide of a study. A slide that cannot be judged gets a record that says why.

    Parameters
    ----------
    study : Study
        It is not changed.

    Returns
    -------
    Study
        A copy that holds the results, for `slides_to_rescan` and the tables.

    References
    ----------
    Ogura et al., "Impact of blurs on machine-learning aided digital pathology image analysis", 2020.

    Examples
    --------
    >>> study = iso.check_focus(iso.Study().add("Ki67/case-02_a.ome.tif"))
    >>> "blur" in study.score_table()
    True
    """
    return score_study(study, None, [FOCUS.name])


def slides_to_rescan(study: StudyContents) -> pd.DataFrame:
    """List the slides of a study that are out of focus, worst first.

    Parameters
    ----------
    study : Study
        One that was scored, or that `check_focus` gave.

    Returns
    -------
    DataFrame
        slide, blur (the width of edges in µm, by default), blurred_percent and the names of the flagged regions.

    Examples
    --------
    >>> len(iso.slides_to_rescan(iso.check_focus(iso.Study().add("Ki67/case-02_a.ome.tif"))))
    0
    """
    flagged = {}
    for record in study.scores:
        if record.kind == FOCUS.name and record.summary.get("blurred") and is_current(study, record):
            flagged[record.slide] = SimpleNamespace(**record.summary, rescan=True, table=record.table)
    return rescan_list(flagged)
