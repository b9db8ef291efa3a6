"""A study's slides as layers, and the layers' state back in the study."""

from typing import Any

from ...base.errors import IsostainError, Refusal
from ...slides.region_sources import as_regions, combine_regions
from ...slides.sources import as_slide
from ...study.model import Study
from ..controls.forms import is_slide_layer
from ..layers import SHOWN_BY, image_options, show
from ..session import Session, session_of
from .overlays import OVER_KEY, ROLE_KEY, add_outlines, layer_under

MOST_OPENED = 8


def show_study(study: Study, viewer: Any) -> Any:
    """Make a study the viewer's own. The slides that were open when it was saved open again, or else its controls."""
    session = session_of(viewer)
    session.study = study
    usual = [each.name for each in study.slides if each.is_control] or [
        group[0].name for group in study.groups.values()
    ]
    names = [name for name in study.shown or usual[:MOST_OPENED] or study.names[:MOST_OPENED] if name in study.names]
    layer = None
    for name in names:
        with Refusal():  # the table says which slides are missing
            layer = open_entry(session, name)
    refresh_open(session)
    return layer


def open_entry(session: Session, name: str) -> Any:
    """Open a slide with its normalised layer, drawings and masks, unless it is open. Returns its top image layer."""
    viewer, entry = session.viewer, session.study.entry(name)
    if session.layers_of(name):
        return refresh_normalised(session, name)
    data, options = image_options(session.study.open(name))
    viewer.add_image(data, **options)
    layer = refresh_normalised(session, name)
    slide = as_slide(layer)
    drawn = entry.regions.items if entry.regions else ()
    roles = {
        "regions": [each for each in drawn if not each.excluded],
        "exclude": [each for each in drawn if each.excluded],
        "reference": entry.reference.items if entry.reference else (),
    }
    for role, regions in roles.items():
        if regions:
            add_outlines(viewer, slide, regions, f"{name} {role}", role)
    with Refusal():
        job = session.job(layer)
        for result in filter(None, (job.restored("area"), job.restored("cells"))):
            if type(result).__name__ in SHOWN_BY:
                show(result, viewer)
        session.record(job, [])
    if entry.grid and "Grid" in SHOWN_BY:
        viewer.layers.selection.active = layer
        show(entry.grid, viewer)
    return layer


def refresh_normalised(session: Session, name: str) -> Any:
    """Add or update the normalised layer of an open slide. Returns the layer that shows the slide as it is scored."""
    scan, *others = session.layers_of(name)
    with Refusal():
        transform, slide = session.study.transform(name), as_slide(scan)
        if transform and (others or transform.source != transform.target or any(transform.curves)):
            current = others[-1] if others else scan if slide.origin else None
            if current is not None and as_slide(current).origin[1] == transform:  # type: ignore[index]
                return current
            normalised = transform.apply(slide.origin[0].replace(placement=slide.placement) if slide.origin else slide)
            return show(normalised if current is None else normalised.replace(name=current.name), session.viewer)
    return others[-1] if others else scan


def refresh_open(session: Session) -> None:
    """Bring the normalised layers of all open slides in a batch up to date."""
    entries = filter(None, map(session.find, list(session.viewer.layers)))
    for name in dict.fromkeys(entry.name for entry in entries if entry.batch):
        refresh_normalised(session, name)


def role_layers(session: Session, name: str) -> dict[str, Any]:
    """The Shapes layers that hold a slide's regions, exclusions and reference."""
    own = session.layers_of(name)
    tagged = (layer for layer in session.viewer.layers if ROLE_KEY in layer.metadata)
    return {
        layer.metadata[ROLE_KEY]: layer for layer in tagged if layer_under(layer.metadata[OVER_KEY], own) is not None
    }


def assign_role(session: Session, slide_layer: Any, role: str, layer: Any) -> None:
    """Make a layer, or none, the holder of a slide's regions, exclusions or reference."""
    if hasattr(layer, "cores"):
        raise IsostainError(f"{layer.name} holds cores, which serve only as their own slide's regions. Choose another.")
    if (old := role_layers(session, session.entry(slide_layer).name).get(role)) is not None:
        del old.metadata[ROLE_KEY]
    if layer is not None:
        layer.metadata.update({ROLE_KEY: role, OVER_KEY: as_slide(slide_layer)})


def store_drawings(session: Session, slide_layer: Any, clear: bool = False) -> None:
    """Copy a slide's drawings from their layers into the study. With `clear`, those without a layer are dropped."""
    entry, slide = session.entry(slide_layer), as_slide(slide_layer)
    held = role_layers(session, entry.name)
    layers = {role: layer for role, layer in held.items() if len(layer.data) or role == "regions"}
    kept = entry.regions.items if entry.regions and not clear else ()
    items = combine_regions(slide, layers.get("regions"), exclude=layers.get("exclude")).items
    items += tuple(
        each for each in kept if ("exclude" if each.excluded else "regions") not in held and each not in items
    )
    changes = {"regions": as_regions(None, slide).replace(items=items) if items else None}
    if "reference" in held:
        changes["reference"] = as_regions(layers["reference"], slide) if "reference" in layers else None
    if changed := {key: new for key, new in changes.items() if not _alike(new, getattr(entry, key))}:
        session.study = session.study.edit(entry.name, **changed)


def _alike(one: Any, other: Any) -> bool:
    """napari keeps shapes as float32, which must not make scores stale."""
    if one is None or other is None:
        return one is other
    return len(one.items) == len(other.items) and all(
        (a.name, a.excluded) == (b.name, b.excluded) and a.geometry.hausdorff_distance(b.geometry) < 0.05
        for a, b in zip(one.items, other.items, strict=True)
    )


def with_open_layers(session: Session) -> Study:
    """The study with all that the viewer shows of files: which slides are open, their drawings and their transforms."""
    shown = []
    for layer in list(filter(is_slide_layer, session.viewer.layers)):
        with Refusal():  # other images, such as fluorescence, are no part of a study
            slide = as_slide(layer)
            if slide.path:
                entry = session.entry(layer)
                shown.append(entry.name)
                store_drawings(session, layer)
                scored = any(each.slide == entry.name for each in session.study.scores)
                if slide.origin and not entry.batch and not scored:
                    session.study = session.study.edit(entry.name, transform=slide.origin[1])
    session.study = session.study.replace(shown=tuple(dict.fromkeys(shown)))
    return session.study
