"""A study's slides as layers, and the layers' state back in the study."""

from collections.abc import Callable, Collection, Iterable
from typing import Any

from ...base.errors import IsostainError, Refusal
from ...slides.sources import SLIDE_KEY, as_slide
from ...study.analyses import ANALYSES
from ...study.job import SlideJob
from ...study.model import Study
from ..controls.forms import is_slide_layer
from ..layers import BATCH_KEY, image_options
from ..session import Session, session_of
from .drawings import drawings_of, release, role_layers, show_drawings, store_drawings
from .front import bring_to_front, in_sight
from .grid import core_layer
from .overlays import OVER_KEY, layer_under
from .results import is_showable, show_result
from .slides import show_slide

MOST_OPENED = 8


def show_study(study: Study, viewer: Any) -> Any:
    """Make a study the viewer's own. The slides that were open when it was saved open again, or else its first."""
    session = session_of(viewer)
    layers = open_study(session, study)
    work, done = restoring(session, layers)
    done(work())
    return layers[-1] if layers else None


def open_study(session: Session, study: Study) -> list[Any]:
    """The same, short of the masks. Returns the top image layer of each slide that it opened."""
    for entry in session.study.slides:
        new = drawings_of(study.entry(entry.name)) if entry.name in study.names else None
        for role, layer in role_layers(session, entry.name).items():
            if new is None or new[role] != drawings_of(entry)[role]:  # the layer would overwrite the new drawings
                release(layer)
                layer.visible = False
    session.study = study
    layers = []
    there = [each.name for each in study.slides if not each.file.missing]
    for name in study.shown or there[:1]:
        with Refusal():  # the table says which slides are missing
            layers.append(open_entry(session, name))
    refresh_open(session)
    bring_to_front(session.viewer, in_sight(session.viewer))
    return layers


def open_entry(session: Session, name: str) -> Any:
    """Open what is not yet open of a slide, its normalised layer, drawings and cores. Returns its top image layer."""
    if not session.layers_of(name):
        data, options = image_options(session.study.open(name))
        session.viewer.add_image(data, **options)
    reread(session, name)
    layer = refresh_normalised(session, name)
    show_drawings(session, layer)
    if session.study.entry(name).grid:
        core_layer(session, layer)
    return layer


def reread(session: Session, name: str) -> None:
    """Show a slide's layers at the focal plane, and with the ICC choice, that the study has for it."""
    entry = session.study.entry(name)
    for layer in session.layers_of(name):
        shown = as_slide(layer)
        if shown.scan.choices != entry.reading:
            slide = session.study.open(name)
            slide = shown.origin[1].apply(slide) if shown.origin else slide
            if layer.multiscale != (len(slide.levels) > 1) or not layer.rgb:
                raise IsostainError(f"Another plugin opened {layer.name}. Close it, and open the slide from the study.")
            layer.metadata[SLIDE_KEY] = slide
            layer.data = image_options(slide)[0]


def show_alone(session: Session, name: str) -> Any:
    """Open a slide and close the study's others, so that the layer list holds only what is in sight."""
    if session.layout:
        session.layout.close()
    layer = open_entry(session, name)
    close_slides(session, set(session.study.names) - {name})
    bring_to_front(session.viewer, layer)
    return layer


def close_slides(session: Session, names: Collection[str]) -> None:
    """Remove the layers of some slides, with all that lies over them. The study keeps what was drawn.

    A slide that is no file could not be opened again, so it stays.
    """
    layers = session.viewer.layers
    entries = {layer: session.find(layer) for layer in layers}
    images = [layer for layer, entry in entries.items() if entry and entry.file.path and entry.name in names]
    for layer in images:
        with Refusal():  # an empty layer of regions holds nothing to keep
            store_drawings(session, layer)
    slides = {layer: layer.metadata.get(OVER_KEY) or layer.metadata.get(SLIDE_KEY) for layer in layers}
    over = [each for each, slide in slides.items() if slide and layer_under(slide, images) is not None]
    for layer in dict.fromkeys([*reversed(over), *images]):
        layers.remove(layer)


def restoring(session: Session, layers: Iterable[Any]) -> tuple[Callable[[], Any], Callable[[Any], None]]:
    """The work that gets back the masks of slides' current scores, and the function that shows what it returns.

    Where scores are limited to some tissue or to sharp areas, those are found again, which takes a while.
    """
    jobs: list[SlideJob] = []
    for layer in layers:
        with Refusal():
            jobs.append(session.job(layer))

    def work() -> list[tuple[SlideJob, Any]]:
        found = []
        for job in jobs:
            for analysis in ANALYSES.values():
                if analysis.tabled and not analysis.prepares:
                    with Refusal():
                        found.append((job, job.restored(analysis.name)))
        return found

    def done(found: list[tuple[SlideJob, Any]]) -> None:
        for job, result in found:
            if is_showable(result) and session.layers_of(job.name):
                session.record(job, [])
                show_result(result, session.viewer)
        bring_to_front(session.viewer, in_sight(session.viewer))

    return work, done


def refresh_normalised(session: Session, name: str) -> Any:
    """Add or update the normalised layer of an open slide. Returns the layer that shows the slide as it is scored."""
    (scan, *others) = session.layers_of(name)
    layers = session.viewer.layers
    with Refusal():
        transform = session.study.transform(name)
        if transform is None:
            return others[-1] if others else scan
        slide = as_slide(scan)
        scanned = slide.origin[0].replace(placement=slide.placement) if slide.origin else slide
        made = session.study.normalised(name, scanned)
        has_own_light = "light" in made.notes or "glass" in made.notes
        if others or has_own_light or transform.source != transform.target or any(transform.curves):
            layer: Any = others[-1] if others else scan if slide.origin else None
            shown = as_slide(layer) if layer is not None else None
            if not (shown and shown.origin and shown.origin[1] == transform) or shown.notes != made.notes:
                old = layer
                visible = (layer or scan).visible
                layer = show_slide(made.replace(name=(old or made).name), session.viewer, True, visible)
                if layer is not old:  # it must cover neither the slide's drawings nor another slide
                    layers.move(layers.index(layer), layers.index(scan) + 1)
            if session.study.entry(name).batch:
                layer.metadata[BATCH_KEY] = True
            return layer
    return others[-1] if others else scan


def refresh_open(session: Session) -> None:
    """Bring the layers of all open slides up to date, and the normalised ones of those in a batch."""
    entries = filter(None, map(session.find, list(session.viewer.layers)))
    for entry in {entry.name: entry for entry in entries}.values():
        with Refusal():  # scoring the layer will say what is wrong
            reread(session, entry.name)
        if entry.batch:
            refresh_normalised(session, entry.name)


def with_open_layers(session: Session) -> Study:
    """The study with all that the viewer shows of files: which slides are open, their drawings and their transforms."""
    shown = []
    front = in_sight(session.viewer)
    for layer in sorted(filter(is_slide_layer, session.viewer.layers), key=lambda each: each is front):
        with Refusal():  # other images, such as fluorescence, are no part of a study
            slide = as_slide(layer)
            if slide.path:
                entry = session.entry(layer)
                shown.append(entry.name)
                store_drawings(session, layer)
                scored = any(each.slide == entry.name for each in session.study.scores)
                if slide.origin and not entry.batch and not scored:
                    session.study = session.study.edit(entry.name, transform=slide.origin[1])
    session.study = session.study.replace(shown=tuple(dict.fromkeys(reversed(shown)))[::-1])  # the one in sight last
    return session.study
