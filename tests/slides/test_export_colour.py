import io

import numpy as np
import openslide
import pytest
import tifffile
from PIL import Image, JpegImagePlugin

import isostain as iso


@pytest.fixture(scope="module")
def membranes():
    """Brown lines of one pixel on pale blue."""
    image = np.full((600, 600, 3), (205, 210, 230), np.uint8)
    image[:, ::7] = 150, 100, 60
    return image


@pytest.mark.parametrize("name", ["a.tif", "a.ome.tif"])
@pytest.mark.parametrize(("quality", "subsampling"), [(89, (2, 2)), (90, (1, 1)), (100, (1, 1))])
def test_tags_and_tiles_agree_on_the_resolution_of_colour(tmp_path, membranes, name, quality, subsampling):
    path = iso.write_slide(membranes, tmp_path / name, quality)
    with tifffile.TiffFile(path) as tiff:
        for page in (level.keyframe for level in tiff.series[0].levels):
            tile = Image.open(io.BytesIO(path.read_bytes()[page.dataoffsets[0] :]))
            assert page.subsampling == subsampling
            assert JpegImagePlugin.get_sampling(tile) == {(1, 1): 0, (2, 2): 2}[subsampling]


def test_the_default_export_keeps_thin_lines_brown(tmp_path, membranes):
    path = iso.write_slide(membranes, tmp_path / "a.tif")
    with openslide.OpenSlide(path) as other:
        for pixels in (iso.open_slide(path).levels[0], other.read_region((0, 0), 0, (600, 600))):
            red, _, blue = np.asarray(pixels)[:, ::7, :3].mean(axis=(0, 1))
            assert red - blue == pytest.approx(90, abs=5)
