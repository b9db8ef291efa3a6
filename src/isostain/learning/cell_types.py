"""Which classes of nuclei are tumour cells."""

import re
from collections.abc import Sequence

import numpy as np

TUMOUR = "tumour"
TUMOUR_NAMES = re.compile(r"(tumou?r|cancer(ous)?|carcinoma|malignant|neoplastic)( (cells?|nuclei|nucleus))?(:.*)?")


def is_tumour(name: str) -> bool:
    """Whether a class stands for tumour cells, as Tumor, "Tumor: Invasive" and cancerous do."""
    return bool(TUMOUR_NAMES.fullmatch(name.strip().casefold()))


def countable_classes(classes: tuple[str, ...], knows_tumour: bool) -> tuple[str, ...]:
    """Some classes, with tumour added if the tumour cells are known apart from them."""
    return (*classes, TUMOUR) if knows_tumour and not any(map(is_tumour, classes)) else classes


def tumour_of(label: np.ndarray, classes: Sequence[str]) -> np.ndarray | None:
    """Which nuclei have a class of tumour cells; None if there is no such class."""
    named = np.array([is_tumour(name) for name in classes], bool)
    return named[label] if named.any() else None
