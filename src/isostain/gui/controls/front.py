"""Slides lie in one place in the viewer, so the one that a dock works on must be the one in sight."""

import weakref
from typing import Any

from ...slides.sources import SLIDE_KEY
from ..session import session_of
from ..views.overlays import OVER_KEY, layer_under
from .forms import is_slide_layer

_covered: weakref.WeakSet[Any] = weakref.WeakSet()  # hidden here, and not by the user


def bring_to_front(viewer: Any, layer: Any) -> None:
    """Show a slide's layer with its masks and drawings, and hide those of all other slides.

    A side-by-side layout that holds the slide stays as it is.
    """
    session = session_of(viewer)
    if layer is None or layer not in viewer.layers:
        return
    if session.layout:
        if session.layout.panel_of.get(layer) is not None:
            return
        session.layout.close()
    if viewer.canvas.grid.enabled:
        return
    own = session.layers_of(entry.name) if (entry := session.find(layer)) else [layer]
    for each in viewer.layers:
        slide = each.metadata.get(OVER_KEY) or each.metadata.get(SLIDE_KEY)
        if each in own or (slide and layer_under(slide, own) is not None):
            if not each.visible and (each is layer or each in _covered):
                each.visible = True
            _covered.discard(each)
        elif each.visible and (slide or is_slide_layer(each)):
            each.visible = False
            _covered.add(each)
