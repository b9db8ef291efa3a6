"""The study of a viewer. Layers and docks are views of it, so closing or renaming one loses nothing."""

import tempfile
import weakref
from pathlib import Path
from typing import TYPE_CHECKING, Any

import napari
from psygnal import Signal

import isostain

from ..base.errors import IsostainError, Refusal
from ..learning.model_file import Model
from ..slides.slide import Slide
from ..slides.sources import SLIDE_KEY, as_slide
from ..study.files import File
from ..study.job import SlideJob
from ..study.model import Study
from ..study.records import Entry, Scores
from ..study.staleness import inputs_of
from .controls.forms import is_slide_layer
from .layers import BATCH_KEY, unwrapped

if TYPE_CHECKING:
    from isostain import Grader, Her2Model, NucleusModel, RegionModel, TextureModel

MODELS = {
    "nucleus_model": "NucleusModel",
    "region_model": "RegionModel",
    "texture_model": "TextureModel",
    "her2_model": "Her2Model",
    "grader": "Grader",
}
_sessions: dict[int, "Session"] = {}


class Session:
    """Use it on the GUI thread only. Jobs get the frozen `study`, and hand back what they found."""

    changed = Signal()
    page_wanted = Signal(str)  # asks the workspace to show the page of that title

    def __init__(self, viewer: Any) -> None:
        self._viewer = weakref.ref(viewer)
        self._study = Study()
        self.path: Path | None = None  # where the study was last saved
        self.saved = self._study
        self.exported: Study | None = None  # as it was when its scores were last exported
        self.layout: Any = None  # the side-by-side layout, while there is one
        self.results: dict[tuple[str, str], tuple[str, Any]] = {}  # each with the digest of its inputs
        self.taught: dict[tuple[str, str], Any] = {}  # the last model trained for each marker and field
        self._identities = weakref.WeakKeyDictionary[Any, tuple[Any, Any, str | None]]()
        self._scratch = tempfile.TemporaryDirectory(prefix="isostain-")

    @property
    def viewer(self) -> Any:
        return self._viewer()

    @property
    def folder(self) -> Path:
        """Holds models and nuclei until the study is saved."""
        return Path(self._scratch.name)

    @property
    def study(self) -> Study:
        return self._study

    @study.setter
    def study(self, study: Study) -> None:
        if study is not self._study:
            self._study = study
            self.changed.emit()

    @property
    def unsaved(self) -> bool:
        """Whether the study holds work that its file does not."""
        worked = (
            self.study.scores
            or self.study.reviews
            or any(each != Entry(name=each.name, file=each.file, scene=each.scene) for each in self.study.slides)
        )
        return bool(worked) and self.study.replace(shown=()) != self.saved.replace(shown=())

    def mark_exported(self, study: Study) -> None:
        self.exported = study
        self.changed.emit()

    def keep(self, model: Any, suffix: str = ".model") -> File:
        """A file of a model, for a `Marker` to refer to."""
        path = self.folder / f"{model.token}{suffix}"  # written once, for an archive holds the time of writing
        return File.of(path if path.exists() else model.save(path))

    def identity(self, layer: Any) -> str | None:
        """What all layers of one scan have in common, as scanned or normalised. None for any other layer."""
        if not is_slide_layer(layer):
            return None
        data, slide, found = self._identities.get(layer, (None, None, None))
        if data is not layer.data or slide is not layer.metadata.get(SLIDE_KEY):
            found = None
            with Refusal():
                found = _identity(_scanned(as_slide(layer)))  # this reads pixels, if another plugin opened the layer
            self._identities[layer] = layer.data, layer.metadata.get(SLIDE_KEY), found
        return found

    def alike(self, layer: Any) -> list[Any]:
        """A layer, and all others of its scan."""
        own = self.identity(layer)
        return [each for each in self.viewer.layers if each is layer or (own and self.identity(each) == own)]

    def find(self, layer: Any) -> Entry | None:
        """The study's slide that a layer shows."""
        wanted = self.identity(layer)
        return next((e for e in self.study.slides if identity_of(e) == wanted), None)

    def entry(self, layer: Any) -> Entry:
        """The same, added to the study, in no batch, if it is not there yet."""
        scanned = _scanned(as_slide(layer))
        if entry := self.find(layer):
            return entry
        taken = {each.name.casefold() for each in self.study.slides}
        name = scanned.name.replace("/", "-").replace("\\", "-")
        name = next(
            each
            for each in (name, *(f"{name} ({n})" for n in range(2, len(taken) + 3)))
            if each.casefold() not in taken
        )
        file = File.of(scanned.path) if scanned.path else File(path="", fingerprint=_identity(scanned))
        self.study = self.study.replace(
            slides=(*self.study.slides, Entry(name=name, file=file, **scanned.scan.choices))
        )
        return self.study.entry(name)

    def layers_of(self, name: str) -> list[Any]:
        """The layers that show a slide, the scanned one first and that of its batch last."""
        layers = [layer for layer in self.viewer.layers if (entry := self.find(layer)) and entry.name == name]
        return sorted(layers, key=lambda layer: (BATCH_KEY in layer.metadata, as_slide(layer).origin is not None))

    def job(self, layer: Any) -> SlideJob:
        """The analyses of a layer's slide. A slide in a batch is always scored with that batch's transform."""
        slide = as_slide(layer)
        entry = self.entry(layer)
        scanned = _scanned(slide)
        transform = slide.origin and slide.origin[1]
        if scanned.scan.choices != entry.reading:
            raise IsostainError(
                f"{layer.name} shows another focal plane or ICC choice than the study has for it. "
                "Change that in the Study dock, or double-click the slide there."
            )
        if entry.batch and transform and transform != self.study.transform(entry.name):
            raise IsostainError(
                f"{layer.name} was not normalised as its batch {entry.batch} now is. Choose {scanned.name}."
            )
        changes: dict[str, Any] = {"transform": transform} if not entry.batch and transform != entry.transform else {}
        if (
            slide.mpp
            and (not scanned.stated_mpp or abs(slide.mpp / scanned.stated_mpp - 1) > 1e-6)
            and slide.mpp != entry.mpp
        ):
            changes["mpp"] = slide.mpp
        if changes:
            self.study = self.study.edit(entry.name, **changes)
        original = scanned.replace(name=entry.name, placement=slide.placement)
        kinds = [kind for name, kind in self.results if name == entry.name]
        known = {kind: result for kind in kinds if (result := self.result(entry.name, kind)) is not None}
        return SlideJob(self.study, entry.name, original, known)

    def result(self, name: str, kind: str) -> Any:
        """A result that is still in memory, unless it is stale."""
        inputs, result = self.results.get((name, kind), ("", None))
        return result if inputs == inputs_of(self.study, self.study.entry(name), kind) else None

    def record(self, job: SlideJob, scores: list[Scores]) -> None:
        """Take in what a job found. The study may have changed meanwhile; the scores then show as stale."""
        if any(each.name == job.name for each in self.study.slides):
            for kind, result in job.results.items():
                self.results[job.name, kind] = inputs_of(job.study, job.entry, kind), result
            names = {entry.name for entry in map(self.find, self.viewer.layers) if entry}  # a closed slide's can go
            self.results = {key: each for key, each in self.results.items() if key[0] in names}
            if scores:
                self.study = self.study.with_scores(scores)

    def adopt(self, before: Study, after: Study) -> None:
        """Take in the profiles, grids and scores that a job made from `before`, and keep edits made since."""
        study = self.study
        if study is before:
            self.study = after
            return
        for entry in after.slides:
            if entry.name in study.names and study.entry(entry.name) is before.entry(entry.name):
                study = study.edit(entry.name, grid=entry.grid, file=entry.file, drawn_on=entry.drawn_on)
        fitted = (each for each in after.batches if each not in before.batches)
        for batch in (each for each in fitted if (each.marker, each.name) in study.groups):
            study = study.with_batch(batch.replace(correction=study.batch(batch.name, batch.marker).correction))
        old = {(each.slide, each.kind): each for each in before.scores}  # another dock may have newer ones by now
        found = (each for each in after.scores if each != old.get((each.slide, each.kind)))
        self.study = study.with_scores(each for each in found if each.slide in study.names)


