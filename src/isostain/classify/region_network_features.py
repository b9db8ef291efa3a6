"""What the region classifier sees through the cell network: the density of each kind of cell, and its context maps.

Saved models hold trees over these columns. A change to them needs a new version of the model format.
"""

import cv2
import numpy as np

from ..learning.cell_network import CellNetwork, network_window
from ..learning.features import halo_of, read_mirrored, smooth
from ..learning.network_layout import CELL_CLASSES, CONTEXT_STRIDE, MAP_STRIDE
from ..learning.tumour_density import SPREAD, tumour_excess
from ..slides.level import Level, Window, block_means, cells_of

SQUARE = 8.0  # µm across a cell of the map, which is one element of the network's context
BLOCK = 64  # cells across one run of the network
DENSITY_SIGMAS = (1.0, 3.0)  # in cells
CONTEXT_SIGMA = 1.0
REACH = halo_of([*DENSITY_SIGMAS, SPREAD / SQUARE])
TUMOUR_EXCESS = 0  # the column that is above 0 in what the network takes for tumour
PEAK = np.ones((5, 5), np.uint8)


def network_cell_features(network: CellNetwork, level: Level, white: np.ndarray, cells: Window) -> np.ndarray:
    """The features (y, x, n) of a window of cells of a level at the network's pixel size. Any tiling gives the same."""
    outer = cells.grown(REACH).overlap(cells_of(level.whole, CONTEXT_STRIDE))
    rows = np.array_split(np.arange(outer.top, outer.bottom), -(-outer.shape[0] // BLOCK))
    columns = np.array_split(np.arange(outer.left, outer.right), -(-outer.shape[1] // BLOCK))
    blocks = [[Window(int(y[0]), int(x[0]), int(y[-1]) + 1, int(x[-1]) + 1) for x in columns] for y in rows]
    seen = np.concatenate(
        [np.concatenate([_seen(network, level, white, each) for each in row], 2) for row in blocks], 1
    )
    counts, context = np.split(seen, [len(CELL_CLASSES)])
    maps = [tumour_excess(counts[0], counts[1:].sum(axis=0), SQUARE)]
    maps += [smooth(each, sigma) for sigma in DENSITY_SIGMAS for each in counts]
    maps += [smooth(each, CONTEXT_SIGMA) for each in context]
    inside = cells.overlap(outer)
    features = np.zeros((*cells.shape, len(maps)), np.float32)
    features[inside.within(cells)] = np.stack([each[inside.within(outer)] for each in maps], axis=-1)
    return features


def network_feature_count(network: CellNetwork) -> int:
    """How many features `network_cell_features` gives."""
    glass = Window(0, 0, CONTEXT_STRIDE, CONTEXT_STRIDE)
    context = network.maps(np.full((*glass.shape, 3), 255, np.uint8), glass, np.full(3, 255)).outputs["context"]
    return 1 + len(DENSITY_SIGMAS) * len(CELL_CLASSES) + 1 + len(context)


def _seen(network: CellNetwork, level: Level, white: np.ndarray, cells: Window) -> np.ndarray:
    """For each cell (channels, y, x): how many nuclei of each class it holds, its share of nucleus, and the context."""
    window = Window(*(CONTEXT_STRIDE * edge for edge in cells))
    shown = network_window(level, window.grown(network.halo + CONTEXT_STRIDE))
    maps = network.maps(read_mirrored(level, shown), shown, white)
    heat = maps.outputs["centres"][0]
    peaks = (heat == cv2.dilate(heat, PEAK)) & (heat > network.centre_threshold)
    centres = (np.argwhere(peaks) + 0.5) * MAP_STRIDE + shown[:2]
    counts = np.zeros((len(CELL_CLASSES), *cells_of(shown, CONTEXT_STRIDE).shape), np.float32)
    where = ((centres - shown[:2]) // CONTEXT_STRIDE).astype(int)
    np.add.at(counts, (maps.at("classes", centres).argmax(axis=1), *where.T), 1)
    nucleus = block_means(maps.outputs["nucleus"][0], CONTEXT_STRIDE // MAP_STRIDE)
    seen = np.concatenate([counts, nucleus[None], maps.outputs["context"]])
    return seen[:, *cells.within(cells_of(shown, CONTEXT_STRIDE))]
