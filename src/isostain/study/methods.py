"""The report's methods. Every sentence rests on something that the study holds, so it states only what was done."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from ..stains.qc import BatchQC
from ..stains.stain_sets import stain_set
from .analyses import ANALYSES
from .contents import StudyContents
from .records import STAIN_METHOD, Batch, Entry, Marker
from .staleness import is_older
from .tables import ShownSlide, shown_slides

# A sentence cites one of these by its key in square brackets.
REFERENCES = {
    "Van Eycke": "Van Eycke YR et al. Image processing in digital pathology: an opportunity to solve inter-batch "
    "variability of immunohistochemical staining. Scientific Reports 7, 42964 (2017).",
    "Ruifrok": "Ruifrok AC, Johnston DA. Quantification of histochemical staining by color deconvolution. Analytical "
    "and Quantitative Cytology and Histology 23, 291–299 (2001).",
    "Macenko": "Macenko M et al. A method for normalizing histology slides for quantitative analysis. IEEE ISBI, "
    "1107–1110 (2009).",
    "Vahadane": "Vahadane A et al. Structure-preserving color normalization and sparse stain separation for "
    "histological images. IEEE Transactions on Medical Imaging 35, 1962–1971 (2016).",
}
CITATION = re.compile(rf"\[({'|'.join(REFERENCES)})\]")
VECTORS = {
    "macenko": "estimated by an adaptation of the method of Macenko et al. [Macenko]",
    "vahadane": "estimated by the sparse factorisation of Vahadane et al. [Vahadane]",
    "textbook": "the reference ones of the stains",
}
ARTEFACTS = (
    "Each scan was searched for ink, folds, carbon, dirt and unscanned areas, which were left out. A region in which "
    "they hid over half of the tissue was not scored."
)
AGREEMENT = (
    "Agreement with the target was assessed following Van Eycke et al. [Van Eycke], on pixels that were not used for "
    "fitting, as the root-mean-square error (RMSE) of 1,000 quantile pairs and the Kolmogorov–Smirnov statistic (KS)."
)


class MethodsText(NamedTuple):
    paragraphs: list[str]
    references: list[str]  # those that the paragraphs cite, in order


def pair_methods(qc: BatchQC) -> MethodsText:
    """For a comparison of two slides, which corrects nothing."""
    sentences = [_separation(qc.comparison.source.method), AGREEMENT]
    if qc.scores:
        sentences.append("LI and QS of the cores were compared before and after normalisation [Van Eycke].")
    sentences.append("The corrections were tried for this comparison only.")
    return _with_references([" ".join(sentences)])


def study_methods(study: StudyContents, compared: Collection[str], coded: Callable[[str], str]) -> MethodsText:
    """A paragraph for each marker. `compared` names those whose batches the report sets against their target."""
    slides = shown_slides(study)
    paragraphs = []
    for marker in map(study.marker, study.marker_names):
        own = [each for each in slides if each.entry.marker == marker.name]
        sentences = _stain_sentences(study, marker, own, coded)
        if marker.name in compared:
            sentences.append(AGREEMENT)
        sentences += _analysis_sentences(study, marker, own) + _by_hand_sentences(study, marker, own)
        name = marker.name or stain_set(marker.stains).name
        paragraphs.append(" ".join([f"{name}.", *(sentences or ["Nothing has been measured yet."])]))
    return _with_references(paragraphs)


def _separation(method: str) -> str:
    vectors = VECTORS.get(method, f"estimated by the method “{method}” of Van Eycke et al. [Van Eycke]")
    return (
        "Intensities were converted to staining darkness, −log10(I / glass), and separated by colour deconvolution "
        f"[Ruifrok]. The stain vectors were {vectors}."
    )


def _stain_sentences(
    study: StudyContents, marker: Marker, slides: Sequence[ShownSlide], coded: Callable[[str], str]
) -> list[str]:
    batches = [study.batch(name, each) for each, name in study.groups if each == marker.name]
    fitted = [each for each in batches if study.state(each) == "fitted"]
    measured = [each.entry for each in slides if any(ANALYSES[kind].needs_normalising for kind in each.records)]
    if not (fitted or measured):
        return []
    own = [each for each in study.slides if each.marker == marker.name]
    sentences = [*_reading_sentences(own), _separation(marker.method)]
    if all(each.method == STAIN_METHOD for each in fitted):
        sentences.append("Each slide that showed bare glass was taken under its own glass and light.")
    if strays := len(study.strays.keys() & {each.name for each in own}):
        sentences.append(f"{strays} of the slides differed in colour from their batch, and had no part in its vectors.")
    if apart := sum(len(each.strays) for each in fitted if each.correction != "none"):
        sentences.append(f"{apart} of those were matched to the target from their own vectors.")
    for what, chosen in _sources(fitted).items():
        if chosen:
            sentences.append(f"The stains of {coded(_listed(chosen))} were {what}.")
    changes = _changes(marker, fitted, coded)
    sentences += changes + _lone_slide_sentences([each for each in measured if not each.batch])
    if not changes and not any(each.transform for each in measured if not each.batch):
        sentences.append("No batch correction was applied.")
    if any(each.method != STAIN_METHOD for each in fitted):
        sentences.append("Some batches were measured by an earlier release, with the method that its manual describes.")
    return sentences


def _reading_sentences(slides: Sequence[Entry]) -> list[str]:
    sentences = []
    if converted := sum(each.icc for each in slides):
        which = "The slides" if converted == len(slides) else f"{converted} of the {len(slides)} slides"
        sentences.append(f"{which} were converted to sRGB by their embedded ICC profiles, where they had one.")
    for plane, count in sorted(Counter(each.plane for each in slides if each.plane is not None).items()):
        sentences.append(f"Focal plane {plane}, counted from 0, was chosen for {count} of the {len(slides)} slides.")
    if divided := sum(each.blank is not None for each in slides):
        sentences.append(f"{divided} of the {len(slides)} slides were divided by an image of a blank field.")
    return sentences


def _sources(batches: Sequence[Batch]) -> dict[str, list[str]]:
    sampled = [each for each in batches if not each.given]
    return {
        "sampled from sections of a reference block": [each.name for each in sampled if each.controls],
        "sampled from the batch's own slides": [each.name for each in sampled if not each.controls],
        "taken from a saved profile": [each.name for each in batches if each.given],
    }


def _changes(marker: Marker, batches: Sequence[Batch], coded: Callable[[str], str]) -> list[str]:
    """A sentence for each kind of correction that some batch got."""
    names: dict[str, list[str]] = {}
    for batch in batches:
        transform = batch.transform
        if transform is None or batch.name == marker.target or batch.correction == "none":
            continue
        fitted = [stain for stain, curve in zip(transform.source.names, transform.curves, strict=True) if curve]
        amounts = "the amounts of stain were left as they were"
        if fitted:
            amounts = f"the strength of {' and '.join(fitted)} was fitted to the target's quantiles ({transform.fit})"
        names.setdefault(amounts, []).append(batch.name)
    return [
        f"The slides of {coded(_listed(each))} were given the glass and vectors of {coded(marker.target)}; {amounts}."
        for amounts, each in names.items()
    ]


def _lone_slide_sentences(entries: Sequence[Entry]) -> list[str]:
    sentences = []
    if any(each.transform for each in entries):
        sentences.append("Some slides with no batch were normalised with a transform that the user supplied.")
    if any(each.profile for each in entries):
        sentences.append("Some slides with no batch were measured with a profile that the user supplied.")
    if any(each.transform is None and each.profile is None for each in entries):
        sentences.append("Slides with no batch and no transform were each measured on their own.")
    return sentences


def _analysis_sentences(study: StudyContents, marker: Marker, slides: Sequence[ShownSlide]) -> list[str]:
    sentences: list[str] = []
    older = set()
    for analysis in sorted(ANALYSES.values(), key=lambda each: not each.prepares):
        records = [each.records[analysis.name] for each in slides if analysis.name in each.records]
        if records and is_older(study, records[0]):
            older |= {each.version for each in records}
        elif records:
            sentences += filter(None, [analysis.describe(marker), analysis.narrowing(marker)])
    if sentences:
        sentences.insert(0, ARTEFACTS)
    if older:
        sentences.append(
            f"The scores that are marked as older were made by release {_listed(sorted(older))}, with the methods "
            "that its manual describes."
        )
    return sentences


def _by_hand_sentences(study: StudyContents, marker: Marker, slides: Sequence[ShownSlide]) -> list[str]:
    """What the user drew, corrected and overruled on the slides that have scores."""
    scored = [each for each in slides if each.records]
    sentences = []
    if drawn := sum(each.entry.exclusions is not None for each in scored):
        sentences.append(f"Areas that the user had outlined were left out on {drawn} of the {len(scored)} slides.")
    counts = [record.summary.get("corrected_cells") for each in scored for record in each.records.values()]
    if corrected := sum(int(each) for each in counts if each):
        sentences.append(
            f"A reviewer regraded, reclassed, added or deleted {corrected:,} of the cells. The scores include those "
            "corrections, and the automatic figures stand beside them."
        )
    cases = {case for each in slides for case in each.entry.cases}
    lone = {each.entry.name for each in slides if not each.entry.case}
    reviews = [each for each in study.reviews if each.marker == marker.name]
    if overruled := sum(bool(each.grade) for each in reviews if each.case in cases or each.slide in lone):
        sentences.append(f"A reviewer overruled {overruled} of the grades; that grade stands beside the score.")
    return sentences


def _listed(names: Sequence[str]) -> str:
    return f"{', '.join(names[:-1])} and {names[-1]}" if len(names) > 1 else names[0]


def _with_references(paragraphs: Sequence[str]) -> MethodsText:
    cited = list(dict.fromkeys(CITATION.findall(" ".join(paragraphs))))
    numbered = [CITATION.sub(lambda found: f"[{cited.index(found[1]) + 1}]", each) for each in paragraphs]
    return MethodsText(numbered, [REFERENCES[key] for key in cited])
