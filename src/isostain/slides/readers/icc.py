"""Embedded ICC profiles: naming them, and converting their pixels to sRGB."""

import hashlib
import io
from functools import lru_cache
from typing import Any

import numpy as np

from ...base.errors import IsostainError
from ..level import UNSCANNED
from .stored import PlaneAddress, reopen_image

HEADER_BYTES = 128  # it holds the date, which differs between copies of one profile


def profile_name(profile: bytes | None) -> str:
    """The description of a profile and a digest of its content, for descriptions are often as vague as "sRGB"."""
    if not profile:
        return ""
    from PIL import ImageCms

    try:
        description = ImageCms.ImageCmsProfile(io.BytesIO(profile)).profile.profile_description or "unnamed"
    except (OSError, ValueError):
        description = "unreadable"
    return f"{description.strip()[:60]} ({hashlib.sha256(profile[HEADER_BYTES:]).hexdigest()[:8]})"


class ToSrgb:
    """Converts RGB pixels. A profile can be megabytes, so another process reads it from the file."""

    def __init__(self, address: PlaneAddress, name: str) -> None:
        self.address = address
        self.name = name
        _transform(address, name)

    def __call__(self, pixels: np.ndarray) -> np.ndarray:
        from PIL import Image

        converted = np.array(_transform(self.address, self.name).apply(Image.fromarray(pixels)))
        converted[(pixels[..., 0] & pixels[..., 1] & pixels[..., 2]) == UNSCANNED] = UNSCANNED
        return converted


@lru_cache(maxsize=8)
def _transform(address: PlaneAddress, _name: str) -> Any:
    """The name is part of the cache's key, so that a file that was replaced gets its own transform."""
    from PIL import ImageCms

    profile = io.BytesIO(reopen_image(address).read_icc() or b"")
    try:
        return ImageCms.buildTransform(profile, ImageCms.createProfile("sRGB"), "RGB", "RGB")
    except ImageCms.PyCMSError as error:
        raise IsostainError(
            f"The ICC profile of {address.path.name} cannot be applied ({error}). Open the slide without it."
        ) from error
