"""What a pathologist is given to check: each slide, core or case with its score, the doubtful first."""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import pandas as pd

from ..base.errors import IsostainError
from .analyses import lead_analysis
from .contents import AnyStudy, StudyContents
from .records import CaseReview, Marker
from .tables import Per, own_columns, score_table

MOST_ARTEFACT = 10.0  # percent of a region's tissue, above which it deserves a look
NO_SCORE = "no score"


@dataclass(frozen=True)
class ReviewItem:
    """One row of a study's tables, as it is shown for review.

    Attributes
    ----------
    title : str
        The name of the case, slide or region.
    marker, case : str
        What it belongs to.
    places : tuple of (str, int or None)
        The slides to look at, each with the row of one of its regions, or with None for the whole slide.
    score : str
        The marker's own score in words; empty if there is none.
    doubts : tuple of str
        Why it deserves a close look.
    is_whole_case : bool
        Whether its score is that of its whole case.
    review : CaseReview or None
        What was decided about its case.

    Examples
    --------
    >>> study = iso.Study().add("Ki67/case-02_a.ome.tif", marker="Ki67", case="P1").scored()
    >>> doubtful = [item.title for item in iso.review_items(study) if item.doubts]
    """

    title: str
    marker: str
    case: str
    places: tuple[tuple[str, int | None], ...]
    score: str
    doubts: tuple[str, ...]
    review: CaseReview | None
    is_whole_case: bool = False


def review_items(study: StudyContents, per: Per = "case") -> list[ReviewItem]:
    """The cases, slides or regions of a study, other than its controls, with the most doubtful first.

    Parameters
    ----------
    study : Study
        One that has been scored.
    per : {"case", "slide", "region"}
        A slide with no case stands as a case of its own.

    Returns
    -------
    list of ReviewItem
        Each has its score in words, and the reasons to doubt it.

    Examples
    --------
    >>> study = iso.Study().add("Ki67/case-02_a.ome.tif", marker="Ki67", case="P1").scored()
    >>> [item.case for item in iso.review_items(study)]
    ['P1']
    """
    items = _case_items(study) if per == "case" else _slide_items(study, per)
    return sorted(items, key=lambda item: (bool(item.score), -len(item.doubts)))


def _patients(study: StudyContents, per: Per) -> pd.DataFrame:
    """The rows of the slides that are no controls, each with its place in its slide."""
    table = score_table(study, per)
    table = table.assign(place=table.groupby("slide").cumcount())
    return table[~table.control.astype(bool)] if len(table) else table


def _slide_items(study: StudyContents, per: Per) -> Iterator[ReviewItem]:
    table = _patients(study, per)
    has_several = table.slide.duplicated(keep=False)
    for index, row in table.iterrows():
        place = row.place if has_several[index] else None
        title = row.slide if place is None else f"{row.slide} {row.region}"
        yield _item(study, row, title, ((row.slide, place),))


def _case_items(study: StudyContents) -> Iterator[ReviewItem]:
    regions = _patients(study, "region")
    if regions.empty:
        return
    regions["whole"] = regions.groupby("slide").case.transform("nunique") == 1
    of_case = dict(list(regions.groupby(["marker", "case"], sort=False)))
    for _, row in score_table(study, "case").iterrows():
        parts = of_case[row.marker, row.case]
        tissue = row.get("tissue") if isinstance(row.get("tissue"), str) else ""
        if tissue:
            parts = parts[parts.tissue == tissue]
        places = dict.fromkeys((part.slide, None if part.whole else part.place) for part in parts.itertuples())
        row["blurred"] = "blurred" in parts and parts.blurred.eq(True).any()
        yield replace(_item(study, row, f"{row.case} {tissue}".strip(), tuple(places)), is_whole_case=True)
    yield from _items_of_no_case(study, regions)


def _items_of_no_case(study: StudyContents, regions: pd.DataFrame) -> Iterator[ReviewItem]:
    """The slides that have no case, and the scored cores that a map of cases leaves out."""
    with_cases = set(regions.slide[regions.case != ""])
    for _, row in regions[(regions.case == "") & regions.slide.isin(with_cases)].iterrows():
        item = _item(study, row, f"{row.slide} {row.region}", ((row.slide, row.place),))
        if item.score:
            yield replace(item, doubts=("no case", *item.doubts))
    cores = regions.slide[regions["row"].notna()].value_counts() if "row" in regions else {}
    for _, row in _patients(study, "slide").iterrows():
        if row.slide not in with_cases:
            item = replace(_item(study, row, row.slide, ((row.slide, None),)), is_whole_case=True)
            if cores.get(row.slide, 0) > 1:
                item = replace(item, doubts=(*item.doubts, "pools cores that have no case"))
            yield item


def _item(study: StudyContents, row: pd.Series, title: str, places: tuple[tuple[str, int | None], ...]) -> ReviewItem:
    marker = study.marker(row.marker)
    score, doubts = score_in_words(row, marker)
    if pd.notna(row.get("blurred")) and row.get("blurred"):
        doubts.append("blurred")
    if pd.notna(row.get("artefact_percent")) and row.artefact_percent > MOST_ARTEFACT:
        doubts.append(f"{row.artefact_percent:.0f} % artefact")
    if score and row.get("cores_scored", 0) < row.get("cores", 0):
        doubts.append(f"{row.cores - row.cores_scored} of {row.cores} parts not scored")
    if not score:
        doubts.insert(0, row.note or NO_SCORE)
    review = study.review_of(marker.name, row.case, places[0][0])
    return ReviewItem(title, marker.name, row.case, places, score, tuple(doubts), review)


def score_in_words(row: pd.Series, marker: Marker) -> tuple[str, list[str]]:
    """The marker's own score in a row of a study's table, and its analysis's doubts about it."""
    analysis = lead_analysis(marker)
    if analysis is None:
        return "", []
    own = own_columns(row, analysis)
    score = analysis.headline(own, marker)
    return score, analysis.doubts(own, marker) if score else []


def with_review(study: AnyStudy, name: str, grade: str, reason: str, marker: str | None) -> AnyStudy:
    """The study with a case accepted, or overruled with a grade and a reason."""
    if grade and not reason.strip():
        raise IsostainError("Overruling a grade needs a reason. Type one.")
    items = review_items(study, "case")
    named = [each for each in items if (each.case or each.title) == name and marker in (None, each.marker)]
    named = [each for each in named if each.is_whole_case]
    if not named:
        raise IsostainError(f"The study has no case {name!r}. Use a case, or the name of a slide that has none.")
    if len({each.marker for each in named}) > 1:
        raise IsostainError(f"The case {name} has several markers. Name one.")
    if not grade and not any(each.score for each in named):
        raise IsostainError(f"{name} has no score to accept. Score it, or overrule it with a grade and a reason.")
    item = named[0]
    review = CaseReview(
        marker=item.marker,
        case=item.case,
        slide="" if item.case else item.title,
        grade=grade.strip(),
        reason=reason.strip(),
        scores_seen=[each.score for each in named],
    )
    others = [each for each in study.reviews if each is not item.review]
    return study.replace(reviews=[*others, review])
