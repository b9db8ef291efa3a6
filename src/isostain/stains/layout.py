"""A coarse map of where a slide's tissue and stains lie, by which sections of one block know each other."""

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from ..base.values import Pixels, Value


class TissueLayout(Value):
    """A map of at most 128 cells across, far too coarse to show a cell of the tissue.

    Attributes
    ----------
    width : int
        Cells in a row.
    cells : (n, 3) uint8 array
        Row by row: the share of tissue, and the mean amount of each stain. Each is scaled so that its largest is 255,
        so the strength of the staining plays no part.
    cell_px : float
        The side of a cell in the slide's pixels.
    """

    width: int = Field(ge=1, le=1024)
    cells: Pixels
    cell_px: float = Field(gt=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if len(self.cells) % self.width or not self.cells[:, 0].any() or len(self.cells) > 1024 * self.width:
            raise ValueError("the cells must fill whole rows, and hold tissue")
        return self

    @property
    def maps(self) -> np.ndarray:
        """The cells as an image (y, x, 3) from 0 to 1."""
        return self.cells.reshape(-1, self.width, 3) / np.float32(255)
