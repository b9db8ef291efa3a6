"""What each page says, from the study's tables. The words of a score come from its analysis."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import pandas as pd

from ..analyses import ANALYSES, lead_analysis
from ..analyses.wording import LEAST_SHARE, share_in_words
from ..contents import StudyContents
from ..records import Marker
from ..review import score_in_words
from ..tables import AUTOMATIC, Per, own_columns
from .picture_store import CasePictures

MOST_PRINTED_SLIDES = 3  # unless the case has more markers
MOST_PRINTED_MARKERS = 4


@dataclass(frozen=True)
class PageRows:
    """The rows of the study's tables that make up one page.

    Attributes
    ----------
    kind : {"case", "slide"}
    name : str
    regions : list of Series
    totals : list of Series
        Its rows of the table by case, or its row of the table by slide. An array's cores of no case have none.
    """

    kind: str
    name: str
    regions: list[pd.Series] = field(default_factory=list)
    totals: list[pd.Series] = field(default_factory=list)

    @property
    def case(self) -> str:
        return self.name if self.kind == "case" else ""


class ScoreBox(NamedTuple):
    """One marker's score of a case, with all that qualifies it."""

    title: str
    score: str
    details: list[str]
    doubts: list[str]
    other_scores: list[str]
    review: str
    is_overruled: bool
    left_out: list[str]
    corrected: str
    note: str
    footnote: str


class RegionLine(NamedTuple):
    slide: str
    region: str
    marker: str
    score: str
    remarks: str


class SlideBlock(NamedTuple):
    """One slide's pictures on a page."""

    slide: str
    marker: str
    remark: str
    pictures: CasePictures | None
    is_printed: bool


def pages_of(tables: Mapping[Per, pd.DataFrame]) -> list[PageRows]:
    """A page for each case, then one for each control and each slide with regions of no case, in the study's order."""
    cases: dict[str, PageRows] = {}
    slides: dict[str, PageRows] = {}
    for _, row in tables["region"].iterrows():
        if row.case and not row.control:
            cases.setdefault(row.case, PageRows("case", row.case)).regions.append(row)
        else:
            slides.setdefault(row.slide, PageRows("slide", row.slide)).regions.append(row)
    if cases:
        for _, row in tables["case"].iterrows():
            cases[row.case].totals.append(row)
    if slides:
        with_cases = {row.slide for page in cases.values() for row in page.regions}
        for _, row in tables["slide"].iterrows():
            page = slides.get(row.slide)
            if page and row.slide not in with_cases and not _are_cores(page.regions):
                page.totals.append(row)
    return [*cases.values(), *slides.values()]


def _are_cores(regions: Sequence[pd.Series]) -> bool:
    """Cores may be of several patients, so one score for all of them would mean nothing."""
    return len(regions) > 1 and pd.notna(regions[0].get("row"))


def _text(row: pd.Series, column: str) -> str:
    value = row.get(column)
    return value if isinstance(value, str) else ""


def slide_blocks(
    study: StudyContents, page: PageRows, pictures_of: Callable[[str, str], CasePictures | None]
) -> list[SlideBlock]:
    """One sheet has room for a few slides: of each marker the one with the hottest spot, then the first of the rest."""
    markers = {row.slide: row.marker for row in page.regions}
    pictures = {name: pictures_of(name, page.case) for name in markers}
    drawn = {name: each for name, each in pictures.items() if each}
    firsts: dict[str, str] = {}
    for name in sorted(drawn, key=lambda name: -(drawn[name].hot_spot or 0)):
        firsts.setdefault(markers[name], name)
    room = max(MOST_PRINTED_SLIDES, min(len(firsts), MOST_PRINTED_MARKERS))
    printed = list(dict.fromkeys([*firsts.values(), *drawn]))[:room]
    return [
        SlideBlock(name, marker, _colour_remark(study, name), pictures[name], name in printed)
        for name, marker in markers.items()
    ]


def _colour_remark(study: StudyContents, name: str) -> str:
    correction = study.correction(name)
    return "" if correction in ("", "none", "target") else f"shown as it was scored: normalised in {correction}"


