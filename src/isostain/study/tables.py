"""A study's stored scores as tables. Stale scores never show as numbers, and no table pools two methods."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import reduce
from typing import Literal, get_args

import pandas as pd

from ..base.errors import IsostainError
from .analyses import ANALYSES, analysis_named, lead_analysis, wanted_analyses
from .analysis import Analysis
from .contents import StudyContents
from .records import Entry, Marker, Scores
from .staleness import is_current, is_older

Per = Literal["region", "slide", "case"]

OF_THE_REGION = ("region", "row", "column", "case", "tissue", "marker", "within", "artefact_percent")
OF_THE_CASE = ("marker", "case", "tissue")
CORE_COUNTS = ("cores", "cores_scored")
AUTOMATIC = "automatic_"  # starts the name of a figure that is without the pathologist's corrections


def older_method_note(scores: Scores) -> str:
    return f"made by an older method (release {scores.version}); score again"


@dataclass(frozen=True)
class ShownSlide:
    """A slide's records that may show as numbers, by the name of their analysis, and what is said of the rest."""

    entry: Entry
    records: dict[str, Scores]
    notes: list[str]


def score_table(study: StudyContents, per: Per = "region") -> pd.DataFrame:
    """All analyses of all slides, side by side."""
    if per not in get_args(Per):
        raise IsostainError(f"Scores come for each region, slide or case, not for each {per}.")
    slides = shown_slides(study)
    if per == "case":
        patients = [each for each in slides if not each.entry.control]
        markers = (study.marker(name) for name in study.marker_names)
        table = _stacked([_case_rows(patients, marker) for marker in markers], ["case"])
    else:
        table = _stacked([_slide_rows(study, each, per) for each in slides], ["slide", "case", "note"])
    return table if per == "region" else _with_reviews(study, table)


def slide_row(study: StudyContents, name: str) -> pd.Series:
    """One slide's row of the table by slide."""
    return _slide_rows(study, shown_slides(study, [name])[0], "slide").iloc[0]


def own_columns(row: pd.Series, analysis: Analysis) -> pd.Series:
    """A row of `score_table` under an analysis's own column names."""
    own = {name.removeprefix(analysis.prefix): cell for name, cell in row.items() if name.startswith(analysis.prefix)}
    return pd.Series(own, dtype=object)


def _with_reviews(study: StudyContents, table: pd.DataFrame) -> pd.DataFrame:
    """The pathologist's decisions stand in the rows of their cases, or of their slides where those have no case."""
    decisions = {}
    for index, row in table.iterrows() if study.reviews else ():
        review = None if "slide" in row and row.case else study.review_of(row.marker, row.case, row.get("slide", ""))
        marker = study.marker(row.marker)
        if review and (analysis := lead_analysis(marker)):
            state = review.state(analysis.headline(own_columns(row, analysis), marker))
            decisions[index] = {"review": state, "reviewed_grade": review.grade, "review_reason": review.reason}
    if not decisions:
        return table
    return _stacked([table.join(pd.DataFrame.from_dict(decisions, orient="index").reindex(table.index).fillna(""))], [])


def analysis_tables(study: StudyContents, kind: str, names: Sequence[str]) -> dict[str, pd.DataFrame]:
    """One analysis of some slides of one marker, with its own column names, for each "region", "case" and "slide".

    Tables that would have no rows are left out.
    """
    analysis = analysis_named(kind)
    slides = [each for each in shown_slides(study, names, analysis) if kind in each.records]
    if not slides:
        return {}
    records = [each.records[kind] for each in slides]
    tables = {"region": _stacked([_with_slide(_flagged(study, each), each.slide) for each in records], [])}
    if "case" in analysis.tabled:
        tables["case"] = _pooled(slides, analysis, study.marker(slides[0].entry.marker))
    tables["slide"] = _stacked([_with_slide(pd.DataFrame([each.summary]), each.slide) for each in records], [])
    if is_older(study, records[0]):
        tables = {per: _noted(table, [older_method_note(records[0])]) for per, table in tables.items()}
    return {per: table for per, table in tables.items() if len(table)}


