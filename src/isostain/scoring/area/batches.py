"""Whether two sections of one TMA score alike, before and after normalisation."""

import warnings
from collections.abc import Mapping, Sequence

import pandas as pd

from ...base.errors import IsostainError
from ...slides.region_sources import RegionsLike
from ...slides.slide import Slide
from ...stains.transform import Transform
from .scores import Thresholds, score_area

MEASURES = {"li": "LI (%)", "qs": "QS"}
STAGES = ("target", "before", "after")
FEWEST = 3


def score_sections(
    target: Slide,
    source: Slide,
    grids: Sequence[RegionsLike | None],
    transform: Transform,
    thresholds: Thresholds | None = None,
) -> dict[str, pd.DataFrame]:
    """Score the cores of two sections of one array, the second both before and after normalisation.

    Parameters
    ----------
    target, source : Slide
        The section of the target batch, and that of the other batch.
    grids : pair of Grid
        The target's first.
    transform : Transform
        From the source's batch to the target's.
    thresholds : Thresholds, optional
        How pixels are sorted, as for `score_area`.

    Returns
    -------
    dict of DataFrame
        The tables of "target", "before" and "after", as `compare_scores` takes them.

    References
    ----------
    Van Eycke et al., "Image processing in digital pathology: an opportunity to solve inter-batch variability of
    immunohistochemical staining", Scientific Reports, 2017.

    Examples
    --------
    >>> slides = [iso.open_slide("control A.ome.tif"), iso.open_slide("control B.ome.tif")]
    >>> transform = iso.match(iso.fit_profile(slides[1]), iso.fit_profile(slides[0]))
    >>> tables = iso.score_sections(*slides, [iso.find_cores(slide) for slide in slides], transform)
    >>> list(tables)
    ['target', 'before', 'after']
    """
    slides = {"target": (target, grids[0]), "before": (source, grids[1]), "after": (transform.apply(source), grids[1])}
    return {stage: score_area(*each, transform.target, thresholds).table for stage, each in slides.items()}


def compare_scores(tables: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """The two-sample KS test of the cores' LI and QS against the target's.

    Parameters
    ----------
    tables : dict
        The tables of `score_area` for the "target", and for the batch "before" and "after" normalisation, all scored
        with the target's profile and thresholds.

    Returns
    -------
    DataFrame
        A row for each score and stage: cores, median, target_median, ks and p.

    References
    ----------
    Van Eycke et al., "Image processing in digital pathology: an opportunity to solve inter-batch variability of
    immunohistochemical staining", Scientific Reports, 2017.

    Examples
    --------
    >>> target = iso.score_area("control A.ome.tif", iso.find_cores("control A.ome.tif")).table
    >>> tests = iso.compare_scores({"target": target, "before": target, "after": target})
    >>> float(tests.ks.max())
    0.0
    """
    from scipy.stats import ks_2samp

    if min(tables[stage].li.notna().sum() for stage in STAGES) < FEWEST:
        raise IsostainError(
            f"Comparing scores needs {FEWEST} or more scored cores on each slide. Find the cores first."
        )
    rows = []
    for measure in MEASURES:
        wanted = tables["target"][measure].dropna().astype(float)
        for stage in STAGES[1:]:
            found = tables[stage][measure].dropna().astype(float)
            with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # of its own switch to "asymp"
                test = ks_2samp(found, wanted, method="asymp" if len(found) * len(wanted) > 10_000 else "exact")
            rows.append(
                (measure.upper(), stage, len(found), found.median(), wanted.median(), test.statistic, test.pvalue)
            )
    return pd.DataFrame(rows, columns=["score", "stage", "cores", "median", "target_median", "ks", "p"])
