"""A study: a frozen value that every edit replaces."""

import os
import shutil
from collections import Counter
from collections.abc import Iterable
from functools import cached_property, partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import pandas as pd
from pydantic import model_validator

from ..base.errors import IsostainError, Refusal
from ..base.files import PathLike, staged, write_text
from ..base.values import Saved, digest, read_json
from ..slides.readers import open_slide, slide_name
from ..slides.slide import Slide
from ..stains.transform import Transform
from .fields import entry_fields, marker_fields
from .records import Batch, Entry, File, Marker, Scores, compact_json, fingerprint, same_name, with_paths

if TYPE_CHECKING:
    from ..stains.qc import BatchQC


class NotFitted(IsostainError):
    """A batch is new or stale."""


class Study(Saved):
    """Slides in batches, with one target batch and one set of thresholds for each marker.

    Every method that changes something returns a new study.

    Examples
    --------
    >>> study = iso.Study().add("a-control.svs", "lot A", control=True).add("b-control.svs", "lot B", control=True)
    >>> study = study.add(["b1.svs", "b2.svs"], "lot B").with_target("lot A").fitted()
    >>> iso.show(study.normalised("b1"))
    >>> study.save("ki67.study.json")
    """

    kind = "study"

    slides: tuple[Entry, ...] = ()
    markers: tuple[Marker, ...] = ()
    batches: tuple[Batch, ...] = ()
    scores: tuple[Scores, ...] = ()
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
        return groups

    @property
    def names(self) -> list[str]:
        return list(self._entries)

    def entry(self, name: str) -> Entry:
        if name not in self._entries:
            raise IsostainError(f"The study has no slide {name!r}. Use a name from its table.")
        return self._entries[name]

    def marker(self, name: str = "") -> Marker:
        return next((each for each in self.markers if each.name == name), None) or Marker.named(name)

    def batch(self, name: str, marker: str | None = None) -> Batch:
        """A batch's record. The marker may be left out if the batch has only one."""
        markers = [each for each, batch in self.groups if batch == name and marker in (None, each)]
        if len(markers) != 1:
            problem = (
                f"has several markers in {name}. Name one" if markers else f"has no batch {name!r}. Check the name"
            )
            raise IsostainError(f"The study {problem}.")
        known = (each for each in self.batches if (each.marker, each.name) == (markers[0], name))
        return next(known, None) or Batch(marker=markers[0], name=name)

    @property
    def missing(self) -> list[str]:
        return [each.name for each in self.slides if each.file.path and each.file.missing]

    @property
    def inputs(self) -> list[Path]:
        """The files that no output may replace."""
        return [Path(each.file.path) for each in self.slides if each.file.path]

    @property
    def table(self) -> pd.DataFrame:
        """A row for each slide, with its state: fitted, stale, not fitted, missing, or a problem."""
        states = {key: self.state(self.batch(key[1], key[0])) for key in self.groups}
        return pd.DataFrame(
            [
                (
                    e.name,
                    e.batch,
                    e.marker,
                    e.is_control,
                    e.case,
                    "missing" if e.file.path and e.file.missing else states.get((e.marker, e.batch), "no batch"),
                )
                for e in self.slides
            ],
            columns=["slide", "batch", "marker", "control", "case", "state"],
        )

    # Editing

    def add(self, paths: PathLike | Iterable[PathLike], batch: str = "", **fields: Any) -> Self:
        """Add slides to a batch. `fields` are those of an `Entry`: control, marker, case, mpp, reference and so on."""
        files = [File.of(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        added = []
        for file in files:
            own = entry_fields(fields, partial(open_slide, file.path))
            added.append(Entry(name=slide_name(Path(file.path)), file=file, batch=batch, **own))
        return self.replace(slides=(*self.slides, *added))

    def edit(self, name: str, /, **fields: Any) -> Self:
        """Change a slide's batch, marker, control, case, mpp, reference, grid or regions.

        A grid may be given as its file, and the reference and the regions as any form of regions.
        """
        old, fields = self.entry(name), entry_fields(fields, partial(self.open, name))
        if any(fields[key] != getattr(old, key) for key in fields.keys() & {"grid", "regions", "reference"}):
            fields = {"drawn_on": ""} | fields
        return self.replace(slides=tuple(each.replace(**fields) if each is old else each for each in self.slides))

    def remove(self, name: str) -> Self:
        old = self.entry(name)
        slides = tuple(each for each in self.slides if each is not old)
        return self.replace(slides=slides, scores=tuple(each for each in self.scores if each.slide != name))

    def locate(self, name: str, path: PathLike) -> Self:
        """Point a slide to its file again. Other missing slides are looked for in the same folder."""
        open_slide(path)
        old, file = self.entry(name), File.of(path)
        study = self.edit(name, **dict(old.replace(drawn_on="") if file == old.file else old.with_file(file)))
        for other in map(study.entry, study.missing):
            beside = Path(path).expanduser().with_name(Path(other.file.path).name or other.name)
            if other.file.fingerprint and fingerprint(beside) == other.file.fingerprint:
                study = study.edit(other.name, file=File.of(beside))
        return study

    def with_marker(self, name: str | None = None, /, **fields: Any) -> Self:
        """Change how a marker is normalised or scored; `fields` are those of a `Marker`, with models as paths.

        With no name, it is the slides that have no marker; or, if all have one, every marker.
        """
        used = list(dict.fromkeys(each.marker for each in self.slides))
        if name is None:
            names = used if used and "" not in used else [""]
        else:
            alike = (each for each in used if same_name(each, "marker") == same_name(name, "marker"))
            names = [name if name in used else next(alike, name)]
        changed = [marker.replace(**marker_fields(fields, marker)) for marker in map(self.marker, names)]
        return self.replace(markers=(*(each for each in self.markers if each.name not in names), *changed))

    def with_target(self, batch: str, marker: str | None = None) -> Self:
        """Make a batch the target of one marker, or of every marker that it has."""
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

    def with_correction(self, batch: str, correction: str, marker: str | None = None) -> Self:
        """Choose what is done to a batch: "none", "colour", "fit", or "auto" for all that its controls allow."""
        return self.with_batch(self.batch(batch, marker).replace(correction=correction))

    def with_scores(self, found: Iterable[Scores]) -> Self:
        merged = {(each.slide, each.kind): each for each in (*self.scores, *found)}
        return self.replace(scores=tuple(merged.values()))

    def refreshed(self) -> Self:
        """With the fingerprints that the files have now, so that changed files show as stale."""
        slides = tuple(
            each.with_file(each.file.refreshed()).replace(
                segmentation=each.segmentation and each.segmentation.refreshed()
            )
            for each in self.slides
        )
        markers = tuple(
            each.replace(**{name: value.refreshed() for name, value in each if isinstance(value, File)})
            for each in self.markers
        )
        return self.replace(slides=slides, markers=markers)

    # Normalising

    def profiled_slides(self, batch: Batch) -> list[Entry]:
        """A batch's controls, or else all its slides."""
        entries = self.groups[batch.marker, batch.name]
        return [each for each in entries if each.is_control] or entries

    def profile_inputs(self, batch: Batch) -> str:
        marker = self.marker(batch.marker)
        slides = [
            (
                e.file.fingerprint,
                e.is_control,
                e.mpp,
                *(each and each.token for each in (e.reference, e.exclusions)),
                e.control and e.grid and [(c.y, c.x, c.radius) for c in e.grid.cores if not (c.missing or c.excluded)],
            )
            for e in self.profiled_slides(batch)
        ]
        return digest(
            slides, marker.stains, marker.method, marker.exclude_blurred and marker.focus and marker.focus.token
        )

    def match_inputs(self, batch: Batch) -> str:
        marker = self.marker(batch.marker)
        if (marker.name, marker.target) not in self.groups:
            return ""
        target = self.batch(marker.target, marker.name)
        return digest(
            self.profile_inputs(batch),
            self.profile_inputs(target),
            batch.name == target.name,
            marker.fit,
            batch.correction,
        )

    def state(self, batch: Batch) -> str:
        if not batch.matched_from:
            return "not fitted"
        return "stale" if batch.matched_from != self.match_inputs(batch) else batch.problem or "fitted"

    def correction(self, name: str) -> str:
        """What is done to a slide's colours before it is scored, in a few words."""
        entry, transform = self.entry(name), None
        if entry.batch and entry.batch == self.marker(entry.marker).target:
            return "target"
        with Refusal() as refusal:
            transform = self.transform(name)
        if transform is None:
            return "" if refusal.message else "none"
        fitted = [stain for stain, curve in zip(transform.source.names, transform.curves, strict=True) if curve]
        if fitted:
            return f"colour and {'strength' if fitted[1:] else fitted[0]}"
        return "none" if transform.source == transform.target else "colour only"

    def fitted(self) -> Self:
        """Profile and match the batches that are new or stale. The others keep their results exactly."""
        from .batches import fit_batches

        return fit_batches(self.refreshed())  # type: ignore[return-value]

    def open(self, name: str) -> Slide:
        """A slide as it was scanned."""
        entry = self.entry(name)
        if entry.file.missing:
            raise IsostainError(f"The slide {Path(entry.file.path).name or name} is missing. Locate it, or remove it.")
        return open_slide(entry.file.path, entry.mpp).replace(name=name)

    def transform(self, name: str) -> Transform | None:
        """The transform of a slide's batch; None for a slide that is in no batch and was not normalised."""
        entry = self.entry(name)
        if not entry.batch:
            return entry.transform
        batch = self.batch(entry.batch, entry.marker)
        if (state := self.state(batch)) in ("not fitted", "stale"):
            raise NotFitted(f"The batch {batch.name} is {state}. Fit the batches first.")
        if batch.transform is None:
            raise IsostainError(f"The batch {batch.name} has no transform. {batch.problem}")
        return batch.transform

    def normalised(self, name: str) -> Slide:
        transform, slide = self.transform(name), self.open(name)
        return transform.apply(slide) if transform else slide

    def qc(self, batch: str, marker: str | None = None) -> "BatchQC":
        """A fitted batch against its target, with all that the QC dock shows."""
        from .batches import batch_qc

        return batch_qc(self, self.batch(batch, marker))

    # Scoring

    def scored(self, names: Iterable[str] | None = None) -> Self:
        """Fit the batches, then run each marker's analyses on the slides whose scores are missing or stale."""
        from .scoring import score_study

        return score_study(self.fitted(), names)  # type: ignore[return-value]

    def score_table(self, per: str = "region") -> pd.DataFrame:
        """The current scores of all slides in one table, with a row for each "region", "slide" or "case"."""
        from .tables import score_table

        return score_table(self, per)

    # Files

    def save(self, path: PathLike, overwrite: bool = False) -> Path:
        """Write the study as JSON with relative paths. Models and nuclei are copied to a folder beside it."""
        path = Path(path).expanduser().absolute()
        if unsaved := [each.name for each in self.slides if not each.file.path]:
            raise IsostainError(f"{unsaved[0]} is not a file, so it could not be reopened. Export it, or remove it.")
        slides, folder = {each.file.path for each in self.slides}, path.with_suffix(".files")

        def relative(file: str, mark: str) -> str:
            if file not in slides and Path(file).is_file():
                copy = folder / f"{mark}{Path(file).suffix}"
                if not copy.exists():
                    with staged(copy) as part:
                        shutil.copyfile(file, part)
                file = str(copy)
            try:
                return Path(
                    os.path.relpath(Path(file).parent.resolve() / Path(file).name, path.parent.resolve())
                ).as_posix()
            except ValueError:  # another Windows drive has no relative path
                return file

        return write_text(path, compact_json(with_paths(self.to_dict(), relative)), overwrite, self.inputs)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Open a saved study. Slides that are not where they were are listed in `missing`."""
        folder = Path(path).expanduser().parent.resolve()
        saved = with_paths(read_json(path), lambda file, _: os.path.normpath(folder / file))
        return cls.from_dict(saved, Path(path).name).replace(of_run=False).refreshed()

    def __repr__(self) -> str:
        return f"<Study: {len(self.slides)} slides in {len(self.groups)} batches>"

    __str__ = __repr__