def shown_slides(
    study: StudyContents, names: Iterable[str] | None = None, only: Analysis | None = None
) -> list[ShownSlide]:
    """Once a slide is scored again, the older scores of its marker's other slides no longer stand beside it."""
    entries = study.slides if names is None else [study.entry(name) for name in names]
    stored = [(entry, _stored(study, entry, only)) for entry in entries]
    current = {
        (entry.name, record.kind) for entry, records in stored for record in records if is_current(study, record)
    }
    newest: dict[tuple[str, str], str] = {}
    for entry, records in stored:
        for record in records:
            if (entry.name, record.kind) in current and not record.problem:
                key = entry.marker, record.kind
                newest[key] = max(newest.get(key, record.method), record.method, key=_age_order)
    slides = []
    for entry, records in stored:
        slide = ShownSlide(entry, {}, [])
        for record in records:
            if (entry.name, record.kind) not in current:
                slide.notes.append(f"{record.kind} scores are stale")
            elif record.problem:
                slide.notes.append(record.problem)
            elif record.method != newest[entry.marker, record.kind]:
                slide.notes.append(f"{record.kind} scores of an older method are left out; score again")
            else:
                slide.records[record.kind] = record
                if is_older(study, record):
                    slide.notes.append(older_method_note(record))
        slides.append(slide)
    return slides


def _stored(study: StudyContents, entry: Entry, only: Analysis | None) -> list[Scores]:
    analyses = [only] if only else [each for each in wanted_analyses(entry, study.marker(entry.marker)) if each.tabled]
    return [record for each in analyses if (record := study.record(entry.name, each.name))]


def _age_order(method: str) -> list[tuple[int, str]]:
    return [(len(part), part) for part in method.split(".")]


def _slide_rows(study: StudyContents, slide: ShownSlide, per: Per) -> pd.DataFrame:
    entry = slide.entry
    marker = study.marker(entry.marker)
    tables = []
    labels: dict[str, str] = {}
    for kind, record in slide.records.items():
        analysis = ANALYSES[kind]
        labels |= analysis.labels(marker)
        if per in analysis.tabled:
            tables.append(_prefixed(pd.DataFrame([record.summary]) if per == "slide" else record.table, analysis))
    if tables:
        table = _noted(reduce(_side_by_side, tables), slide.notes).assign(**labels)
    else:
        table = pd.DataFrame({"note": [_joined(slide.notes) or "not scored"]})
    lead = {"slide": entry.name, "batch": entry.batch, "marker": entry.marker, "control": entry.control}
    lead |= {"case": _cases_of(table, entry), "correction": study.correction(entry.name)}
    return pd.DataFrame(lead, index=table.index).join(table.drop(columns=list(lead), errors="ignore"))


def _case_rows(slides: Sequence[ShownSlide], marker: Marker) -> pd.DataFrame:
    """Each analysis pools its own rows, and the pooled rows are joined by case."""
    slides = [each for each in slides if each.entry.marker == marker.name]
    cases = _stacked([_case_keys(each) for each in slides], ["case"])
    cases = cases[cases.case != ""]
    if cases.empty:
        return pd.DataFrame()
    keys = [name for name in OF_THE_CASE if name in cases]
    groups = cases.fillna("").groupby(keys, sort=False)
    table = groups.size().to_frame("cores").assign(cores_scored=0, note=groups.note.agg(_joined))
    for analysis in ANALYSES.values():
        if "case" not in analysis.tabled or (pooled := _pooled(slides, analysis, marker)).empty:
            continue
        pooled = pooled.assign(**{key: pooled.get(key, pd.Series("", pooled.index)).fillna("") for key in keys})
        pooled = pooled.assign(marker=marker.name).set_index(keys).reindex(table.index)
        if not analysis.prepares:
            table["cores_scored"] = table.cores_scored.clip(lower=pooled.cores_scored.fillna(0)).astype(int)
        pooled = pooled.drop(columns=list(CORE_COUNTS))
        table = _side_by_side(table, _prefixed(pooled.drop(columns="note") if analysis.prepares else pooled, analysis))
    table["note"] = table.note.mask((table.note == "") & (table.cores_scored == 0), "no core has a score")
    return table.reset_index()


def _case_keys(slide: ShownSlide) -> pd.DataFrame:
    """A row for each of a slide's regions, scored or not, that says which case it counts towards."""
    records = [record for kind, record in slide.records.items() if "case" in ANALYSES[kind].tabled]
    rows = _rows_to_pool(slide.entry, records[0] if records else None)
    return rows.filter(OF_THE_CASE).assign(marker=slide.entry.marker, note=_joined(slide.notes))


def _rows_to_pool(entry: Entry, record: Scores | None) -> pd.DataFrame:
    """Regions that overlap would count some tissue twice, so their slide's one row stands for them."""
    if record is None:
        rows = pd.DataFrame(index=[0])
    elif record.overlapping and not any(record.columns.get("case", ())):
        rows = pd.DataFrame([record.summary])
    else:
        rows = record.table
    return rows.drop(columns=["marker", "batch"], errors="ignore").assign(slide=entry.name, case=_cases_of(rows, entry))