def _scanned(slide: Slide) -> Slide:
    return slide.origin[0] if slide.origin else slide


def _identity(slide: Slide) -> str:
    return f"{slide.path}#{slide.scan.scene}" if slide.path else slide.placement.get("layer", slide.token)


def identity_of(entry: Entry) -> str:
    """What `Session.identity` gives for the layers of a study's slide."""
    return f"{entry.file.path}#{entry.scene}" if entry.file.path else entry.file.fingerprint


def session_of(viewer: Any = None) -> Session:
    viewer = unwrapped(viewer or napari.current_viewer())
    if viewer is None:
        raise IsostainError("There is no napari viewer. Open one, or use iso.Study without napari.")
    if id(viewer) not in _sessions:
        _sessions[id(viewer)] = Session(viewer)
        weakref.finalize(viewer, _sessions.pop, id(viewer), None)
    return _sessions[id(viewer)]


def study_of(viewer: "napari.Viewer | None" = None) -> Study:
    """The study that a viewer's docks work on.

    Parameters
    ----------
    viewer : napari.Viewer, optional
        By default the current viewer.

    Returns
    -------
    Study
        It is frozen. ``iso.show(study)`` puts another in its place.

    Examples
    --------
    >>> layer = iso.show(iso.read_folders("Ki67"))
    >>> len(iso.study_of().slides)
    4
    """
    return session_of(viewer).study


