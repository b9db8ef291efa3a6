"""Slides lie in one place in the viewer, so the one that a dock works on must be the one in sight."""

from typing import Any

from ...slides.sources import SLIDE_KEY
from ..controls.forms import is_slide_layer
from ..layers import BATCH_KEY
from ..session import session_of
from .overlays import FILL_KEY, OVER_KEY, covered, layer_under, uncover


def in_sight(viewer: Any) -> Any:
    """The slide's layer that covers the others. None if there is none, or if slides lie side by side."""
    layers = () if viewer.canvas.grid.enabled else reversed(viewer.layers)
    return next((layer for layer in layers if layer.visible and is_slide_layer(layer)), None)


def bring_to_front(viewer: Any, layer: Any, slides: bool = True) -> None:
    """Show a slide's layer as it is scored, with its masks and drawings, and hide those of all other slides.

    A side-by-side layout that holds the slide stays as it is. Without `slides`, so do the slides' own layers.
    """
    session = session_of(viewer)
    layers = viewer.layers
    if layer is None or layer not in layers:
        return
    if session.layout:
        if session.layout.panel_of.get(layer) is not None:
            return
        session.layout.close()
    if viewer.canvas.grid.enabled:
        return
    own = session.alike(layer)
    over = []
    for each in layers:
        slide = each.metadata.get(OVER_KEY) or each.metadata.get(SLIDE_KEY)
        if is_slide_layer(each):
            if not slides:
                continue
            wanted = each in own and (layers.index(each) <= layers.index(layer) or BATCH_KEY in each.metadata)
        elif not slide:
            continue
        elif wanted := layer_under(slide, own) is not None:
            over.append(each)
        if wanted:
            if not each.visible and (each is layer or each in covered or BATCH_KEY in each.metadata):
                each.visible = True
            covered.discard(each)
        elif each.visible:
            each.visible = False
            covered.add(each)
    uncover(viewer, [each for each in own if each.visible], over)


def drop_fills(viewer: Any) -> None:
    """Hide all masks and maps, so that they do not come back with their slides either."""
    for layer in viewer.layers:
        if FILL_KEY in layer.metadata:
            layer.visible = False
            covered.discard(layer)
