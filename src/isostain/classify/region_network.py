"""A segmentation network in an ONNX file, in place of a taught region model."""

from pathlib import Path
from typing import Any

import cv2
import numpy as np
from pydantic import Field

from ..base.errors import IsostainError
from ..base.files import PathLike
from ..base.values import Value
from ..learning.features import read_mirrored
from ..learning.onnx_sessions import open_session
from ..slides.level import Level, Window, block_means
from ..slides.slide import Slide
from ..stains.dyes import Stains, darkness, norm
from .region_features import CELL, TOLERANCE, model_level, pixels_of, tissue_cells

FREE_SIDE = 512  # for a network that takes any size


class Network(Value):
    """A network from RGB (1, 3, y, x) to a score for each class (1, classes, y, x). Channels may also come last.

    Attributes
    ----------
    path : Path
        The ONNX file.
    stains : {"H-DAB", "H&E"} or None
        The stains that it was trained on, if it must not be used on others.

    Examples
    --------
    With a network of your own in ``tumour.onnx``:

    >>> network = iso.Network.open("tumour.onnx", classes=["stroma", "tumour"], mpp=1.0)
    >>> iso.find_regions("Ki67/case-02_a.ome.tif", network).classes
    ('stroma', 'tumour')
    """

    path: Path
    classes: tuple[str, ...] = Field(
        min_length=2, max_length=255, title="Classes", description="In the output's order."
    )
    mpp: float = Field(ge=0.05, le=50, title="µm per pixel", description="The pixel size that it was trained at.")
    mean: tuple[float, float, float] = Field((0, 0, 0), title="Mean", description="Subtracted from RGB of 0 to 1.")
    std: tuple[float, float, float] = Field((1, 1, 1), title="Spread", description="What RGB is then divided by.")
    stains: Stains | None = None

    @classmethod
    def open(cls, path: PathLike, **given: object) -> "Network":
        """Fields that are not given come from the file's metadata, where lists are separated by commas."""
        path = Path(path).expanduser().absolute()
        stated = _session(path).get_modelmeta().custom_metadata_map
        fields: dict[str, Any] = {key: stated[key] for key in ("mpp", "stains") if key in stated}
        for key in stated.keys() & {"classes", "mean", "std"}:
            fields[key] = [each.strip() for each in stated[key].split(",")]
        fields |= given
        if missing := [key for key in ("classes", "mpp") if key not in fields]:
            raise IsostainError(
                f"{path.name} does not state its {' or '.join(missing)}. "
                "Add that to its metadata, or give it to Network.open."
            )
        network = cls(path=path, **fields)
        if len(set(network.classes)) < len(network.classes) or min(network.std) <= 0:
            raise IsostainError(f"{path.name} needs distinct class names and a positive std. Correct them.")
        return network

    def _layout(self) -> tuple[bool, int]:
        """Whether channels come last, and the side of the square that the network takes."""
        inputs = _session(self.path).get_inputs()
        shape = inputs[0].shape
        if len(inputs) == 1 and len(shape) == 4 and 3 in (shape[1], shape[3]):
            last = shape[1] != 3
            sides = {each for each in (shape[1:3] if last else shape[2:]) if isinstance(each, int)} or {FREE_SIDE}
            side = sides.pop()
            if not sides and 4 * CELL <= side <= 4096 and side % CELL == 0:
                return last, side
        raise IsostainError(
            f"{self.path.name} takes an input shaped {shape}. Export it with one RGB input, "
            f"of any size or a square whose side is a multiple of {CELL} from {4 * CELL} to 4096."
        )

    @property
    def side(self) -> int:
        """The pixels that are classified in one go. An eighth of the input on each side is only context."""
        whole = self._layout()[1] // CELL
        return CELL * (whole - 2 * max(1, whole // 8))

    def level_of(self, slide: Slide) -> Level:
        """The slide as `classify` takes it."""
        return model_level(slide, self.mpp, "Finding regions", TOLERANCE)

    def classify(self, level: Level, white: np.ndarray, cells: Window) -> np.ndarray:
        """The class of each of a window's cells, from 1; 0 is glass."""
        (last, whole) = self._layout()
        session = _session(self.path)
        core = self.side // CELL
        outer = next(cells.tiles(core, core))[2].grown((whole // CELL - core) // 2)
        pixels = read_mirrored(level, pixels_of(outer))
        image = ((pixels / np.float32(255) - self.mean) / self.std).astype(np.float32)[None]
        try:
            scores = session.run(None, {session.get_inputs()[0].name: image if last else image.transpose(0, 3, 1, 2)})[
                0
            ]
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise IsostainError(f"{self.path.name} failed: {error} Export it to take float32 RGB.") from error
        if np.ndim(scores) != 4 or scores.shape[3 if last else 1] != len(self.classes):
            raise IsostainError(
                f"{self.path.name} gives an output shaped {np.shape(scores)}, not a map for each of its "
                f"{len(self.classes)} classes. Check the classes, or export it without its argmax."
            )
        maps = (scores[0].transpose(2, 0, 1) if last else scores[0]).astype(np.float32)
        if whole % maps.shape[1] or maps.shape[1] != maps.shape[2]:
            raise IsostainError(f"{self.path.name} crops its output. Export a network that pads its convolutions.")
        votes = [cv2.resize(each, outer.shape, interpolation=cv2.INTER_AREA) for each in maps]
        tissue = tissue_cells(norm(block_means(darkness(pixels, white), CELL)))
        return np.asarray((np.argmax(votes, axis=0) + 1) * tissue, np.uint8)[cells.within(outer)]


def _session(path: Path) -> Any:
    return open_session(path, path.name)
