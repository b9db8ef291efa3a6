"""The network, and its export to ONNX."""

import copy
import io
import warnings
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn import functional

from ..learning.network_layout import CELL_CLASSES, NETWORK_RAYS

USUAL_RAY = 7.0  # pixels; the network gives the logarithm of a ray over this
OUTPUTS = ("centres", "membrane", "nucleus", "rays", "classes", "features", "context")


class RawOutputs(NamedTuple):
    """What the network gives before its sigmoids, exponential and softmax."""

    maps: Tensor
    rays: Tensor
    classes: Tensor
    features: Tensor
    context: Tensor


def _block(inputs: int, outputs: int, size: int = 3, stride: int = 1, dilation: int = 1) -> nn.Sequential:
    padding = dilation * ((size - 1) // 2)
    convolution = nn.Conv2d(inputs, outputs, size, stride, padding, dilation, bias=False)
    return nn.Sequential(convolution, nn.BatchNorm2d(outputs, momentum=0.02), nn.ReLU(inplace=True))


def _doubled(maps: Tensor) -> Tensor:
    return functional.interpolate(maps, scale_factor=2.0, mode="nearest")


class CellUNet(nn.Module):
    """A small U-Net. A layer's name ends in its stride. Channels come in sixteens, which ONNX Runtime runs fastest."""

    def __init__(self) -> None:
        super().__init__()
        self.down2 = _block(3, 16, size=4, stride=2)
        self.down4 = nn.Sequential(_block(16, 32, stride=2), _block(32, 32))
        self.down8 = nn.Sequential(_block(32, 48, stride=2), _block(48, 48))
        self.down16 = _block(48, 80, stride=2)
        self.near16 = _block(80, 80)
        self.far16 = _block(80, 80, dilation=2)
        self.narrow16 = _block(80, 48, size=1)
        self.up8 = _block(48, 48)
        self.narrow8 = _block(48, 32, size=1)
        self.up4 = _block(32, 32)
        self.narrow4 = _block(32, 16, size=1)
        self.up2 = _block(16, 16)
        self.maps2 = nn.Conv2d(16, 3, 1)
        self.rays4 = nn.Conv2d(32, NETWORK_RAYS, 1)
        self.classes4 = nn.Conv2d(32, len(CELL_CLASSES), 1)
        self.classes8 = nn.Conv2d(48, len(CELL_CLASSES), 1)
        self.maps2.bias = nn.Parameter(torch.full((3,), -2.5))

    def forward(self, image: Tensor) -> RawOutputs:
        """The outputs for images of (count, 3, height, width)."""
        at2 = self.down2(image)
        at4 = self.down4(at2)
        at8 = self.down8(at4)
        at16 = self.down16(at8)
        at16 = at16 + self.near16(at16)
        at16 = at16 + self.far16(at16)
        context = self.narrow16(at16)
        at8 = self.up8(at8 + _doubled(context))
        at4 = self.up4(at4 + _doubled(self.narrow8(at8)))
        at2 = self.up2(at2 + _doubled(self.narrow4(at4)))
        classes = self.classes4(at4) + _doubled(self.classes8(at8))
        return RawOutputs(self.maps2(at2), self.rays4(at4), classes, at4, context)


class FinishedNetwork(nn.Module):
    """A copy of a network that gives the outputs of the shipped file, in the order of `OUTPUTS`."""

    def __init__(self, network: CellUNet) -> None:
        super().__init__()
        self.network = copy.deepcopy(network)
        self.eval()

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        """The outputs for images of (count, 3, height, width)."""
        raw = self.network(image)
        maps = torch.sigmoid(raw.maps).split(1, dim=1)
        rays = USUAL_RAY * torch.exp(raw.rays)
        odds = torch.exp(raw.classes.clamp(-30, 30))
        return (*maps, rays, odds / odds.sum(dim=1, keepdim=True), raw.features, raw.context)


def as_onnx(network: CellUNet) -> bytes:
    """The contents of an ONNX file that takes one image of any size."""
    buffer = io.BytesIO()
    axes = {name: {2: f"{name}_height", 3: f"{name}_width"} for name in ("image", *OUTPUTS)}
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):
        torch.onnx.export(
            FinishedNetwork(network),
            (torch.zeros(1, 3, 64, 64),),
            buffer,
            input_names=["image"],
            output_names=list(OUTPUTS),
            dynamic_axes=axes,
            opset_version=17,
            dynamo=False,
        )
    return buffer.getvalue()
