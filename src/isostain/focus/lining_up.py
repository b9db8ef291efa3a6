"""Laying slides over each other for looking at them side by side."""

from collections.abc import Sequence

import numpy as np

from ..base.errors import Refusal
from ..slides.slide import Slide
from ..stains.overview import Overview, overview_of
from .alignment import align, placing

CENTRED = np.array([[1, 0, -0.5], [0, 1, -0.5], [0, 0, 1]])  # napari counts from the first pixel's centre


def line_up(slides: Sequence[Slide]) -> list[np.ndarray]:
    """For each slide, the affine of napari's world that lays its tissue over the first slide's.

    Sections that share landmarks are turned and shifted onto each other. Others only get the same centre of tissue.
    """
    scans = [slide.origin[0] if slide.origin else slide for slide in slides]
    views = {token: overview_of(scan, side=700) for token, scan in {each.token: each for each in scans}.items()}
    first = views[scans[0].token]
    onto = dict[str, np.ndarray | None]()
    for scan in scans:
        if scan.token not in onto:
            onto[scan.token] = np.eye(3) if scan.token == scans[0].token else None
            with Refusal():
                if onto[scan.token] is None:
                    onto[scan.token] = align(scans[0], scan, (first, views[scan.token]))
    moves = []
    for slide, scan in zip(slides, scans, strict=True):
        if (found := onto[scan.token]) is not None:
            move = move_onto(slides[0], slide, found)
        else:
            move = np.eye(3)
            move[:2, 2] = (_world(slides[0]) @ _centre(first) - _world(slide) @ _centre(views[scan.token]))[:2]
        moves.append(move)
    return moves


def move_onto(first: Slide, slide: Slide, affine: np.ndarray) -> np.ndarray:
    """An affine from a slide's pixels to those of `first`, as one of napari's world."""
    return np.asarray(_world(first) @ affine @ np.linalg.inv(_world(slide)))


def _world(slide: Slide) -> np.ndarray:
    return np.array(slide.placement.get("matrix", np.diag([slide.mpp or 1, slide.mpp or 1, 1]))) @ CENTRED


def _centre(view: Overview) -> np.ndarray:
    middle = np.argwhere(view.tissue).mean(axis=0) if view.tissue.any() else np.divide(view.tissue.shape, 2)
    return np.asarray(placing(view.origin, view.downsample) @ [*middle, 1])
