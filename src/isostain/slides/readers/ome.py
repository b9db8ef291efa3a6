"""What OME-XML (schema 2016-06) says of a file's images."""

import json
from typing import Any, NamedTuple
from xml.etree.ElementTree import Element

from ..safe_xml import parse_xml
from .channels import DeclaredChannel, rgb_bands
from .stored import NOTES_KEY, PixelSize, stated_mpp


class OmeImage(NamedTuple):
    name: str
    shape: tuple[int, int]
    pixel_size: PixelSize
    bands: tuple[int, ...]
    notes: dict[str, Any]


def ome_images(xml: str | bytes, file_name: str) -> list[OmeImage]:
    root = parse_xml(xml, file_name)
    entries = root.iterfind(f".//{{*}}MapAnnotation[@Namespace='{NOTES_KEY}']//{{*}}M")
    notes = {entry.attrib["K"]: json.loads(entry.text or "null") for entry in entries}
    return [
        OmeImage(
            name=image.get("Name", ""),
            shape=(int(pixels.attrib["SizeY"]), int(pixels.attrib["SizeX"])),
            pixel_size=(_physical_size(pixels, "Y"), _physical_size(pixels, "X")),
            bands=rgb_bands([_channel(each) for each in pixels.iterfind("{*}Channel")]),
            notes=notes,
        )
        for image in root.iterfind("{*}Image")
        for pixels in image.iterfind("{*}Pixels")
    ]


def _physical_size(pixels: Element, axis: str) -> float | None:
    return stated_mpp(pixels.get(f"PhysicalSize{axis}"), pixels.get(f"PhysicalSize{axis}Unit", "µm"))


def _channel(channel: Element) -> DeclaredChannel:
    """A colour is red, green, blue and alpha, packed into a signed 32-bit number."""
    packed = int(channel.get("Color", "-1")) & 0xFFFFFFFF
    return DeclaredChannel(channel.get("Name", ""), tuple(packed.to_bytes(4)[:3]))
