"""What a study holds, and the edits that need no look at a slide. `Study` adds the work."""

import os
from collections import Counter
from collections.abc import Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import Any, Self, TypeVar, cast

import pandas as pd
from pydantic import model_validator

from ..base.errors import IsostainError, Refusal
from ..base.files import PathLike
from ..base.values import Saved, digest
from ..slides.readers import open_slide
from ..slides.scan import SceneChoice
from ..slides.slide import Slide
from ..stains.lighting import evenly_lit
from ..stains.profile import Profile
from ..stains.transform import Transform
from .fields import DRAWINGS, chosen_scans, entry_fields, marker_fields
from .files import File, digest_of, fingerprint
from .names import marker_among, marker_as_spelt
from .records import STAIN_METHOD, Batch, CaseReview, Correction, Entry, Marker, Scores
from .upright import with_upright_drawings


class NotFitted(IsostainError):
    """A batch is new or stale."""


class StudyContents(Saved):
    """Slides, markers, batches and scores. Every edit returns a new value."""

    slides: tuple[Entry, ...] = ()
    markers: tuple[Marker, ...] = ()
    batches: tuple[Batch, ...] = ()
    scores: tuple[Scores, ...] = ()
    reviews: tuple[CaseReview, ...] = ()
    shown: tuple[str, ...] = ()  # the slides that were open in napari
    of_run: bool = False  # in a file: a run wrote it, and nobody has saved over it

    @model_validator(mode="after")
    def _check(self) -> Self:
        for name, count in Counter(each.name.casefold() for each in self.slides).most_common(1):
            if count > 1:
                raise ValueError(f"two slides are named {name}; rename one")
        if any(set(each.name) & set("/\\") or not each.name.strip(".") for each in self.slides):
            raise ValueError("a slide's name must be a file name, without folders")
        return self

    # Looking things up

    @cached_property
    def _entries(self) -> dict[str, Entry]:
        return {each.name: each for each in self.slides}

    @cached_property
    def groups(self) -> dict[tuple[str, str], list[Entry]]:
        """The slides of each (marker, batch), in the order they were added."""
        groups: dict[tuple[str, str], list[Entry]] = {}
        for entry in self.slides:
            if entry.batch:
                groups.setdefault((entry.marker, entry.batch), []).append(entry)
        for batch in self.batches:
            if batch.given:
                groups.setdefault((batch.marker, batch.name), [])
        return groups

    @cached_property
    def _records(self) -> dict[tuple[str, str], Scores]:
        return {(each.slide, each.kind): each for each in self.scores}

    @cached_property
    def _profile_inputs(self) -> dict[tuple[str, str], str]:
        """Filled on demand, for every score of a batch depends on all its profiled slides."""
        return {}

    @property
    def marker_names(self) -> list[str]:
        """The markers that slides have. Slides with no marker give an empty name."""
        return list(dict.fromkeys(each.marker for each in self.slides))

    def record(self, name: str, kind: str) -> Scores | None:
        """The stored result of an analysis of a slide, current or not."""
        return self._records.get((name, kind))

    @property
    def names(self) -> list[str]:
        """The names of the slides."""
        return list(self._entries)

    def review_of(self, marker: str, case: str, slide: str) -> CaseReview | None:
        """The decision on a case, or on a slide if that has no case."""
        wanted = marker, case, "" if case else slide
        return next((each for each in self.reviews if (each.marker, each.case, each.slide) == wanted), None)

    def has_slide(self, name: str) -> bool:
        return name in self._entries

    def entry(self, name: str) -> Entry:
        """The slide of this name."""
        if name not in self._entries:
            raise IsostainError(f"The study has no slide {name!r}. Use a name from its table.")
        return self._entries[name]

    def marker(self, name: str = "") -> Marker:
        """The settings of a marker; its usual ones if the study has none of its own."""
        return next((each for each in self.markers if each.name == name), None) or Marker.named(name)

    def batch(self, name: str, marker: str | None = None) -> Batch:
        """A batch's record. The marker may be left out if the batch has only one."""
        markers = [each for each, batch in self.groups if batch == name and marker in (None, each)]
        if not markers:
            raise IsostainError(f"The study has no batch {name!r}. Check the name.")
        if len(markers) > 1:
            raise IsostainError(f"The study has several markers in {name}. Name one.")
        known = (each for each in self.batches if (each.marker, each.name) == (markers[0], name))
        return next(known, None) or Batch(marker=markers[0], name=name)

    def target_of(self, marker: str) -> Batch | None:
        """The batch whose colours a marker's other batches get, if one is chosen."""
        target = self.marker(marker).target
        return self.batch(target, marker) if (marker, target) in self.groups else None

    @property
    def missing(self) -> list[str]:
        """The names of the slides whose files are not where they were."""
        return [each.name for each in self.slides if each.file.path and each.file.missing]

    @property
    def inputs(self) -> list[Path]:
        """The files that no output may replace."""
        files = [each.file for each in self.slides] + [each.blank for each in self.slides if each.blank]
        return [Path(file.path) for file in files if file.path]

    @property
    def strays(self) -> dict[str, str]:
        """Why each slide that does not belong in its batch does not, of those that were profiled."""
        batches = [self.batch(name, marker) for marker, name in self.groups]
        profiles = [each.profile for each in batches if each.profiled_from == self.profile_inputs(each)]
        return {name: fault for profile in profiles if profile for name, fault in profile.strays}

    @property
    def table(self) -> pd.DataFrame:
        """A row for each slide, with its state: fitted, stale, not fitted, missing, or a problem."""
        states = {(marker, name): self.state(self.batch(name, marker)) for marker, name in self.groups}
        missing = set(self.missing)
        rows = []
        for entry in self.slides:
            state = "missing" if entry.name in missing else states.get((entry.marker, entry.batch), "no batch")
            rows.append((entry.name, entry.batch, entry.marker, entry.is_control, entry.case, state))
        return pd.DataFrame(rows, columns=["slide", "batch", "marker", "control", "case", "state"])

    # Editing

    def add(self, paths: PathLike | Iterable[PathLike], batch: str = "", **fields: object) -> Self:
        """Add slides to a batch. `fields` are those of an `Entry`: control, marker, case, mpp, reference and so on.

        Each scan of a file is a slide, unless `scene` chooses one. A folder gives the slides in it.
        """
        fields = dict(self._with_marker_as_spelt(fields))
        scene = cast(SceneChoice | None, fields.pop("scene", None))
        paths = [paths] if isinstance(paths, str | os.PathLike) else list(paths)
        scans = chosen_scans(paths, scene, has_drawings=any(fields.get(key) is not None for key in ("grid", *DRAWINGS)))
        added = []
        for scan in scans:
            own = entry_fields(fields, scan.open)
            added.append(Entry(name=scan.name, file=File.of(scan.path), scene=scan.scene, batch=batch, **own))
        return self.replace(slides=(*self.slides, *added))

    def edit(self, name: str, /, **fields: object) -> Self:
        """Change a slide's batch, marker, control, case, mpp, plane, icc, blank, reference, grid or regions.

        A grid may be given as its file, and the reference and the regions as any form of regions.
        """
        old = self.entry(name)
        fields = entry_fields(self._with_marker_as_spelt(fields, old), partial(self.open, name))
        if any(fields[key] != getattr(old, key) for key in fields.keys() & {"grid", *DRAWINGS}):
            fields = {"drawn_on": ""} | fields
        new = old.replace(**fields)
        study = self.replace(slides=tuple(new if each is old else each for each in self.slides))
        if new.name != name:
            study = study.replace(
                scores=[each.renamed(new.name) if each.slide == name else each for each in self.scores],
                shown=[new.name if each == name else each for each in self.shown],
            )
        return study._with_review_moved(old, new)

    def _with_review_moved(self, old: Entry, new: Entry) -> Self:
        """A decision follows a slide to its new name or case, if the slide stands alone before and after."""
        review = self.review_of(old.marker, old.case, old.name)
        if review is None or new.marker != old.marker or self.review_of(new.marker, new.case, new.name):
            return self
        others = [each for each in self.slides if each.marker == new.marker and each.name != new.name]
        if any(each.cases & {old.case, new.case} for each in others):
            return self
        moved = review.replace(case=new.case, slide="" if new.case else new.name)
        return self.replace(reviews=[moved if each is review else each for each in self.reviews])

    def _with_marker_as_spelt(self, fields: dict[str, Any], edited: Entry | None = None) -> dict[str, Any]:
        """Ki-67 joins the slides of Ki67, rather than becoming a marker with its own target and thresholds."""
        typed = fields.get("marker")
        if not isinstance(typed, str) or (edited and typed == edited.marker):
            return fields
        used = [each.marker for each in self.slides if each is not edited] + [each.name for each in self.markers]
        return fields | {"marker": marker_as_spelt(typed, used)}

    def remove(self, name: str) -> Self:
        """The study without a slide and its scores."""
        old = self.entry(name)
        slides = tuple(each for each in self.slides if each is not old)
        scores = [each for each in self.scores if each.slide != name]
        return self.replace(slides=slides, scores=scores, reviews=[each for each in self.reviews if each.slide != name])

    def locate(self, name: str, path: PathLike) -> Self:
        """Point a slide to its file again. Other missing slides are looked for in the same folder."""
        old = self.entry(name)
        slide = open_slide(path, **old.reading) if old.upright else chosen_scans([path])[0].open()
        file = File.of(slide.path if slide.path and Path(path).expanduser().is_dir() else path)
        study = self.edit(name, **dict(old.replace(drawn_on="") if file == old.file else old.with_file(file)))
        for other in map(study.entry, study.missing):
            beside = Path(path).expanduser().with_name(Path(other.file.path).name or other.name)
            if other.file.fingerprint and fingerprint(beside) == other.file.fingerprint:
                study = study.edit(other.name, file=File.of(beside))
        return study.made_upright()

    def with_marker(self, name: str | None = None, /, **fields: object) -> Self:
        """Change how a marker is normalised or scored; `fields` are those of a `Marker`, with models as paths.

        With no name, it is the slides that have no marker; or, if all have one, every marker.
        """
        used = self.marker_names
        if name is not None:
            names = [marker_among(name, used)]
        elif used and "" not in used:
            names = used
        else:
            names = [""]
        changed = [marker.replace(**marker_fields(fields, marker)) for marker in map(self.marker, names)]
        return self.replace(markers=(*(each for each in self.markers if each.name not in names), *changed))

    def with_target(self, batch: str, marker: str | None = None) -> Self:
        """Make a batch the target of one marker, or of every marker that it has."""
        if marker is not None:
            marker = marker_among(marker, self.marker_names)
        markers = [each for each, name in self.groups if name == batch and marker in (None, each)]
        if not markers:
            names = ", ".join(dict.fromkeys(name for _, name in self.groups)) or "none yet"
            raise IsostainError(f"The target {batch!r} is not a batch of the study. Choose one of: {names}.")
        study = self
        for each in markers:
            study = study.with_marker(each, target=batch)
        return study

    def with_batch(self, batch: Batch) -> Self:
        others = (each for each in self.batches if (each.marker, each.name) != (batch.marker, batch.name))
        return self.replace(batches=(*others, batch))

    def with_profile(self, batch: str, marker: str, profile: Profile, controls: bool = False) -> Self:
        """Give a batch a profile that was saved earlier. Such a batch needs no slides to serve as the target."""
        return self.with_batch(Batch(marker=marker, name=batch, profile=profile, given=True, controls=controls))

    def with_correction(self, batch: str, correction: Correction, marker: str | None = None) -> Self:
        """Choose what is done to a batch: "none", "colour", "fit", or "auto" for all that its controls allow."""
        return self.with_batch(self.batch(batch, marker).replace(correction=correction))

    def with_scores(self, found: Iterable[Scores]) -> Self:
        merged = {(each.slide, each.kind): each for each in (*self.scores, *found)}
        return self.replace(scores=tuple(merged.values()))

    def refreshed(self) -> Self:
        """With the fingerprints that the files have now, so that changed files show as stale."""
        slides = [each.with_file(each.file.refreshed()) for each in self.slides]
        study = self.replace(slides=map(_with_fresh_files, slides), markers=map(_with_fresh_files, self.markers))
        return study.made_upright()

    def made_upright(self) -> Self:
        """With the drawings of an older study moved onto their slides as these are read today, where files allow."""
        if all(each.upright for each in self.slides):
            return self
        slides = [with_upright_drawings(each) for each in self.slides]
        moved = {entry.name for entry, is_moved in slides if is_moved}
        scores = [each.replace(saved=None, found_from="") if each.slide in moved else each for each in self.scores]
        return self.replace(slides=[entry for entry, _ in slides], scores=scores)

    # Normalising

    def profiled_slides(self, batch: Batch) -> list[Entry]:
        """A batch's controls, or else all its slides."""
        entries = self.groups[batch.marker, batch.name]
        return [each for each in entries if each.is_control] or entries

    def profile_inputs(self, batch: Batch) -> str:
        """A digest of all that a batch's profile depends on."""
        if batch.given and batch.profile:
            return digest(batch.profile.token, batch.controls)
        key = batch.marker, batch.name
        if key not in self._profile_inputs:
            marker = self.marker(batch.marker)
            parts: list[object] = [marker.stains, marker.method, marker.exclude_blurred and marker.focus]
            for entry in self.profiled_slides(batch):
                parts += [entry.pixels_id, entry.is_control, entry.mpp, entry.reference, entry.exclusions]
                parts.append(entry.rejected_cores)
            self._profile_inputs[key] = digest_of(parts)
        return self._profile_inputs[key]

    def match_inputs(self, batch: Batch) -> str:
        """A digest of all that a batch's transform depends on; empty if it has no target."""
        target = self.target_of(batch.marker)
        if target is None:
            return ""
        profiles = self.profile_inputs(batch), self.profile_inputs(target)
        return digest(profiles, batch.name == target.name, self.marker(batch.marker).fit, batch.correction)

    def state(self, batch: Batch) -> str:
        """Whether a batch is "not fitted", "stale" or "fitted"; or else why it could not be fitted."""
        if not batch.matched_from:
            return "not fitted"
        if batch.matched_from != self.match_inputs(batch):
            return "stale"
        return batch.problem or "fitted"

    def has_older_profile(self, batch: Batch) -> bool:
        """Whether an older method made a batch's profile, and its slides are there to be measured again."""
        if batch.method == STAIN_METHOD or batch.given:
            return False
        return not any(entry.file.missing for entry in self.profiled_slides(batch))

    def correction(self, name: str) -> str:
        """What is done to a slide's colours before it is scored, in a few words."""
        entry = self.entry(name)
        if entry.batch and entry.batch == self.marker(entry.marker).target:
            return "target"
        with Refusal() as refusal:
            transform = self.transform(name)
        if refusal.message:
            return ""
        if transform is None:
            return "none"
        fitted = [stain for stain, curve in zip(transform.source.names, transform.curves, strict=True) if curve]
        if len(fitted) > 1:
            return "colour and strength"
        if fitted:
            return f"colour and {fitted[0]}"
        return "none" if transform.source == transform.target else "colour only"

    def open(self, name: str) -> Slide:
        """A slide as it was scanned."""
        entry = self.entry(name)
        if entry.file.missing:
            raise IsostainError(f"The slide {Path(entry.file.path).name or name} is missing. Locate it, or remove it.")
        self._check_icc(entry)
        return open_slide(entry.file.path, entry.mpp, **entry.reading).replace(name=name, path=Path(entry.file.path))

    def _check_icc(self, entry: Entry) -> None:
        """One transform cannot serve slides whose colours are read in two ways."""
        first = self.groups[entry.marker, entry.batch][0] if entry.batch else entry
        if first.icc != entry.icc:
            raise IsostainError(
                f"Only one of {first.name} and {entry.name} has its ICC profile applied. Choose alike for a batch."
            )

    def transform(self, name: str) -> Transform | None:
        """The transform of a slide's batch; None for a slide that is in no batch and was not normalised.

        A slide whose stains have other colours than its batch's is separated by its own.
        """
        entry = self.entry(name)
        if not entry.batch:
            return entry.transform
        batch = self.batch(entry.batch, entry.marker)
        if (state := self.state(batch)) in ("not fitted", "stale"):
            raise NotFitted(f"The batch {batch.name} is {state}. Fit the batches first.")
        if batch.transform is None:
            raise IsostainError(f"The batch {batch.name} has no transform. {batch.problem}")
        if name in batch.strays and batch.correction != "none":
            return batch.transform.replace(source=batch.strays[name])
        return batch.transform

    def normalised(self, name: str, scan: Slide | None = None) -> Slide:
        """A slide with even light and its batch's transform, applied lazily. `scan` is the slide, if it is open."""
        transform = self.transform(name)
        scan = scan or self.open(name)
        lit = self.entry(name).under_blank(scan)
        if transform is None:
            return evenly_lit(lit)
        return transform.apply(lit).replace(origin=(scan, transform))


AnyStudy = TypeVar("AnyStudy", bound=StudyContents)
Record = TypeVar("Record", Entry, Marker)


def _with_fresh_files(record: Record) -> Record:
    return record.replace(**{name: value.refreshed() for name, value in record if isinstance(value, File)})
