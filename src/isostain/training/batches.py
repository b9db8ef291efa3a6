"""The batches of a run, each of which depends only on the seed and its step."""

from functools import lru_cache
from typing import Literal

import numpy as np

from .chance import Chance
from .sets import POINT_SET, FieldSets
from .shapes import TUMOUR
from .simulator import LATE_MARKER_SHARES, MARKER_SHARES, SOURCE_SHARES, simulate
from .targets import TrainingPair, training_pair, turned

_FRESH = 3  # crops that are simulated for each step
_DELAYS = (0, 53, 131, 239)  # steps after which each is shown again, turned: to simulate costs more than to learn
BATCH_SIZE = _FRESH * len(_DELAYS)
_FIRST_LATE_CROP = _FRESH * (13_000 + max(_DELAYS))  # diffuse nuclear stain is shown from step 13,000
_OUTLINING_SOURCES = {**SOURCE_SHARES, POINT_SET: 25, "tnbc": 18, "nuinsseg": 22}
_OUTLINING_MARKERS = {"H&E": 60, "nuclear": 25, "membrane": 15}
_CLASS_SOURCES = {POINT_SET: 62, "drawn": 23, "flat": 15}
_TUMOUR_WEIGHT = 2.0  # tumour nuclei shrink and lose their cytoplasm in IHC, and then look like other cells
_DIAGRAM_WEIGHT = 5.0  # without it, the plain discs of a diagram pass for lymphocytes


class BatchSource:
    """Batches of simulated crops for one stage of a run. Those for "outlines" are mostly plain H&E with true masks."""

    def __init__(self, sets: FieldSets, seed: int, stage: Literal["outlines", "all", "classes"] = "all") -> None:
        self.sets = sets
        self.seed = seed
        self.stage = stage
        self._pair = lru_cache(2 * _FRESH * max(_DELAYS))(self._simulated)

    def _simulated(self, number: int) -> TrainingPair:
        chance = Chance(self.seed, number)
        source = chance.pick(
            {"outlines": _OUTLINING_SOURCES, "all": SOURCE_SHARES, "classes": _CLASS_SOURCES}[self.stage]
        )
        markers = MARKER_SHARES if number < _FIRST_LATE_CROP else LATE_MARKER_SHARES
        marker = chance.pick(_OUTLINING_MARKERS if self.stage == "outlines" else markers)
        if self.stage == "outlines" and source == POINT_SET:
            marker = "H&E"
        pair = training_pair(simulate(self.sets, source, marker, chance))
        if self.stage == "classes":
            pair.class_weights[pair.classes == TUMOUR] *= _TUMOUR_WEIGHT * (_DIAGRAM_WEIGHT if source == "flat" else 1)
        return pair

    def batch(self, step: int) -> TrainingPair:
        """The pairs of one step, stacked."""
        pairs = []
        for showing, delay in enumerate(_DELAYS):
            first = _FRESH * (step + max(_DELAYS) - delay)
            for number in range(first, first + _FRESH):
                pairs.append(turned(self._pair(number), (number + 3 * showing) % 8))
        return TrainingPair(*map(_stacked, zip(*pairs, strict=True)))


def _stacked(planes: tuple[np.ndarray, ...]) -> np.ndarray:
    return np.stack(planes, out=np.empty((len(planes), *planes[0].shape), planes[0].dtype))
