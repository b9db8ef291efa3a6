"""The report: one HTML page that needs nothing else, made to be shared."""

import base64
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
from ..plots import qc as qc_plots
from ..plots.scores import draw_array, draw_batch_scores
from ..plots.style import Drawing, picture
from ..scoring.area.batches import compare_scores
from ..stains.comparison import Comparison
from ..stains.qc import BatchQC
from ..stains.sampling import Sample, reusing
from .batches import batch_qc
from .codes import Codes
from .focus import slides_to_rescan
from .model import Study
from .records import File, Marker
from .scoring import control_scores
from .staleness import is_current

PACKAGES = ("napari-isostain", "numpy", "scipy", "numba", "scikit-learn", "tifffile", "imagecodecs", "matplotlib")
MOST_ROWS, MOST_ARRAYS = 1500, 12
SHOWN = (
    "slide", "batch", "marker", "case", "region", "cores", "correction", "within", "li", "qs", "share_of", "tissue_mm2",
    "counted", "cells", "percent_positive", "ci_low", "ci_high", "h_score", "allred", "category", "hot_spot",
    "her2_score", "her2_category", "her2_grade_min", "her2_grade_max", "her2_reason", "texture_label", "blur",
    "blurred", "note",
)  # fmt: skip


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
    subject : Study, or the result of `compare`
    path : path
        It ends in ``.html``.
    overwrite : bool
    coded : bool
        Give slides and cases coded names, and write the key to ``NAME.key.csv``. Do not share that file.
    ranking : bool
        Also try every vector method and fit on each batch, which takes some seconds a batch.
    problems : dict, optional
        Why slides were skipped.
    """
    path = Path(path).expanduser()
    if path.suffix.lower() not in (".html", ".htm"):
        raise IsostainError(f"The report is a web page. End its name in .html, not {path.suffix or 'nothing'}.")
    key_path, inputs = path.with_suffix(".key.csv"), subject.inputs if isinstance(subject, Study) else []
    for output in (path, key_path)[: 1 + coded]:
        check_output(output, overwrite, inputs)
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


def _image(drawing: Drawing, width: float, height: float) -> str:
    return f"data:image/png;base64,{base64.b64encode(picture(drawing, (width, height), dpi=130)).decode()}"


def _qc_section(qc: BatchQC, name: str, ranking: bool, scores: Mapping[str, pd.DataFrame] | None) -> dict[str, Any]:
    comparison = qc.comparison
    plots = {
        "Quantiles of each stain against the target's. The diagonal is a perfect match.": _image(
            partial(qc_plots.draw_quantiles, comparison), 6, 3
        ),
        "Pixels by their amounts of each stain. With the right vectors, the cloud's edges follow the axes.": _image(
            partial(qc_plots.draw_clouds, comparison), 6, 2.4
        ),
    }
    tables = {"Distance to the target": comparison.table, "Fit of the stain model": qc.quality}
    if qc.kept:
        plots["A typical crop, and the one whose structure was kept worst."] = _image(
            partial(qc_plots.draw_crops, qc), 6, 1.9
        )
        tables["Movement of the vectors between halves of the reference"] = qc.spread
    if len(qc.settling):
        plots["The distance that is left as cores are added to the reference."] = _image(
            partial(qc_plots.draw_settling, qc.settling), 6, 2.4
        )
    if ranking and qc.source and qc.target:
        tables["All methods and fits on this data"] = qc.ranking
    with Refusal():
        if scores:
            tables["Scores of the cores against the target's (KS test)"] = compare_scores(scores)
            plots["LI and QS of the cores. Whiskers span all cores."] = _image(
                partial(draw_batch_scores, scores), 6, 4.4
            )
            plots["LI over the array."] = _image(partial(draw_array, scores, "li"), 6, 2.2)
    vectors = pd.concat({"batch": comparison.source.table, "target": comparison.target.table}, names=["side", None])
    tables["Glass and stain vectors"] = vectors.reset_index(0)
    return {
        "name": name,
        "problem": "",
        "advice": comparison.sentence,
        "notes": qc.notes,
        "plots": plots,
        "tables": tables,
    }


def _pair_page(qc: BatchQC, coded: bool, ranking: bool) -> tuple[Codes, dict[str, Any]]:
    names = [qc.name, qc.target.name] if qc.target else [qc.name]
    codes, profile = Codes(dict.fromkeys(names, ""), [], [], coded), qc.comparison.source
    section = _qc_section(qc, codes.text(qc.name), ranking, qc.scores) | {"applied": ""}
    fit = [*qc.comparison.transforms.values()][-1].fit
    marker = Marker(
        stains=profile.stains,
        method=qc.method,
        fit=fit,
        focus=None,
        target=codes.text(names[-1]) if qc.target else "a saved profile",
    )
    parameters = {"stains": profile.stains, "method": profile.method, "fit": fit, "controls": qc.comparison.controls}
    group = {
        "marker": marker,
        "target": marker.target,
        "overview": None,
        "batches": [section],
        "parameters": parameters,
    }
    return codes, {
        "groups": [group],
        "tables": {},
        "arrays": {},
        "kinds": {"area"} if qc.scores else set(),
        "left_out": 0,
    }


def _study_page(study: Study, coded: bool, ranking: bool, problems: Mapping[str, str]) -> tuple[Codes, dict[str, Any]]:
    regions, groups = study.score_table(), []
    cases = [name for e in study.slides for name in (e.case, *(core.case for core in (e.grid.cores if e.grid else ())))]
    drawn = [name for each in study.scores if each.kind != "tissue" for name in each.columns.get("region", ())]
    files = {e.name: Path(e.file.path).name for e in study.slides}
    codes = Codes(files, cases + regions.case.dropna().tolist(), map(str, drawn), coded)
    for name in dict.fromkeys(each.marker for each in study.slides):
        marker = study.marker(name)
        groups.append(
            {"marker": marker, "target": codes.text(marker.target), "parameters": _parameters(marker)}
            | _batches(study, marker, codes, ranking)
        )
    current = [each for each in study.scores if not each.problem and is_current(study, each)]
    tables = {
        "Slides that were skipped or not fully scored": pd.DataFrame(problems.items(), columns=["slide", "problem"]),
        "Slides to scan again": slides_to_rescan(study),
        "Slides": study.score_table("slide") if study.scores else study.table.rename(columns={"state": "note"}),
        "Cases": study.score_table("case"),
        "Cores and regions": regions if len(study.slides) < len(regions) <= MOST_ROWS else regions[:0],
    }
    arrays = [each for each in current if each.kind == "area" and "row" in each.columns][:MOST_ARRAYS]
    return codes, {
        "groups": groups,
        "tables": {
            f"{title}: {marker}" if marker else title: _shown(codes.table(rows).drop(columns="marker", errors="ignore"))
            for title, table in tables.items()
            for marker, rows in table.groupby(table.get("marker", pd.Series("", table.index)), sort=False)
        },
        "arrays": {
            codes.text(each.slide): _image(partial(draw_array, {"": codes.table(each.table)}, "li"), 3.4, 2.4)
            for each in arrays
        },
        "kinds": {each.kind for each in current},
        "left_out": len(regions) if len(regions) > MOST_ROWS else 0,
    }


def _batches(study: Study, marker: Marker, codes: Codes, ranking: bool) -> dict[str, Any]:
    names = [name for each, name in study.groups if each == marker.name and name != marker.target]
    sections, comparisons, samples = [], {}, dict[str, Sample]()
    for done, name in enumerate(names):
        report("Checking batches", done, len(names))
        batch = study.batch(name, marker.name)
        with Refusal() as refusal, reusing(samples):
            qc = batch_qc(study, batch)
            comparisons[codes.text(name)] = qc.comparison
            section = _qc_section(qc, codes.text(name), ranking, control_scores(study, batch))
            applied = (
                "Nothing is changed." if batch.correction == "none" else batch.transform and batch.transform.summary
            )
            sections.append(section | {"applied": applied})
        if refusal.message:
            sections.append({"name": codes.text(name), "problem": codes.text(refusal.message)})
    report("Checking batches", len(names), len(names))
    drawing = partial(qc_plots.draw_overview, comparisons)
    return {
        "batches": sections,
        "overview": _image(drawing, 6, 0.6 + 0.26 * len(comparisons)) if len(comparisons) > 1 else None,
    }


def _shown(table: pd.DataFrame) -> pd.DataFrame:
    """The main columns, without empty ones. The tables that are exported have them all."""
    if {"li", "cells", "blurred", "her2_cells"} & set(table):
        shares = [name for name in table if name.endswith("_percent") and not name.startswith("her2_")]
        table = table[[name for name in (*SHOWN[:-1], *shares, "note") if name in table]]
    return table.convert_dtypes().loc[:, table.map(shown_value).astype(bool).any()]


def _parameters(marker: Marker) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for name, value in marker:
        unused = name in ("name", "target") or (name in ("detection", "grading") and not marker.cells)
        if isinstance(value, File):
            found[name] = f"fingerprint {value.fingerprint}"
        elif isinstance(value, Value | dict) and not unused:
            found[name] = ", ".join(f"{key} {each}" for key, each in dict(value).items() if each not in (None, ()))
        elif value not in (None, ()) and not unused:
            found[name] = ", ".join(value) if isinstance(value, tuple) else value
    return found
