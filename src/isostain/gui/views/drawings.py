"""A slide's regions, exclusions, kept areas and reference piece. They live in the study; layers edit them."""

import weakref
from typing import Any

from ...base.errors import Refusal
from ...slides.region_sources import combine_regions
from ...slides.regions import Region, Regions
from ...slides.slide import Slide
from ...slides.sources import as_slide
from ...study.records import Entry
from ..session import Session
from .artefacts import show_overrules
from .overlays import OVER_KEY, ROLE_KEY, add_outlines, layer_under

READ_KEY = "isostain read"  # the regions that a layer held when it was last read, and those that the study got for them
OWN_KEY = "isostain own"  # marks a layer that a dock added to draw in
Items = tuple[Region, ...]
_watched: weakref.WeakSet[Any] = weakref.WeakSet()


def drawings_of(entry: Entry) -> dict[str, Items]:
    drawn = entry.regions.items if entry.regions else ()
    return {
        "regions": tuple(each for each in drawn if not each.excluded),
        "exclude": tuple(each for each in drawn if each.excluded and not each.overrules),
        "keep": tuple(each for each in drawn if each.overrules),
        "reference": entry.reference.items if entry.reference else (),
    }


def role_layers(session: Session, name: str) -> dict[str, Any]:
    """The layers that hold a slide's regions, exclusions and reference."""
    tagged = [layer for layer in session.viewer.layers if ROLE_KEY in layer.metadata]
    own = session.layers_of(name) if tagged else []
    return {
        layer.metadata[ROLE_KEY]: layer for layer in tagged if layer_under(layer.metadata[OVER_KEY], own) is not None
    }


def without_layer(session: Session, name: str) -> dict[str, Items]:
    """The drawings of a slide that no layer shows, as after that layer was deleted."""
    held = role_layers(session, name)
    # A layer of regions may hold exclusions too, and either may hold kept areas.
    shown = [each for layer in held.values() for each in layer.metadata.get(READ_KEY, ((), ()))[1]]
    return {
        role: () if role in held else tuple(each for each in items if role == "reference" or each not in shown)
        for role, items in drawings_of(session.study.entry(name)).items()
    }


def show_drawings(session: Session, slide_layer: Any) -> None:
    """Add a layer for each of those."""
    name = session.entry(slide_layer).name
    slide = as_slide(slide_layer)
    for role, items in without_layer(session, name).items():
        if items:
            layer = add_outlines(session.viewer, slide, items, f"{name} {role}", role)
            layer.metadata[OWN_KEY] = True
            with Refusal():
                layer.metadata[READ_KEY] = _read(layer, role, slide), items
            _watch(session, layer)
            session.changed.emit()


def _watch(session: Session, layer: Any) -> None:
    """An edit reaches the study at once, so that the scores show as stale."""

    def edited(event: Any) -> None:
        if ROLE_KEY in layer.metadata and str(getattr(event, "action", "")) in ("added", "changed", "removed"):
            under = layer_under(layer.metadata[OVER_KEY], session.viewer.layers)
            with Refusal():  # scoring will say what is wrong with it
                if under is not None:
                    store_drawings(session, under)

    if layer not in _watched:
        _watched.add(layer)
        layer.events.data.connect(edited)


def release(layer: Any) -> None:
    for key in (ROLE_KEY, READ_KEY):
        layer.metadata.pop(key, None)


def assign_role(session: Session, slide_layer: Any, role: str, layer: Any) -> None:
    """Make a layer the holder of a slide's regions, exclusions or reference. With None, the slide has none."""
    entry = session.entry(slide_layer)
    if layer is not None:
        _watch(session, layer)
    if (old := role_layers(session, entry.name).get(role)) is layer is not None:
        return
    gone = (*drawings_of(entry)[role], *(() if old is None else old.metadata.get(READ_KEY, ((), ()))[1]))
    for each in (old, layer):
        if each is not None:
            release(each)
    if layer is not None:
        layer.metadata.update({ROLE_KEY: role, OVER_KEY: as_slide(slide_layer)})
    _put(session, entry, {key: tuple(e for e in items if e not in gone) for key, items in drawings_of(entry).items()})


def store_drawings(session: Session, slide_layer: Any) -> None:
    """Copy a slide's drawings from their layers into the study."""
    entry = session.entry(slide_layer)
    slide = as_slide(slide_layer)
    found = without_layer(session, entry.name)
    held = role_layers(session, entry.name)
    for role, items in {role: _read(layer, role, slide) for role, layer in held.items()}.items():
        read, found[role] = held[role].metadata.get(READ_KEY, ((), ()))
        if not _alike(items, read):
            held[role].metadata[READ_KEY] = (items, items)
            found[role] = items
    _put(session, entry, found)
    show_overrules(session.viewer, slide, (session.entry(slide_layer).regions or Regions()).kept_area)


def _put(session: Session, entry: Entry, found: dict[str, Items]) -> None:
    old = drawings_of(entry)
    drawn = found["regions"] + found["exclude"] + found["keep"]
    changes = {}
    in_order = tuple(sorted(drawn, key=lambda each: (each.excluded, each.overrules)))
    if in_order != old["regions"] + old["exclude"] + old["keep"]:
        changes["regions"] = Regions(items=drawn) if drawn else None
    if found["reference"] != old["reference"]:
        changes["reference"] = Regions(items=found["reference"]) if found["reference"] else None
    if changes:
        session.study = session.study.edit(entry.name, **changes)


def _read(layer: Any, role: str, slide: Slide) -> Items:
    """A user's own empty layer of regions is refused, for it would mean the whole slide."""
    if (role != "regions" or OWN_KEY in layer.metadata) and not len(layer.data):
        return ()
    if role == "keep":
        return combine_regions(slide, keep=layer).items
    return (combine_regions(slide, exclude=layer) if role == "exclude" else combine_regions(slide, layer)).items


def _alike(one: Items, other: Items) -> bool:
    """napari keeps shapes as float32, which must not make scores stale."""
    return len(one) == len(other) and all(
        (a.name, a.excluded) == (b.name, b.excluded) and a.geometry.hausdorff_distance(b.geometry) < 0.05
        for a, b in zip(one, other, strict=True)
    )
