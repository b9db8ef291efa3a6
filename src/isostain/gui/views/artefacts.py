"""The artefact map as a layer."""

import dataclasses

import napari
import pandas as pd
import shapely
from napari.layers import Labels

from ...scoring.area.masks import region_labels
from ...slides.regions import Region
from ...slides.slide import Slide
from ...stains.artefacts.artefact_map import ArtefactMap
from .overlays import FILL_KEY, lies_over, put_labels

MAP_KEY = "isostain artefacts"  # the ArtefactMap that a layer shows
COLOURS = {"unscanned": "#cc79a7", "ink": "#00e070", "dirt": "#ffb000", "fold": "#ff2ad4", "speck": "#00d8ff"}


def show_artefacts(found: ArtefactMap, viewer: napari.Viewer) -> Labels:
    """A colour for each kind, which the status bar names. The layer stays in sight beside masks."""
    rows = [Region(name=kind, geometry=found.areas.get(kind, shapely.Polygon())) for kind in COLOURS]
    layer = put_labels(
        viewer,
        found.slide,
        region_labels(found.slide, rows),
        "artefacts",
        dict(enumerate(COLOURS.values(), 1)),
        alone=False,
        features=pd.DataFrame({"index": range(1, len(COLOURS) + 1), "class": list(COLOURS)}),
    )
    layer.metadata[MAP_KEY] = found
    del layer.metadata[FILL_KEY]  # or the next mask would hide it
    return layer


def show_overrules(viewer: napari.Viewer, slide: Slide, kept: shapely.Geometry) -> None:
    """Clear the areas that the user keeps from a slide's layer of artefacts, if it has one."""
    for layer in list(viewer.layers):
        found = layer.metadata.get(MAP_KEY)
        if found is not None and lies_over(viewer, layer, slide) and found.kept != kept:
            selected = viewer.layers.selection.active
            show_artefacts(dataclasses.replace(found, kept=kept), viewer)
            viewer.layers.selection.active = selected
