"""From a checkpoint to the file that is shipped."""

import tempfile
from pathlib import Path

import numpy as np
import onnx
from onnxruntime.quantization import CalibrationDataReader, QuantFormat, QuantType, quantize_static

from ..learning.network_layout import network_input
from .chance import Chance
from .sets import FieldSets
from .simulator import MARKER_SHARES, SOURCE_SHARES, SimulatedCrop, simulate

_SEED = (1 << 32) + 1
_CALIBRATION_CROPS = 48


class _CropReader(CalibrationDataReader):
    def __init__(self, crops: list[SimulatedCrop]) -> None:
        self._inputs = ({"image": network_input(crop.pixels, crop.glass)} for crop in crops)

    def get_next(self) -> dict[str, np.ndarray] | None:
        return next(self._inputs, None)


def calibration_crops(sets: FieldSets) -> list[SimulatedCrop]:
    """Crops of every kind, which show the range of each layer's values."""
    chances = (Chance(_SEED, number) for number in range(_CALIBRATION_CROPS))
    return [simulate(sets, chance.pick(SOURCE_SHARES), chance.pick(MARKER_SHARES), chance) for chance in chances]


def quantised(checkpoint: Path, crops: list[SimulatedCrop]) -> bytes:
    """An ONNX file with its inner layers in 8-bit integers, which run nearly twice as fast."""
    # The first layer is slower in integers, and the last functions lose too much.
    nodes = [node.name for node in onnx.load(checkpoint).graph.node]
    floating = [name for name in nodes if "/down2/" in name or not name.startswith("/network/")]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "quantised.onnx"
        quantize_static(
            checkpoint,
            path,
            _CropReader(crops),
            quant_format=QuantFormat.QDQ,
            per_channel=True,
            reduce_range=True,  # with 7-bit weights no sum overflows on processors without VNNI
            activation_type=QuantType.QUInt8,
            weight_type=QuantType.QInt8,
            nodes_to_exclude=floating,
        )
        return path.read_bytes()


def with_metadata(weights: bytes, metadata: dict[str, str]) -> bytes:
    model = onnx.load_from_string(weights)
    onnx.helper.set_model_props(model, metadata)
    return model.SerializeToString()
