"""Where tumour is, from the density of the cells that the network calls tumour."""

import numpy as np

from .features import smooth

SPREAD = 16.0  # µm: σ of the neighbourhood that cells are counted in
LEAST_DENSITY = 600.0  # tumour cells per mm²


def tumour_excess(tumour: np.ndarray, others: np.ndarray, side: float) -> np.ndarray:
    """The tumour cells per mm² that each square's neighbourhood has to spare. Above 0 the square is tumour.

    Parameters
    ----------
    tumour, others : (y, x) arrays
        How many tumour cells, and how many other cells, each square holds.
    side : float
        The side of a square in µm.

    Returns
    -------
    (y, x) float32 array
    """
    balance = (tumour - others).astype(np.float32)
    return smooth(balance, SPREAD / side) * np.float32(1e6 / side**2) - np.float32(LEAST_DENSITY)
