"""Judging a network, and choosing its thresholds, on restained patients that it was not trained on."""

from typing import NamedTuple

import cv2
import numpy as np

from ..learning.cell_network import CellNetwork
from ..learning.network_layout import CELL_CLASSES, NETWORK_MPP
from ..scoring.nuclei.marks import NEAR, paired
from ..scoring.nuclei.network import nuclei_in_maps
from .chance import Chance
from .outlining import maps_of_image
from .sets import FieldSets
from .shapes import UNCLASSED
from .simulator import MARKER_SHARES, SOURCE_SHARES, SimulatedCrop, simulate

CENTRE_THRESHOLDS = np.arange(0.1, 0.61, 0.02).round(2)
MEMBRANE_THRESHOLDS = np.arange(0.2, 0.71, 0.05).round(2)
_F1_TOLERANCE = 0.003
_SEED = 1 << 32


class ValidationScores(NamedTuple):
    """How well a network does, with the thresholds that were chosen for it."""

    centre_threshold: float
    centre_f1: float
    membrane_threshold: float
    membrane_f1: float  # of pixels
    class_recall: float  # the mean over the classes
    outline_overlap: float  # intersection over union, of true masks with the outlines around their centres

    @property
    def merit(self) -> float:
        """The one figure by which checkpoints are compared."""
        return 3 * self.centre_f1 + self.membrane_f1 + self.class_recall + self.outline_overlap


def validation_crops(sets: FieldSets, count: int) -> list[SimulatedCrop]:
    """Restained crops of real tissue, the same for every run."""
    shares = {name: SOURCE_SHARES[name] for name in sets}
    chances = (Chance(_SEED, number) for number in range(count))
    return [simulate(sets, chance.pick(shares), chance.pick(MARKER_SHARES), chance) for chance in chances]


def _lowest_near_best(tallies: np.ndarray, thresholds: np.ndarray) -> tuple[float, float]:
    """The lowest threshold whose F1 is close to the best, and that F1, from rows of (right, found, true).

    F1 is flat around its best, and a network is less sure on real slides than on the simulator's.
    """
    f1 = 2 * tallies[:, 0] / np.maximum(tallies[:, 1] + tallies[:, 2], 1)
    row = np.argmax(f1 >= f1.max() - _F1_TOLERANCE)
    return float(thresholds[row]), float(f1[row])


def validate(network: CellNetwork, crops: list[SimulatedCrop]) -> ValidationScores:
    """Score a network on simulated crops, finding nuclei as the detector does."""
    centre_tallies = np.zeros((len(CENTRE_THRESHOLDS), 3))
    membrane_tallies = np.zeros((len(MEMBRANE_THRESHOLDS), 3))
    confusion = np.zeros((len(CELL_CLASSES), len(CELL_CLASSES)))
    overlaps = []
    for crop in crops:
        maps = maps_of_image(network, crop.pixels, crop.glass)
        truth = crop.nuclei[crop.nuclei.near_crop(0)]
        centres, _, heights = nuclei_in_maps(maps, CENTRE_THRESHOLDS[0])
        for tally, threshold in zip(centre_tallies, CENTRE_THRESHOLDS, strict=True):
            found = centres[heights > threshold]
            right = paired(found, truth.centres, NEAR / NETWORK_MPP)[0]
            wrong = np.delete(found, right, axis=0).astype(int)
            excused = int(np.count_nonzero(crop.unsure[tuple(wrong.T)]))
            tally += len(right), len(found) - excused, len(truth)

        membrane = maps.outputs["membrane"][0]
        wanted = cv2.resize(crop.membrane.astype(np.float32), membrane.shape, interpolation=cv2.INTER_AREA) > 0.5
        for tally, threshold in zip(membrane_tallies, MEMBRANE_THRESHOLDS, strict=True):
            tally += (membrane[wanted] > threshold).sum(), (membrane > threshold).sum(), wanted.sum()

        classed = truth[truth.classes != UNCLASSED]
        np.add.at(confusion, (classed.classes, maps.at("classes", classed.centres).argmax(axis=1)), 1)
        masked = truth[truth.classes == UNCLASSED]
        areas = np.stack([masked.rays, maps.at("rays", masked.centres)]) ** 2
        overlaps += list(areas.min(axis=0).sum(axis=1) / areas.max(axis=0).sum(axis=1))
    return ValidationScores(
        *_lowest_near_best(centre_tallies, CENTRE_THRESHOLDS),
        *_lowest_near_best(membrane_tallies, MEMBRANE_THRESHOLDS),
        float(np.mean(confusion.diagonal() / np.maximum(confusion.sum(axis=1), 1))),
        float(np.sum(overlaps) / max(len(overlaps), 1)),
    )
