"""The detectors that come with the package."""

from collections.abc import Callable

from .detectors import Detection, Detector
from .network import NetworkDetector
from .rings import FauziDetector, RingDetector

BUILT_IN: dict[str, Callable[[Detection], Detector]] = {
    "network": NetworkDetector,
    "rings": RingDetector,
    "fauzi": FauziDetector,
}


def built_in_detector(settings: Detection) -> Detector:
    return BUILT_IN[settings.method](settings)
