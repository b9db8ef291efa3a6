"""Changing the part of the cell that is graded, for nuclei that have been found."""

from functools import partial

import numpy as np

from ...slides.level import Window
from ...slides.runner import run_tiles
from .bodies import WHOLE_CELL_TILE, bodies_in, check_fine_enough, patch_with_neighbours
from .found import Nuclei
from .grading import Compartment
from .network import NetworkDetector
from .outlines import Outlines
from .patches import PatchCutter
from .whole_cells import WholeCells


def in_compartment(nuclei: Nuclei, compartment: Compartment) -> Nuclei:
    """The nuclei, ready to be regraded in a compartment. Their cell bodies are measured if they have none."""
    if compartment == nuclei.compartment:
        return nuclei
    if compartment == "membrane":
        check_fine_enough(nuclei.mpp, nuclei.name)
    if compartment == "nucleus" or nuclei.cells is not None:
        return nuclei.replace(compartment=compartment)
    network = NetworkDetector()
    cutter = PatchCutter.of(nuclei.pixels(), nuclei.profile, network.mpp, network.halo)
    windows = cutter.occupied(nuclei.outlines, WHOLE_CELL_TILE)
    work = partial(_bodies_around, cutter, network, nuclei.outlines)
    tiles = list(run_tiles(work, windows, len(windows), f"Measuring the cells of {nuclei.name}"))
    positions = np.concatenate([np.zeros(0, np.intp), *(positions for positions, _ in tiles)])
    cells = WholeCells.joined([cells for _, cells in tiles]).some(np.argsort(positions))
    return nuclei.replace(compartment=compartment, cells=cells)


def _bodies_around(
    cutter: PatchCutter, network: NetworkDetector, outlines: Outlines, window: Window
) -> tuple[np.ndarray, WholeCells]:
    """The positions of a window's nuclei, and their bodies."""
    patch = patch_with_neighbours(cutter, window)
    near, centres, radii = cutter.placed(outlines, patch)
    own = np.flatnonzero(np.isin(near, outlines.inside(*np.multiply(window, cutter.downsample * 2))))
    return near[own], bodies_in(cutter, patch, window, network, centres, radii, own)
