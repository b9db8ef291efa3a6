"""A slide as an image layer."""

from operator import itemgetter
from typing import Any

import numpy as np

from ...slides.slide import Slide
from ...slides.sources import SLIDE_KEY
from ..layers import BATCH_KEY, FLIP_KEY, image_options, put_layer


def show_slide(slide: Slide, viewer: Any, of_study: bool = False, visible: bool = True) -> Any:
    """Only the study may put another transform into a batch's layer, for that is what the docks score."""
    if slide.origin:
        viewer.bind_key(FLIP_KEY, _flip, overwrite=True)
        old = viewer.layers[slide.name].metadata if slide.name in viewer.layers else {}
        if BATCH_KEY in old and not of_study and old[SLIDE_KEY].origin[1] != slide.origin[1]:
            slide = slide.replace(name=f"{slide.name} separately")
    if slide.notes.get("measure") != "amounts":
        data, options = image_options(slide)
        return put_layer(viewer, "image", data, options | {"visible": visible})
    layers = []
    for index, stain in enumerate(slide.notes["stains"]):
        one = slide.mapped(itemgetter((..., index)), f"band {index}", dtype=np.float32, bands=())
        data, options = image_options(one.replace(name=f"{slide.name}: {stain}"))
        layers.append(put_layer(viewer, "image", data, options | {"colormap": "gray_r"}))
    return layers[-1]


def _flip(viewer: Any) -> None:
    """Flip between before and after normalisation."""
    from .side_by_side import flip  # it loads the study, which merely showing a slide does not need

    flip(viewer)
