"""A profile: the glass, the stain colours and the stain amounts of one slide or batch."""

import json
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

import numpy as np
from pydantic import Field, model_validator

from ..base.errors import IsostainError
from ..base.values import Floats, Pixels, Saved
from .dyes import NAMES, Stains, basis, darkness_table, degrees

if TYPE_CHECKING:
    import pandas as pd

NO_PIXELS = np.empty((0, 3), np.uint8)


class Profile(Saved):
    """How one slide or batch is stained.

    Attributes
    ----------
    white : (3,) array
        RGB of the glass.
    vectors : (3, 3) array
        Unit rows in log10 SDA: haematoxylin, the second stain, and their cross product.
    absent : tuple of str
        Stains that were not found. Their vectors are the textbook's.
    notes : tuple of str
        What a reader of the numbers should know.
    pixels, held_out : (n, 3) arrays
        Tissue colours for fitting intensities, and others for checking the fit. They are single pixels from all over
        the tissue and show no structure.
    coverage : float
        The share of the tissue that the sampled crops cover; 1 for a TMA, whose every core is sampled.
    """

    kind = "profile"

    stains: Stains = "H-DAB"
    method: str = "macenko"
    white: Floats
    vectors: Floats
    absent: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()
    pixels: Pixels = NO_PIXELS
    held_out: Pixels = NO_PIXELS
    coverage: float = Field(1, ge=0, le=1)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.white.shape != (3,) or self.white.min() < 1 or self.white.max() > 255:
            raise ValueError("the glass must be three values from 1 to 255")
        if self.vectors.shape != (3, 3) or np.abs(np.linalg.norm(self.vectors, axis=1) - 1).max() > 1e-3:
            raise ValueError("the vectors must be three rows of length one")
        if abs(np.linalg.det(self.vectors)) < 0.02:
            raise ValueError("the vectors must differ in colour")
        return self

    @property
    def names(self) -> tuple[str, str]:
        return NAMES[self.stains]

    @cached_property
    def colours(self) -> "Profile":
        """The profile without its pixels: all that applying or scoring needs."""
        return self.replace(pixels=NO_PIXELS, held_out=NO_PIXELS)

    @cached_property
    def unmixing(self) -> np.ndarray:
        return np.linalg.inv(self.vectors)

    @cached_property
    def amount_table(self) -> np.ndarray:
        """What each value of each channel adds to the two stains, (3, 256, 2). Above the glass it adds nothing."""
        return np.ascontiguousarray(darkness_table(self.white).clip(0).T[:, :, None] * self.unmixing[:, None, :2])

    def amounts(self, pixels: np.ndarray) -> np.ndarray:
        """Amounts (n, 3) of pixels (n, 3) as a transform sees them, with no clamping at the glass."""
        return np.asarray(darkness_table(self.white).T.take(pixels + np.arange(0, 768, 256)) @ self.unmixing)

    @property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        table = pd.DataFrame(np.vstack([self.vectors, self.white]), columns=["red", "green", "blue"])
        table.insert(0, "stain", [*self.names, "residual", "glass"])
        return table.assign(absent=table.stain.isin(self.absent))

    def to_qupath(self, name: str | None = None) -> str:
        """The string that QuPath's ``setColorDeconvolutionStains`` takes."""
        values = [" ".join(f"{value:.5f}" for value in vector) for vector in self.vectors]
        return json.dumps(
            {
                "Name": name or f"{self.stains} isostain",
                "Stain 1": "Hematoxylin",
                "Values 1": values[0],
                "Stain 2": "DAB" if self.stains == "H-DAB" else "Eosin",
                "Values 2": values[1],
                "Background": " ".join(f"{value:.0f}" for value in self.white),
            }
        )

    @classmethod
    def from_qupath(cls, text: str) -> "Profile":
        """A profile from QuPath's stain string, alone or inside the script line that sets it."""
        try:
            saved: dict[str, Any] = json.loads(text[text.index("{") : text.rindex("}") + 1])
            fields = {key.strip().lower(): str(value).strip() for key, value in saved.items()}
            names = [fields[f"stain {n}"].lower().replace("haem", "hem") for n in (1, 2)]
            *pair, white = (np.array(fields[key].split(), float) for key in ("values 1", "values 2", "background"))
            if any(each.shape != (3,) for each in (*pair, white)) or degrees(*pair) < 1:
                raise ValueError
        except (KeyError, ValueError):
            raise IsostainError(
                "This is not a QuPath stain string: it needs Stain 1, Values 1, Stain 2, Values 2 and Background, "
                "with three numbers each. Copy it from QuPath's workflow."
            ) from None
        if names[1] == "hematoxylin":
            names, pair = names[::-1], pair[::-1]
        if names not in (["hematoxylin", "dab"], ["hematoxylin", "eosin"]):
            raise IsostainError(
                f"The stains {fields['stain 1']} and {fields['stain 2']} are not supported. Use H-DAB or H&E vectors."
            )
        stains = "H-DAB" if names[1] == "dab" else "H&E"
        return cls(stains=stains, method="qupath", white=white, vectors=basis(np.array(pair)))

    def __repr__(self) -> str:
        vectors = ", ".join(
            f"{name} {'absent' if name in self.absent else vector.round(3).tolist()}"
            for name, vector in zip(self.names, self.vectors, strict=False)
        )
        return f"<Profile {self.stains} ({self.method}): glass {self.white.round().astype(int).tolist()}, {vectors}>"

    __str__ = __repr__