def score_boxes(study: StudyContents, page: PageRows, blocks: Sequence[SlideBlock]) -> Iterator[ScoreBox]:
    for total in page.totals or [pd.Series({"marker": page.regions[0].marker})]:
        marker = study.marker(total.marker)
        tissue = _text(total, "tissue")
        regions = [
            row
            for row in page.regions
            if row.marker == marker.name and (page.kind == "slide" or _text(row, "tissue") == tissue)
        ]
        pictures = [each.pictures for each in blocks if each.pictures and each.marker == marker.name]
        analysis = lead_analysis(marker)
        score, doubts = score_in_words(total, marker)
        for other in (each for each in ANALYSES.values() if each.prepares):
            doubts += other.doubts(own_columns(total, other), marker)
        title = analysis.title(marker) if analysis else marker.name
        yield ScoreBox(
            title=f"{title}, {tissue}" if tissue else title,
            score=score,
            details=analysis.details(own_columns(total, analysis), marker) if analysis and score else [],
            doubts=doubts,
            other_scores=_other_scores(total, marker),
            review=_review(total),
            is_overruled=bool(_text(total, "reviewed_grade")),
            left_out=_left_out(regions, pictures, marker),
            corrected=_corrected(total, pictures, marker),
            note=_text(total, "note") if page.totals else "These cores have no case, so each stands by itself.",
            footnote=analysis.footnote if analysis and (score or not page.totals) else "",
        )


def _other_scores(total: pd.Series, marker: Marker) -> list[str]:
    others = [each for each in ANALYSES.values() if each is not lead_analysis(marker) and "case" in each.tabled]
    others = [each for each in others if each.settings(marker) is not None]
    return [words for each in others if (words := each.headline(own_columns(total, each), marker))]


def _review(total: pd.Series) -> str:
    state = _text(total, "review")
    if grade := _text(total, "reviewed_grade"):
        return f"{state}: {grade}. Reason: {_text(total, 'review_reason')}"
    return state


def _left_out(regions: Sequence[pd.Series], pictures: Sequence[CasePictures], marker: Marker) -> list[str]:
    rows = pd.DataFrame(regions)
    parts = []
    if excluded := [each.excluded for each in pictures if each.excluded]:
        parts.append(f"drawn exclusions of {' and '.join(excluded)}")
    if "artefact_percent" in rows and (hidden := share_in_words(rows.artefact_percent)):
        parts.append(f"artefacts over {hidden}")
    unscored = sum(not score_in_words(row, marker)[0] for row in regions)
    if len(regions) > 1 and unscored:
        parts.append(f"{unscored} of {len(regions)} regions gave no score of their own")
    if not parts and not marker.exclude_blurred and any(each.is_hatched for each in pictures):
        parts.append("only what is hatched in the pictures")
    return parts + [words for each in ANALYSES.values() if (words := each.left_out(rows, marker))]


def _corrected(total: pd.Series, pictures: Sequence[CasePictures], marker: Marker) -> str:
    analysis = lead_analysis(marker)
    if analysis is None:
        return ""
    own = own_columns(total, analysis)
    kinds = sum((Counter(each.corrections) for each in pictures), Counter[str]())
    count = own.get("corrected_cells", kinds.total())
    if pd.isna(count) or not count:
        return ""
    words = f"{count:,.0f} {'cell' if count == 1 else 'cells'}"
    if kinds.total() == count:
        told = list(kinds) if len(kinds) == 1 else [f"{number} {kind}" for kind, number in sorted(kinds.items())]
        words += f" ({', '.join(told)})"
    automatic = {name.removeprefix(AUTOMATIC): own[name] for name in own.index if name.startswith(AUTOMATIC)}
    if automatic:
        words += f". Without them: {analysis.headline(pd.Series(automatic, dtype=object), marker) or 'no score'}"
    return words


def region_lines(study: StudyContents, page: PageRows) -> Iterator[RegionLine]:
    for row in page.regions:
        score, _ = score_in_words(row, study.marker(row.marker))
        remarks = [_text(row, "note")]
        for column, word in (("artefact_percent", "artefacts"), ("blurred_percent", "blurred")):
            if pd.notna(share := row.get(column)) and share >= LEAST_SHARE:
                remarks.append(f"{share:.0f} % {word}")
        yield RegionLine(row.slide, _text(row, "region"), row.marker, score, "; ".join(filter(None, remarks)))
