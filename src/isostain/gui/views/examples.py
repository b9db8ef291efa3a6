"""The examples that the user marks to teach from. They live in the study; their layers are for editing them."""

from functools import partial
from typing import Any

import napari
import numpy as np
import shapely

from ...base.errors import Refusal
from ...learning.colours import class_colours
from ...scoring.nuclei.marks import as_marks
from ...slides.region_sources import as_regions
from ...slides.regions import Regions
from ...slides.sources import as_slide
from ...study.examples import ExampleKind, example_of, points_table
from ...study.job import SlideJob
from ..controls.forms import OVERLAY_KEY
from ..layers import placed
from ..session import Session, session_of
from .cells import nucleus_colours, rgba
from .overlays import OVER_KEY, ROLE_KEY, add_outlines, as_placed, ring_of

EXAMPLES_KEY = "isostain examples"  # the name of a layer's slide in the study, and the field of `Examples` it edits
HELD_KEY = "isostain examples held"  # what the study held when the layer last agreed with it
TITLES = {
    "nuclei": "marked nuclei",
    "fields": "marked fields",
    "grades": "grade examples",
    "tissue": "tissue examples",
    "her2": "HER2 examples",
}
POINTS = ("nuclei", "grades")
POINT_SIZE = 3.5  # µm


def classes_in(examples: Any) -> list[str]:
    """The class of each point or region."""
    if isinstance(examples, Regions):
        return [each.name for each in examples.items]
    return [label for *_, label in examples or ()]


def find_layer(session: Session, name: str, part: str) -> Any:
    tagged = (each for each in session.viewer.layers if each.metadata.get(EXAMPLES_KEY) == (name, part))
    return next((each for each in tagged if _in_step(session, each)), None)


def _in_step(session: Session, layer: Any) -> bool:
    """False once the study's examples have come from elsewhere, as when another study was opened."""
    name, part = layer.metadata[EXAMPLES_KEY]
    return name in session.study.names and getattr(session.study.entry(name).examples, part) == layer.metadata[HELD_KEY]


def example_layer(session: Session, slide_layer: Any, part: str) -> Any:
    """The layer for one part of a slide's examples. It is made from the study if it is not open."""
    entry = session.entry(slide_layer)
    viewer = session.viewer
    if (layer := find_layer(session, entry.name, part)) is not None:
        return layer
    slide = as_slide(slide_layer)
    name = f"{entry.name} {TITLES[part]}"
    if part in POINTS:
        layer = viewer.add_points(
            ndim=2,
            name=name,
            size=POINT_SIZE / (slide.mpp or 0.5),
            features={"label": np.array([], object)},
            **placed(as_placed(slide, viewer)),
        )
    else:
        layer = add_outlines(viewer, slide, [], name, part)
        del layer.metadata[ROLE_KEY]
        layer.current_edge_width = 2 / (slide.mpp or 0.5) * (1 if part == "fields" else 2)
    layer.metadata.update({OVER_KEY: slide, OVERLAY_KEY: True, EXAMPLES_KEY: (entry.name, part)})
    _add(layer, layer.metadata.setdefault(HELD_KEY, getattr(entry.examples, part)))
    for event in (layer.events.data, layer.events.features):
        event.connect(partial(_edited, session))
    return layer


def add_examples(session: Session, slide_layer: Any, part: str, examples: Any) -> None:
    """Add marks or regions to a slide's examples."""
    layer = example_layer(session, slide_layer, part)
    with layer.events.data.blocker(), layer.events.features.blocker():
        _add(layer, examples)
    store(session, layer)


def _column(layer: Any) -> str:
    return "label" if layer.metadata[EXAMPLES_KEY][1] in POINTS else "name"


def _names(layer: Any) -> list[str]:
    """The class of each mark. A lasso that was given up leaves its row behind, which the next shape would inherit."""
    return list(layer.features[_column(layer)])[: len(layer.data)]