def edit_marker(name: str, viewer: "napari.Viewer | None" = None, **fields: object) -> None:
    """Change how the docks score a marker's slides.

    Parameters
    ----------
    name : str
        The marker, such as "Ki67". An empty name stands for the slides that have none.
    viewer : napari.Viewer, optional
        By default the current viewer.
    **fields : object
        The fields of `Marker` to change. Give a model as it is, not as a file.

    Examples
    --------
    >>> layer = iso.show("Ki67/case-02_a.ome.tif")
    >>> iso.edit_marker("", thresholds=iso.Thresholds(dab=0.25))
    >>> iso.study_of().marker("").thresholds.dab
    0.25
    """
    session = session_of(viewer)
    kept = {field: session.keep(value) for field, value in fields.items() if isinstance(value, Model)}
    session.study = session.study.with_marker(name, **fields | kept)


def model_of(
    field: str, marker: str = "", viewer: "napari.Viewer | None" = None
) -> "NucleusModel | RegionModel | TextureModel | Her2Model | Grader":
    """The model that was last trained or loaded in the docks for a marker, or else the one that it uses.

    Parameters
    ----------
    field : {"nucleus_model", "region_model", "texture_model", "her2_model", "grader"}
        Which of the marker's models.
    marker : str
        Such as "Ki67". By default the slides that have no marker.
    viewer : napari.Viewer, optional
        By default the current viewer.

    Returns
    -------
    NucleusModel, RegionModel, TextureModel, Her2Model or Grader
        The model that `field` names.

    Examples
    --------
    >>> layer = iso.show("Ki67/case-02_a.ome.tif")
    >>> iso.edit_marker("", region_model=iso.tumour_model())
    >>> path = iso.model_of("region_model").save("from the docks.model")
    """
    session = session_of(viewer)
    if field not in MODELS:
        raise IsostainError(f"A marker has no {field!r}. Choose one of: {', '.join(MODELS)}.")
    if model := session.taught.get((marker, field)):
        return model
    if not (file := getattr(session.study.marker(marker), field)):
        raise IsostainError(f"There is no {field.replace('_', ' ')} for this marker. Train one, or open its study.")
    return getattr(isostain, MODELS[field]).load(file.path)


def prepared(layer: "napari.layers.Image", viewer: "napari.Viewer | None" = None) -> SlideJob:
    """A layer as the docks score it.

    Parameters
    ----------
    layer : napari.layers.Image
        The layer of a slide. The slide is added to the study if it is not there yet.
    viewer : napari.Viewer, optional
        By default the current viewer.

    Returns
    -------
    SlideJob
        Its ``slide`` (normalised, if its batch is), ``regions`` and ``profile`` are what the docks score.

    Examples
    --------
    >>> job = iso.prepared(iso.show("Ki67/case-02_a.ome.tif"))
    >>> scores = iso.score_area(job.slide, job.regions, job.profile)
    """
    return session_of(viewer).job(layer)
