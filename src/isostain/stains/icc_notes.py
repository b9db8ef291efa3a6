"""What QC says of the ICC profiles that two batches carry."""

from collections.abc import Iterable

from ..slides.slide import Slide

ColourSpace = tuple[str, bool]  # the name of a slide's ICC profile, if it has one, and whether it was applied


def icc_notes(batch: Iterable[Slide], target: Iterable[Slide]) -> list[str]:
    """A note if the slides differ in their profiles, or in whether these were applied."""
    ours = set(map(_colour_space, batch))
    theirs = set(map(_colour_space, target))
    if len(ours | theirs) < 2:
        return []
    note = f"The ICC profiles differ. The batch carries {_described(ours)}; the target carries {_described(theirs)}."
    if all(is_applied or not name for name, is_applied in ours | theirs):
        return [note]
    return [f"{note} Part of the difference in colour may be the scanners'. Applying the profiles would show how much."]


def _colour_space(slide: Slide) -> ColourSpace:
    """An export has no profile, but says which its scan had. Once it is normalised, that no longer matters."""
    note = {} if "transform" in slide.notes else slide.scan.as_note()
    return str(note.get("icc_profile", "")), bool(note.get("icc_applied", False))


def _described(spaces: set[ColourSpace]) -> str:
    texts = [f"{name}, applied" if is_applied else name or "none" for name, is_applied in sorted(spaces)]
    return " and ".join(texts[:3])