def _add(layer: Any, examples: Any) -> None:
    names = _names(layer)
    if isinstance(examples, Regions):
        parts = [(each.name, part) for each in examples.items for part in shapely.get_parts(each.geometry)]
        layer.add_polygons([ring_of(part) for _, part in parts], face_color="transparent")
        names += [name for name, _ in parts]
    elif examples:
        layer.add(points_table(examples)[["y", "x"]].to_numpy() - 0.5)
        names += classes_in(examples)
    layer.selected_data = set()
    _name(layer, names)


def _colours(layer: Any, names: list[str]) -> dict[str, tuple[float, ...]]:
    colours = nucleus_colours if layer.metadata[EXAMPLES_KEY][1] in POINTS else class_colours
    return {name: rgba(colour) for name, colour in colours(names).items()}


def _name(layer: Any, names: list[str]) -> None:
    layer.features = {_column(layer): np.array(names, object)}
    if names and layer.metadata[EXAMPLES_KEY][1] != "fields":
        colours = _colours(layer, names)
        setattr(layer, "face_color" if hasattr(layer, "symbol") else "edge_color", [colours[name] for name in names])


def choose_class(layer: Any, name: str, selected: bool = False) -> None:
    """Give this class to what is marked next, or to what is `selected` as well."""
    column = _column(layer)
    if len(layer.features) > len(layer.data):
        _name(layer, _names(layer))
    if selected:
        chosen = set(layer.selected_data)
        _name(layer, [name if index in chosen else each for index, each in enumerate(_names(layer))])
    layer.selected_data = set()
    layer.feature_defaults = {column: name}
    colour = _colours(layer, [name, *layer.features[column]])[name]
    setattr(layer, "current_face_color" if hasattr(layer, "symbol") else "current_edge_color", np.array(colour))


def _edited(session: Session, event: Any) -> None:
    layer = event.source
    under_way = str(getattr(event, "action", "")) in ("adding", "changing", "removing")
    if not under_way and len(layer.data) <= len(layer.features):
        store(session, layer)


def store(session: Session, layer: Any) -> None:
    """Copy a layer's examples into the study."""
    name, part = layer.metadata[EXAMPLES_KEY]
    if layer not in session.viewer.layers or not _in_step(session, layer):
        return
    if not (own := session.layers_of(name)):
        return  # nothing places the layer once its slide is closed
    slide = as_slide(own[0])
    examples: Any = None
    if part in POINTS:
        with Refusal():
            marks = as_marks(layer, slide, slide.shape)
            examples = tuple(zip(*marks.points.round(2).T.tolist(), marks.labels, strict=True))
        if examples is None:
            return
    else:
        with Refusal():  # a layer with no area holds no examples
            examples = as_regions(layer, slide)
    new = session.study.entry(name).examples.replace(**{part: examples})
    layer.metadata[HELD_KEY] = getattr(new, part)
    session.study = session.study.edit(name, examples=new)


def taught_jobs(session: Session, marker: str, lesson: ExampleKind) -> list[SlideJob]:
    """The slides of a marker that have such examples, whether they are open or not."""
    names = [each.name for each in session.study.slides if each.marker == marker and getattr(each.examples, lesson)]
    return [
        session.job(layers[-1]) if (layers := session.layers_of(name)) else SlideJob(session.study, name)
        for name in names
    ]


def examples_of(
    lesson: ExampleKind, marker: str = "", viewer: "napari.Viewer | None" = None
) -> list[tuple[object, ...]]:
    """What was marked in the docks on all slides of a marker, as the training functions take it.

    Parameters
    ----------
    lesson : {"nuclei", "grades", "tissue", "her2"}
        For `train_nuclei`, `train_grader`, `train_regions` or `train_her2`.

    marker : str
        Such as "Ki67". By default the slides that have no marker.
    viewer : napari.Viewer, optional
        By default the current viewer.

    Returns
    -------
    list of tuple
        One example for each slide that has such marks.

    Examples
    --------
    Once classes of tissue are drawn in the docks, ``iso.train_regions(examples)`` learns them.

    >>> layer = iso.show("Ki67/case-02_a.ome.tif")
    >>> examples = iso.examples_of("tissue")
    """
    return [example_of(job, lesson) for job in taught_jobs(session_of(viewer), marker, lesson)]
