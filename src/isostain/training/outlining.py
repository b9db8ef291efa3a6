"""Outlines for the set that has only points, from a network that learnt them on the sets with masks."""

from dataclasses import replace

import cv2
import numpy as np

from ..learning.cell_network import CellNetwork, NetworkMaps
from ..learning.network_layout import NETWORK_MULTIPLE
from ..scoring.nuclei.marks import paired
from ..scoring.nuclei.network import nuclei_in_maps
from ..slides.level import Window
from .sets import POINT_SET, FieldSets, LabelledField

_SNAP = 5.0  # pixels: a point moves this far at most, to the middle of its nucleus
_LEAST_PEAK = 0.08
_SURE_PEAK = 0.45
_UNSURE_RADIUS = 6  # pixels around a sure peak that has no point
_TRUST = 0.25


def maps_of_image(network: CellNetwork, pixels: np.ndarray, glass: np.ndarray) -> NetworkMaps:
    """The network's outputs for a whole RGB image at its pixel size."""
    margins = [(0, -side % NETWORK_MULTIPLE) for side in pixels.shape[:2]]
    padded = np.pad(pixels, [*margins, (0, 0)], mode="edge")
    return network.maps(padded, Window(0, 0, *padded.shape[:2]), glass)


def _outlined(field: LabelledField, network: CellNetwork) -> LabelledField:
    maps = maps_of_image(network, field.pixels, field.glass)
    peaks, _, heights = nuclei_in_maps(maps, _LEAST_PEAK, merged=0)  # the points tell which are separate nuclei
    points, found = paired(field.nuclei.centres, peaks, _SNAP)
    centres = field.nuclei.centres.copy()
    centres[points] = peaks[found]
    nuclei = replace(field.nuclei, centres=centres, rays=maps.at("rays", centres), trust=np.full(len(centres), _TRUST))

    # The annotators passed over some plain nuclei. Those are taught neither as nuclei nor as background.
    unsure = np.zeros_like(field.unsure)
    for y, x in peaks[heights > _SURE_PEAK]:
        if np.linalg.norm(centres - (y, x), axis=1).min(initial=np.inf) > 2 * _UNSURE_RADIUS:
            cv2.circle(unsure, (int(x), int(y)), _UNSURE_RADIUS, 1, -1)
    return replace(field, nuclei=nuclei, unsure=unsure)


def with_outlines(sets: FieldSets, network: CellNetwork) -> FieldSets:
    """The sets, with the network's outline around each point. No point is added or dropped."""
    return sets | {POINT_SET: [_outlined(field, network) for field in sets[POINT_SET]]}
