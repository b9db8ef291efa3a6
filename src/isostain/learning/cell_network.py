"""The cell network, or a user's own with the same layout, and the maps that it gives."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cache, cached_property
from pathlib import Path

import numpy as np

from ..base.errors import IsostainError
from ..base.files import PathLike
from ..slides.level import Level, Window, in_blocks
from .network_layout import NETWORK_FILE, NETWORK_HALO, NETWORK_MPP, NETWORK_MULTIPLE, network_input
from .onnx_sessions import open_session

MOST_WEIGHT_BYTES = 1 << 29
MOST_HALO = 512


@dataclass(frozen=True, eq=False)
class NetworkMaps:
    """What a network gave for a window of a level.

    Attributes
    ----------
    window : Window
        The pixels that the maps cover.
    outputs : dict
        For each output's name an array (channels, y, x), which may be coarser than the pixels.
    """

    window: Window
    outputs: Mapping[str, np.ndarray]

    def stride(self, name: str) -> int:
        """The pixels across one element of an output."""
        return int(self.window.shape[0] // self.outputs[name].shape[1])

    def over(self, name: str, window: Window) -> np.ndarray:
        """An output (channels, y, x) over any window whose edges lie on its grid. It is 0 beyond the maps."""
        stride = self.stride(name)
        wanted = Window(*(edge // stride for edge in window))
        held = Window(*(edge // stride for edge in self.window))
        shared = wanted.overlap(held)
        values = np.zeros((len(self.outputs[name]), *wanted.shape), np.float32)
        values[:, *shared.within(wanted)] = self.outputs[name][:, *shared.within(held)]
        return values

    def at(self, name: str, points: np.ndarray) -> np.ndarray:
        """An output (n, channels) at (y, x) points of the level, interpolated bilinearly."""
        values = self.outputs[name]
        last = np.subtract(values.shape[1:], 1)
        place = ((points - self.window[:2]) / self.stride(name) - 0.5).clip(0, last)
        before = place.astype(int)
        top, left = before.T
        bottom, right = np.minimum(before + 1, last).T
        down, across = (place - before).astype(np.float32).T
        upper = values[:, top, left] * (1 - across) + values[:, top, right] * across
        lower = values[:, bottom, left] * (1 - across) + values[:, bottom, right] * across
        return np.ascontiguousarray((upper * (1 - down) + lower * down).T)


@dataclass(frozen=True)
class CellNetwork:
    """The content of an ONNX file that is laid out as `network_layout` says."""

    weights: bytes = field(repr=False)
    name: str

    @classmethod
    def open(cls, path: PathLike) -> "CellNetwork":
        path = Path(path).expanduser()
        try:
            if path.stat().st_size > MOST_WEIGHT_BYTES:
                raise IsostainError(f"{path.name} is over {MOST_WEIGHT_BYTES >> 20} MB, the limit. Use a smaller one.")
            return cls(path.read_bytes(), path.name)
        except OSError as error:
            raise IsostainError(f"Cannot read {path.name}: {error.strerror}. Check the path.") from error

    @classmethod
    def stored(cls, array: np.ndarray) -> "CellNetwork":
        """The network that a model holds as `array`."""
        return cls(array.tobytes(), "the model's network")

    @property
    def array(self) -> np.ndarray:
        """The file as bytes, for a model to hold."""
        return np.frombuffer(self.weights, np.uint8)

    @cached_property
    def output_names(self) -> tuple[str, ...]:
        return tuple(each.name for each in open_session(self.weights, self.name).get_outputs())

    @cached_property
    def metadata(self) -> dict[str, str]:
        return dict(open_session(self.weights, self.name).get_modelmeta().custom_metadata_map)

    def stated(self, key: str, default: float, least: float, most: float) -> float:
        """A number in the file's metadata."""
        try:
            value = float(self.metadata.get(key, default))
        except ValueError:
            value = np.nan
        if not least <= value <= most:
            raise IsostainError(
                f"{self.name} states its {key} as {self.metadata[key]}. Give a number from {least:g} to {most:g}."
            )
        return value

    @property
    def mpp(self) -> float:
        """The µm per pixel of its input."""
        return self.stated("mpp", NETWORK_MPP, 0.1, 2)

    @property
    def halo(self) -> int:
        """The pixels around a window that its outputs there depend on."""
        return NETWORK_MULTIPLE * int(np.ceil(self.stated("halo", NETWORK_HALO, 0, MOST_HALO) / NETWORK_MULTIPLE))

    @property
    def centre_threshold(self) -> float:
        """The least height of a nucleus's peak in its output `centres`."""
        return self.stated("centre_threshold", 0.5, 0.001, 0.999)

    @property
    def classes(self) -> tuple[str, ...]:
        """The names of the channels of its output `classes`."""
        if "classes" not in self.output_names:
            return ()
        if not self.metadata.get("classes"):
            raise IsostainError(f"{self.name} does not state its classes. Add them to its metadata, with commas.")
        return tuple(each.strip() for each in self.metadata["classes"].split(","))

    def maps(self, pixels: np.ndarray, window: Window, glass: np.ndarray) -> NetworkMaps:
        """Every output for the RGB `pixels` of a window that `network_window` gave."""
        session = open_session(self.weights, self.name)
        try:
            outputs = session.run(None, {session.get_inputs()[0].name: network_input(pixels, glass)})
        except Exception as error:  # onnxruntime's errors share no narrower base
            raise IsostainError(f"{self.name} failed: {error} Export it to take float32 RGB of any size.") from error
        fitting = [(window.shape[0] // stride, window.shape[1] // stride) for stride in (1, 2, 4, 8, 16)]
        for name, values in zip(self.output_names, outputs, strict=True):
            if np.shape(values)[2:] not in fitting:
                raise IsostainError(
                    f"{self.name} gives {name} shaped {np.shape(values)} for {window.shape} pixels. "
                    "Export maps (1, channels, y, x) that cover the input at a stride of 1, 2, 4, 8 or 16."
                )
        return NetworkMaps(window, {name: each[0] for name, each in zip(self.output_names, outputs, strict=True)})


def network_window(level: Level, wanted: Window) -> Window:
    """The window that a network is shown. It stops at the slide's edge, so that every tile sees the same edge."""
    return in_blocks(wanted.overlap(level.whole), NETWORK_MULTIPLE)


def is_cell_network(path: Path) -> bool:
    """Whether an ONNX file has the outputs of the network in the package."""
    outputs = {each.name for each in open_session(path, path.name).get_outputs()}
    return outputs >= {"centres", "nucleus", "classes", "context"}


@cache
def shipped_network() -> CellNetwork:
    """The network that comes with the package."""
    return CellNetwork.open(NETWORK_FILE)
