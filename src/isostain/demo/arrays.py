"""Two control TMAs to try the plugin on, drawn from scikit-image's real IHC picture of colonic glands."""

from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

from ..base.progress import report
from ..slides.writers import write_slide
from ..stains.darkness import separate
from ..stains.dyes import unit
from ..stains.fitting import fit_profile

MPP = 0.5
ROWS = 4
COLUMNS = 6
PITCH = 700
RADIUS = 285
MARGIN = 180
LOST = {(1, 4), (3, 0)}


class BatchStaining(NamedTuple):
    white: tuple[int, int, int]
    vectors: list[list[float]]
    gains: tuple[float, float]
    turn: float  # degrees that the section lies askew


BATCHES = {
    "control A": BatchStaining((241, 240, 243), [[0.70, 0.65, 0.29], [0.27, 0.50, 0.82]], (1.0, 1.0), 0.6),
    "control B": BatchStaining((234, 230, 219), [[0.79, 0.55, 0.27], [0.33, 0.61, 0.72]], (0.66, 1.45), -1.1),
}


def demo_slides(folder: Path) -> list[Path]:
    """Write the target batch's control and the other batch's, unless they are there already."""
    paths = [folder / f"{name}.ome.tif" for name in BATCHES]
    for section, (path, staining) in enumerate(zip(paths, BATCHES.values(), strict=True)):
        if not path.exists():
            write_slide(_section(staining, section), path, mpp=MPP)
    return paths


def _section(staining: BatchStaining, section: int) -> np.ndarray:
    from skimage.data import immunohistochemistry

    picture = immunohistochemistry()
    amounts = separate(picture, fit_profile(picture))[..., :2].clip(0)
    rng = np.random.default_rng([7, section])
    vectors = unit(np.array(staining.vectors, np.float32))
    height = ROWS * PITCH + 2 * MARGIN
    width = COLUMNS * PITCH + 2 * MARGIN
    grain = rng.normal(0, 0.8, (PITCH, PITCH, 1)).astype(np.float32)
    glass = np.rint(staining.white + grain).astype(np.uint8)
    slide = np.ascontiguousarray(np.tile(glass, (ROWS + 1, COLUMNS + 1, 1))[:height, :width])
    turn = cv2.getRotationMatrix2D((0, 0), staining.turn, 1)[:, :2]
    for index, (row, column) in enumerate(np.ndindex(ROWS, COLUMNS)):
        report("Drawing the demo slides", section * ROWS * COLUMNS + index, len(BATCHES) * ROWS * COLUMNS)
        if (row, column) in LOST:
            continue
        block = np.random.default_rng([1, index])  # what the block holds is the same in every section
        core = _core(amounts, block, rng)
        core *= 1 + (np.array(staining.gains, np.float32) - 1) * np.exp(-core / 1.5)
        place = turn @ (np.array([row - ROWS / 2 + 0.5, column - COLUMNS / 2 + 0.5]) * PITCH + block.normal(0, 11, 2))
        top, left = np.rint(place + np.array([height, width]) / 2 - len(core) / 2).astype(int)
        patch = slide[top : top + len(core), left : left + len(core)]
        patch[:] = np.rint(patch * np.exp(core @ (vectors * np.float32(-np.log(10)))))
    return slide


def _core(amounts: np.ndarray, block: np.random.Generator, section: np.random.Generator) -> np.ndarray:
    """One round core: the picture turned and warped, with an expression level of its own."""
    side = 2 * RADIUS + 50

    def field(rng: np.random.Generator, cells: int) -> np.ndarray:
        return cv2.resize(
            rng.normal(size=(cells, cells)).astype(np.float32), (side, side), interpolation=cv2.INTER_CUBIC
        )

    y, x = np.indices((side, side), np.float32) - side / 2
    angle = block.uniform(0, 2 * np.pi)
    (down, across) = block.uniform(190, 320, 2).tolist()
    cosine = 0.8 * float(np.cos(angle))
    sine = 0.8 * float(np.sin(angle))
    from_x = across + cosine * x - sine * y + 16 * field(block, 4) + 2 * field(section, 9)
    from_y = down + sine * x + cosine * y + 16 * field(block, 4) + 2 * field(section, 9)
    blue, brown = cv2.split(cv2.remap(amounts, from_x, from_y, cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT))
    expression = (block.choice([0, 0.15, 0.4, 0.7, 1.0]) * (1 + 0.25 * field(block, 5))).clip(0).astype(np.float32)
    edge = RADIUS + 4 * field(block, 6) + 1.5 * field(section, 40) - np.hypot(y, x)
    if block.random() < 0.2:  # a piece has broken off
        edge = np.minimum(edge, 150 + 25 * field(section, 7) - (cosine * x + sine * y))
    stains = np.dstack([0.025 + 0.9 * blue + 0.14 * brown, 0.9 * expression * brown])
    return np.asarray(stains.clip(0) * (edge / 2).clip(0, 1)[..., None], np.float32)
