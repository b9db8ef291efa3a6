"""PNG and JPEG images, which are decoded whole."""

from pathlib import Path

import numpy as np
from PIL import ImageFile, JpegImagePlugin, PngImagePlugin

from ...base.errors import IsostainError
from ...base.values import digest
from ..arrays import ArrayLevel, as_rgb8
from ..slide import Slide
from .stored import check_untiled, stated_mpp


def read(path: Path) -> Slide:
    with path.open("rb") as file:
        is_png = file.read(4) == b"\x89PNG"
    # Image.open would apply Pillow's own, lower limit on size.
    image: ImageFile.ImageFile = (PngImagePlugin.PngImageFile if is_png else JpegImagePlugin.JpegImageFile)(path)
    with image:
        check_untiled(image.height, image.width, path)
        if image.mode not in ("RGB", "RGBA", "P", "CMYK"):
            raise IsostainError(f"{path.name} is a greyscale image. Stains can only be told apart in an RGB image.")
        mode = "RGBA" if image.has_transparency_data else "RGB"
        level = ArrayLevel(np.asarray(image if image.mode == mode else image.convert(mode)))
        dpi = image.info.get("dpi", (0,))[0]
    level.token = digest(str(path.resolve()), path.stat().st_size, path.stat().st_mtime_ns)
    return Slide.of(as_rgb8([level], path.name), mpp=stated_mpp(25400 / dpi) if dpi else None)
