"""The report: one HTML page that needs nothing else, made to be shared."""

from collections.abc import Mapping
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

import pandas as pd
from jinja2 import Environment, PackageLoader, StrictUndefined

from ..base.errors import IsostainError, Refusal
from ..base.files import PathLike, check_output, write_text
from ..base.progress import report
from ..base.tables import shown_heading, shown_value, write_table
from ..base.values import Value
from ..plots.qc import draw_overview
from ..plots.scores import draw_array
from ..slides.runner import run_slides
from ..stains.comparison import Comparison
from ..stains.qc import BatchQC
from ..stains.sampling import TissueSample, reusing
from ..stains.stain_sets import StainSet, stain_set
from .analyses import ANALYSES, is_registered, lead_analysis
from .batches import batch_qc
from .codes import NameCodes
from .files import File
from .focus import slides_to_rescan
from .methods import pair_methods, study_methods
from .model import Study
from .records import Marker
from .report_qc import inline_image, qc_section
from .scoring import control_scores
from .tables import AUTOMATIC, shown_slides

PACKAGES = ("napari-isostain", "numpy", "scipy", "numba", "scikit-learn", "tifffile", "imagecodecs", "matplotlib")
MOST_ROWS = 1500
MOST_ARRAYS = 12
LEADING_COLUMNS = ("slide", "batch", "case", "tissue", "region", "cores", "correction", "within", "artefact_percent")
BATCH_TITLE = "Staining batch report"

Page = dict[str, Any]  # what the template is filled with


def write_report(
    subject: Study | BatchQC | Comparison,
    path: PathLike,
    overwrite: bool = False,
    *,
    coded: bool = True,
    ranking: bool = False,
    problems: Mapping[str, str] | None = None,
) -> Path:
    """Write the advice, plots, crops, scores, parameters, versions and methods as one HTML page.

    Parameters
    ----------
    subject : Study, BatchQC or Comparison
        What to report on.
    path : path
        It ends in ``.html``.
    overwrite : bool
        Replace an existing file.
    coded : bool
        Give slides and cases coded names, and write the key to ``NAME.key.csv``. Do not share that file.
    ranking : bool
        Also try every vector method and fit on each batch, which takes some seconds a batch.
    problems : dict, optional
        Why slides were skipped.

    Returns
    -------
    Path
        The page.

    Examples
    --------
    >>> study = iso.Study().add("Ki67/case-02_a.ome.tif", marker="Ki67").scored()
    >>> iso.write_report(study, "ki67 report.html").name
    'ki67 report.html'
    """
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise IsostainError(f"The report is a web page. End its name in .html, not {path.suffix or 'nothing'}.")
    key_path = path.with_suffix(".key.csv")
    inputs = subject.inputs if isinstance(subject, Study) else []
    check_output(path, overwrite, inputs)
    if coded:
        check_output(key_path, overwrite, inputs)
    if isinstance(subject, Study):
        codes, page = _study_page(subject, coded, ranking, problems or {})
    else:
        codes, page = _pair_page(subject if isinstance(subject, BatchQC) else BatchQC("batch", subject), coded, ranking)
    environment = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    environment.filters.update(cell=shown_value, heading=shown_heading)
    versions = {name: version(name) for name in PACKAGES}
    html = environment.get_template("report.html").render(page, coded=coded, versions=versions)
    if coded:
        write_table(codes.key, key_path, overwrite)
    return write_text(path, html, overwrite, inputs)


def _pair_page(qc: BatchQC, coded: bool, ranking: bool) -> tuple[NameCodes, Page]:
    names = [qc.name, qc.target.name] if qc.target else [qc.name]
    names += [name for side in (qc.comparison.source, qc.comparison.target) for name, _ in side.strays]
    codes = NameCodes(dict.fromkeys(names, ""), [], [], coded)
    profile = qc.comparison.source
    stains = profile.stain_set.name
    fit = [*qc.comparison.transforms.values()][-1].fit
    notes = [codes.text(note) for note in qc.notes]
    group = {
        "name": stains,
        "target": codes.text(qc.target.name) if qc.target else "a saved profile",
        "overview": None,
        "batches": [qc_section(qc, codes.text(qc.name), ranking, qc.scores) | {"applied": "", "notes": notes}],
        "parameters": {"stains": stains, "method": profile.method, "fit": fit, "controls": qc.comparison.controls},
    }
    methods = pair_methods(qc)
    return codes, {
        "title": BATCH_TITLE,
        "groups": [group],
        "tables": {},
        "arrays": {},
        "methods": methods,
        "left_out": 0,
    }


def _study_page(study: Study, coded: bool, ranking: bool, problems: Mapping[str, str]) -> tuple[NameCodes, Page]:
    regions = study.score_table()
    codes = _codes_of(study, regions, coded)
    groups = [_marker_group(study, study.marker(name), codes, ranking) for name in study.marker_names]
    tables = {
        "Slides that were skipped or not fully scored": pd.DataFrame(problems.items(), columns=["slide", "problem"]),
        "Slides that do not belong in their batch": pd.DataFrame(study.strays.items(), columns=["slide", "problem"]),
        "Slides to scan again": slides_to_rescan(study),
    }
    if study.scores:
        tables["Slides"] = _main_columns(study, study.score_table("slide"))
        tables["Cases"] = _main_columns(study, study.score_table("case"))
    else:
        tables["Slides"] = study.table.rename(columns={"state": "note"})
    if len(study.slides) < len(regions) <= MOST_ROWS:
        tables["Cores and regions"] = _main_columns(study, regions)
    by_marker = {}
    for title, table in tables.items():
        for marker, rows in table.groupby(table.get("marker", pd.Series("", table.index)), sort=False):
            rows = codes.table(rows).drop(columns="marker", errors="ignore")
            by_marker[f"{title}: {marker}" if marker else title] = _filled_columns(rows)
    compared = {group["marker"] for group in groups if any(not each["problem"] for each in group["batches"])}
    return codes, {
        "title": BATCH_TITLE if any(group["batches"] for group in groups) else "Scores",
        "groups": groups,
        "tables": by_marker,
        "arrays": _array_pictures(study, codes),
        "methods": study_methods(study, compared, codes.text),
        "left_out": len(regions) if len(regions) > MOST_ROWS else 0,
    }


