"""What the network should give for a simulated image."""

from typing import NamedTuple

import cv2
import numpy as np

from ..learning.network_layout import CELL_STRIDE, MAP_STRIDE, NETWORK_RAYS, network_input
from .chance import CROP, ramp
from .shapes import LONGEST_RAY, UNCLASSED
from .simulator import SimulatedCrop

_DRAWN_CLASS_WEIGHT = 0.3


class TrainingPair(NamedTuple):
    """An input with its targets. Each is of (height, width, channels), at its own stride."""

    image: np.ndarray
    maps: np.ndarray  # centres, membrane and nucleus
    map_weights: np.ndarray
    rays: np.ndarray
    ray_weights: np.ndarray
    classes: np.ndarray
    class_weights: np.ndarray


def _shrunk(planes: np.ndarray, stride: int) -> np.ndarray:
    side = CROP // stride
    return cv2.resize(planes.astype(np.float32), (side, side), interpolation=cv2.INTER_AREA).reshape(side, side, -1)


def training_pair(crop: SimulatedCrop) -> TrainingPair:
    """The input and targets of a crop. Rays and classes are taught near each centre, where they will be read."""
    bumps = np.exp(-(crop.maps.offset**2) / 2)
    sure = 1 - crop.unsure
    maps = np.dstack([_shrunk(plane, MAP_STRIDE) for plane in (bumps, crop.membrane, ramp(crop.maps.depth))])
    map_weights = np.ones_like(maps)
    map_weights[..., :1] = _shrunk(sure, MAP_STRIDE)

    middles = np.s_[CELL_STRIDE // 2 :: CELL_STRIDE, CELL_STRIDE // 2 :: CELL_STRIDE]
    owner = crop.maps.owner[middles]
    weights = _shrunk(bumps * sure, CELL_STRIDE)
    weights *= weights > 0.15
    rays = np.vstack([crop.nuclei.rays.clip(1.5, LONGEST_RAY), np.ones(NETWORK_RAYS)]).astype(np.float32)[owner]
    trust = np.append(crop.nuclei.trust, 0).astype(np.float32)[owner, None]
    classes = np.append(crop.nuclei.classes, UNCLASSED)[owner, None]
    class_weights = weights * (classes != UNCLASSED) * (_DRAWN_CLASS_WEIGHT if crop.drawn else 1)
    image = cv2.merge(list(network_input(crop.pixels, crop.glass)[0]))
    return TrainingPair(image, maps, map_weights, rays, weights * trust, classes.clip(0), class_weights)


def turned(pair: TrainingPair, way: int) -> TrainingPair:
    """The pair in one of the eight ways to mirror and turn a square."""
    order = np.arange(NETWORK_RAYS)
    planes = list(pair)
    if way & 1:
        planes = [plane[::-1] for plane in planes]
        order = np.roll(order[::-1], 1)
    if way & 2:
        planes = [plane[:, ::-1] for plane in planes]
        order = np.roll(order[::-1], NETWORK_RAYS // 2 + 1)
    if way & 4:
        planes = [plane.transpose(1, 0, 2) for plane in planes]
        order = np.roll(order[::-1], NETWORK_RAYS // 4 + 1)
    moved = TrainingPair(*planes)
    return moved._replace(rays=moved.rays[..., order])