def _pooled(slides: Sequence[ShownSlide], analysis: Analysis, marker: Marker) -> pd.DataFrame:
    scored = [each for each in slides if analysis.name in each.records]
    rows = _stacked([_rows_to_pool(each.entry, each.records[analysis.name]) for each in scored], ["case"])
    rows = rows[rows.case != ""].reset_index(drop=True).infer_objects()
    if rows.empty:
        return pd.DataFrame()
    if "tissue" in rows:
        rows["tissue"] = rows.tissue.fillna("")
    added = [name for name in rows if name == "corrected_cells" or name.startswith(AUTOMATIC)]
    pooled = analysis.pooled(rows.drop(columns=added), marker)
    if not added:
        return pooled
    records = [(each.entry, each.records[analysis.name]) for each in scored]
    uncorrected = [ShownSlide(entry, {analysis.name: record.automatic or record}, []) for entry, record in records]
    automatic = _pooled(uncorrected, analysis, marker).filter(analysis.score_columns).add_prefix(AUTOMATIC)
    keys = [name for name in OF_THE_CASE if name in rows]
    counts = rows.groupby(keys, sort=False).corrected_cells.sum().astype(int).to_numpy()
    return pooled.assign(corrected_cells=counts).join(automatic)


def _cases_of(table: pd.DataFrame, entry: Entry) -> pd.Series:
    own = table["case"].fillna("").astype(str) if "case" in table else pd.Series("", table.index)
    return own.mask(own == "", entry.case)


def flags_alone(study: StudyContents, name: str) -> pd.DataFrame:
    """The regions of a slide that got no score, with their flags; a single bare row if it has none."""
    for analysis in ANALYSES.values():
        flags = study.record(name, analysis.name) if analysis.flag_columns else None
        if flags and not flags.problem:
            return _with_slide(flags.table.filter([*OF_THE_REGION, *analysis.flag_columns]), name)
    return pd.DataFrame({"slide": [name]})


def _flagged(study: StudyContents, record: Scores) -> pd.DataFrame:
    """A record's table with the current flags of its regions, such as blur, beside it."""
    table = record.table.drop(columns="image", errors="ignore")
    if ANALYSES[record.kind].prepares:
        return table
    for analysis in ANALYSES.values():
        flags = study.record(record.slide, analysis.name) if analysis.flag_columns else None
        if flags and not flags.problem and is_current(study, flags):
            table = table.join(flags.table[list(analysis.flag_columns)])
    return table


def _with_slide(table: pd.DataFrame, name: str) -> pd.DataFrame:
    """A map of cases may bring a column of its own that is called slide."""
    return pd.DataFrame({"slide": name}, index=table.index).join(table.rename(columns={"slide": "map_slide"}))


def _prefixed(table: pd.DataFrame, analysis: Analysis) -> pd.DataFrame:
    table = table.drop(columns="image", errors="ignore").assign(note=table.get("note", ""))
    return table.rename(columns=lambda name: name if name in (*OF_THE_REGION, "note") else analysis.prefix + name)


def _side_by_side(left: pd.DataFrame, right: pd.DataFrame) -> pd.DataFrame:
    """Two tables with the same rows. A column that both have is taken from the left, and their notes are joined."""
    notes = [_joined(pair) for pair in zip(left.note, right.note, strict=True)]
    return pd.concat([left, right.drop(columns=left.columns, errors="ignore")], axis=1).assign(note=notes)


def _stacked(tables: Sequence[pd.DataFrame], columns_if_none: list[str]) -> pd.DataFrame:
    """Tables under each other, with the notes last."""
    tables = [each for each in tables if len(each)]
    if not tables:
        return pd.DataFrame(columns=columns_if_none)
    table = pd.concat(tables, ignore_index=True)
    for name in table.columns:  # where no cell was corrected, the figure is the automatic one
        prefix, is_automatic, score = name.partition(AUTOMATIC)
        if is_automatic and {f"{prefix}corrected_cells", prefix + score} <= set(table):
            table[name] = table[name].mask(table[f"{prefix}corrected_cells"].isna(), table[prefix + score])
    return table[sorted(table.columns, key=lambda name: name == "note")]


def _noted(table: pd.DataFrame, notes: Sequence[str]) -> pd.DataFrame:
    own = table["note"] if "note" in table else [""] * len(table)
    return table.assign(note=[_joined([each, *notes]) for each in own])


def _joined(notes: Iterable[str | None]) -> str:
    return "; ".join(dict.fromkeys(each for each in notes if isinstance(each, str) and each))