def _codes_of(study: Study, regions: pd.DataFrame, coded: bool) -> NameCodes:
    cases = []
    for entry in study.slides:
        cases.append(entry.case)
        if entry.grid:
            cases += [core.case for core in entry.grid.cores]
    of_regions = [each for each in study.scores if is_registered(each.kind) and "region" in ANALYSES[each.kind].tabled]
    drawn = [str(name) for each in of_regions for name in each.columns.get("region", ())]
    files = {entry.name: Path(entry.file.path).name for entry in study.slides}
    records = (*study.slides, *study.markers)
    others = [Path(value.path).name for record in records for _, value in record if isinstance(value, File)]
    return NameCodes(files, cases + regions.case.dropna().tolist(), drawn, coded, others)


def _array_pictures(study: Study, codes: NameCodes) -> dict[str, str]:
    """The marker's own score over each of the first few arrays."""
    pictures: dict[str, str] = {}
    for slide in shown_slides(study):
        analysis = lead_analysis(study.marker(slide.entry.marker))
        record = slide.records.get(analysis.name) if analysis else None
        if analysis and record and {"row", analysis.mapped_column} <= set(record.columns):
            drawing = partial(draw_array, {"": codes.table(record.table)}, analysis.mapped_column)
            pictures[codes.text(record.slide)] = inline_image(drawing, 3.4, 2.4)
        if len(pictures) == MOST_ARRAYS:
            break
    return pictures


def _marker_group(study: Study, marker: Marker, codes: NameCodes, ranking: bool) -> Page:
    names = [name for each, name in study.groups if each == marker.name and name != marker.target]
    sections = []
    comparisons = {}
    report("Checking batches", 0, len(names))
    checked = run_slides(partial(_batch_section, study, marker, codes, ranking, {}), names)
    for done, (section, comparison) in enumerate(checked, 1):
        sections.append(section)
        if comparison:
            comparisons[section["name"]] = comparison
        report("Checking batches", done, len(names))
    overview = None
    if len(comparisons) > 1:
        overview = inline_image(partial(draw_overview, comparisons), 6, 0.6 + 0.26 * len(comparisons))
    return {
        "marker": marker.name,
        "name": marker.name or stain_set(marker.stains).name,
        "target": codes.text(marker.target),
        "parameters": _parameters(marker),
        "batches": sections,
        "overview": overview,
    }


def _batch_section(
    study: Study, marker: Marker, codes: NameCodes, ranking: bool, samples: dict[Any, TissueSample], name: str
) -> tuple[Page, Comparison | None]:
    """`samples` keeps the target's sample from one batch to the next."""
    batch = study.batch(name, marker.name)
    with Refusal() as refusal, reusing(samples):
        qc = batch_qc(study, batch)
        section = qc_section(qc, codes.text(name), ranking, control_scores(study, batch))
        section["notes"] = [codes.text(each) for each in section["notes"]]
        section["advice"] = codes.text(section["advice"])
        section["applied"] = "Nothing is changed."
        if batch.transform and batch.correction != "none":
            section["applied"] = batch.transform.summary
        return section, qc.comparison
    return {"name": codes.text(name), "problem": codes.text(refusal.message)}, None


def _main_columns(study: Study, table: pd.DataFrame) -> pd.DataFrame:
    """What each analysis wants shown, with the area score last. The exported tables have every column."""
    columns = ["marker", *LEADING_COLUMNS]
    for analysis in sorted(ANALYSES.values(), key=lambda each: (each.prepares, each.is_fallback)):
        own = list(analysis.main_columns)
        if not own:
            own = [name for each in study.scores if each.kind == analysis.name for name in each.summary]
        own += ["corrected_cells", *(AUTOMATIC + name for name in analysis.score_columns)]
        columns += [analysis.prefix + name for name in own]
    columns += ["review", "reviewed_grade", "note"]  # the reason is free text, which may name anybody
    return table[[name for name in dict.fromkeys(columns) if name in table]]


def _filled_columns(table: pd.DataFrame) -> pd.DataFrame:
    return table.convert_dtypes().loc[:, table.map(shown_value).astype(bool).any()]


def _parameters(marker: Marker) -> dict[str, object]:
    unused = {"name", "target"} if marker.cells else {"name", "target", "detection", "grading"}
    found: dict[str, object] = {}
    for name, value in (dict(marker.replace(analyses={})) | marker.analyses).items():
        if name in unused or value in (None, (), {}):
            continue
        if isinstance(value, File):
            found[name] = f"fingerprint {value.fingerprint}"
        elif isinstance(value, StainSet):
            found[name] = f"{value}, with the vectors {value.vectors[:2].round(3).tolist()}"
        elif isinstance(value, Value | dict):
            given = {key: each for key, each in dict(value).items() if str(each) not in ("None", "()")}
            found[name] = ", ".join(f"{key} {each}" for key, each in given.items())
        else:
            found[name] = ", ".join(value) if isinstance(value, tuple) else value
    return found
