import json
import pickle
import struct

import dask.array as da
import imagecodecs
import numpy as np
import openslide
import pytest
import tifffile
import zarr
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from synthetic import DATA, needs_data, tissue, write_pyramid

import isostain as iso
from isostain.slides.level import Window, block_means
from isostain.slides.scaled import at_resolution
from isostain.slides.sources import as_slide

IMAGE = tissue(1200)[:1111, :1187]


def pixels(slide, level=0):
    return np.asarray(slide.levels[level])


def off(one, other):
    return np.abs(one.astype(int) - other).mean()


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"rowsperstrip": 37, "compression": "lzw", "predictor": True},
        {"tile": (256, 256), "compression": "zlib"},
        {"tile": (128, 256), "compression": "zstd", "bigtiff": True, "byteorder": ">"},
        {"tile": (256, 256), "planarconfig": "separate"},
    ],
)
def test_lossless_tiffs_read_exactly(tmp_path, options):
    stored = IMAGE.transpose(2, 0, 1) if "planarconfig" in options else IMAGE
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="rgb", **options)
    slide = iso.open_slide(tmp_path / "a.tif")
    assert np.array_equal(pixels(slide), IMAGE)
    assert np.array_equal(pixels(slide, 1), block_means(IMAGE, 2))  # a small top level is added
    assert slide.mpp is None


@pytest.mark.parametrize(("coding", "tag"), [("YCbCr", "ycbcr"), ("RGB", "rgb"), ("YCbCr", "rgb")])
def test_jpeg_colour_space_comes_from_stream_and_tags(tmp_path, coding, tag):
    """The last case is what Bio-Formats writes. A wrong guess turns the glass pink."""
    tile = imagecodecs.jpeg8_encode(IMAGE[:256, :256].copy(), 95, outcolorspace=coding)
    tifffile.imwrite(
        tmp_path / "a.tif", iter([tile]), shape=(256, 256, 3), dtype="u1", tile=(256, 256), compression="jpeg"
    )
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+b") as tiff:
        tiff.pages[0].tags["PhotometricInterpretation"].overwrite({"rgb": 2, "ycbcr": 6}[tag])
    assert off(pixels(iso.open_slide(tmp_path / "a.tif")), IMAGE[:256, :256]) < 2


def test_pyramid_equals_openslide_and_survives_pickling(tmp_path):
    path = write_pyramid(tmp_path / "a.tif", IMAGE, mpp=0.25, factor=3)
    slide, other = iso.open_slide(path), openslide.OpenSlide(path)
    assert slide.mpp == pytest.approx(0.25)
    assert [level.shape[1::-1] for level in slide.levels] == list(other.level_dimensions)
    assert np.array_equal(pixels(slide), np.asarray(other.read_region((0, 0), 0, other.dimensions))[..., :3])
    packed = pickle.dumps(slide)
    assert len(packed) < 2000  # a worker gets the path, not the pixels
    assert np.array_equal(pixels(pickle.loads(packed), 1), pixels(slide, 1))


@pytest.fixture(scope="module")
def levels(tmp_path_factory):
    slide = iso.open_slide(write_pyramid(tmp_path_factory.mktemp("slide") / "a.tif", IMAGE, tile=240))
    levels = [slide.pyramid[0], as_slide(IMAGE).pyramid[1], at_resolution(slide, 0.8), at_resolution(slide, 1.7)]
    return [(level, level.read(level.whole)) for level in levels]


@given(st.integers(0, 300), st.integers(0, 300), st.integers(1, 700), st.integers(1, 700))
def test_a_level_read_in_parts_equals_the_whole(levels, top, left, height, width):
    for level, whole in levels:
        window = Window(top, left, top + height, left + width).overlap(level.whole)
        assert np.array_equal(level.read(window), whole[window.slices])


@pytest.mark.parametrize(
    "index", [np.s_[5:900, 500:], np.s_[-40:], np.s_[::3, 7], np.s_[..., 1], np.s_[3:3], np.s_[:9, :9, :2], np.s_[4, 5]]
)
def test_levels_index_as_numpy_does(index):
    level = as_slide(IMAGE).levels[0]
    assert isinstance(level[index], da.Array)
    assert np.array_equal(level[index], IMAGE[index])
    assert np.array_equal(level[100:][:, 50:][index], IMAGE[100:, 50:][index])


def test_a_rewritten_file_gets_new_dask_keys(tmp_path):
    names = {iso.open_slide(write_pyramid(tmp_path / "a.tif", image)).levels[0].name for image in (IMAGE, IMAGE[::-1])}
    assert len(names) == 2


@pytest.mark.parametrize(
    ("dpi", "mpp"), [(None, None), (72, None), (96, None), (300, None), (400, None), (1000, None), (50800, 0.5)]
)
def test_only_a_microscope_resolution_is_a_pixel_size(tmp_path, dpi, mpp):
    for name in ("a.png", "a.JPG", "a.tif"):
        Image.fromarray(IMAGE[:64, :64]).save(tmp_path / name, **{"dpi": (dpi, dpi)} if dpi else {})
        assert iso.open_slide(tmp_path / name).mpp == (mpp and pytest.approx(mpp))
    assert iso.open_slide(tmp_path / "a.png", mpp=0.3).mpp == 0.3


def test_aperio_pixel_size_is_never_taken_from_the_magnification(tmp_path):
    for stated, mpp in (("|MPP = 0.2498", 0.2498), ("", None)):
        description = f"Aperio Image Library v12\n1187x1111 (256x256) JPEG/RGB Q=90|AppMag = 40{stated}"
        tifffile.imwrite(tmp_path / "a.svs", IMAGE, tile=(256, 256), description=description, metadata=None)
        assert iso.open_slide(tmp_path / "a.svs").mpp == mpp


def test_ome_tiff_of_three_channels_in_nanometres(tmp_path):
    metadata = {"axes": "CYX", "PhysicalSizeX": 250, "PhysicalSizeXUnit": "nm"}
    tifffile.imwrite(
        tmp_path / "a.ome.tif", IMAGE.transpose(2, 0, 1), photometric="minisblack", tile=(256, 256), metadata=metadata
    )
    slide = iso.open_slide(tmp_path / "a.ome.tif")
    assert (slide.name, slide.mpp) == ("a", 0.25)
    assert np.array_equal(pixels(slide), IMAGE)


def write_zarr(path, image, version):
    axes = [{"name": "t", "type": "time"}, {"name": "c", "type": "channel"}]
    axes += [{"name": name, "type": "space", "unit": "micrometer"} for name in "zyx"]
    scales = [
        {
            "axes": axes,
            "datasets": [
                {"path": "s0", "coordinateTransformations": [{"type": "scale", "scale": [1, 1, 1, 0.4, 0.4]}]}
            ],
        }
    ]
    attributes = {"ome": {"version": "0.5", "multiscales": scales}} if version == "0.5" else {"multiscales": scales}
    group = zarr.create_group(path, zarr_format=3 if version == "0.5" else 2, attributes=attributes)
    group.create_array("s0", data=image.transpose(2, 0, 1)[None, :, None].copy(), chunks=(1, 1, 1, 500, 500))
    return path


@pytest.mark.parametrize("version", ["0.4", "0.5"])
def test_ome_zarr(tmp_path, version):
    slide = iso.open_slide(write_zarr(tmp_path / "a.ome.zarr", IMAGE, version))
    assert slide.mpp == 0.4
    assert np.array_equal(pixels(slide), IMAGE)


def test_philips_tiff_goes_through_openslide(tmp_path):
    def spacing(mm):
        value = f'<Attribute Name="DICOM_PIXEL_SPACING">"{mm}" "{mm}"</Attribute>'
        return f'<DataObject ObjectType="PixelDataRepresentation">{value}</DataObject>'

    image = np.ascontiguousarray(IMAGE[:1024, :1024])
    xml = (
        '<?xml version="1.0" encoding="UTF-8" ?><DataObject ObjectType="DPUfsImport">'
        '<Attribute Name="PIM_DP_SCANNED_IMAGES"><Array><DataObject ObjectType="DPScannedImage">'
        '<Attribute Name="PIM_DP_IMAGE_TYPE">WSI</Attribute>'
        '<Attribute Name="DICOM_PIXEL_SPACING">"0.00025" "0.00025"</Attribute>'
        f'<Attribute Name="PIIM_PIXEL_DATA_REPRESENTATION_SEQUENCE"><Array>{spacing(0.00025)}{spacing(0.0005)}</Array>'
        "</Attribute></DataObject></Array></Attribute></DataObject>"
    )
    with tifffile.TiffWriter(tmp_path / "a.tiff") as tiff:
        options = {"tile": (256, 256), "compression": "zlib", "software": "Philips DP v1.0", "metadata": None}
        tiff.write(image, description=xml, **options)
        tiff.write(block_means(image, 2), subfiletype=1, **options)
    slide = iso.open_slide(tmp_path / "a.tiff")
    assert type(slide.pyramid[0]).__name__ == "VendorLevel"
    assert slide.mpp == pytest.approx(0.25)
    assert np.array_equal(pixels(slide), image)


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image.astype(np.uint16) * 257,
        lambda image: np.rint(image * (4095 / 255)).astype(np.uint16),
        lambda image: image / 255,
        lambda image: image.astype(np.float32),
        lambda image: image.astype(np.int64),
        lambda image: np.dstack([image, np.full(image.shape[:2], 255, np.uint8)]),
        lambda image: da.from_array(image, (300, 400, 1)),
    ],
)
def test_arrays_of_any_depth_become_the_same_rgb(convert):
    assert np.array_equal(pixels(as_slide(convert(IMAGE))), IMAGE)


def test_transparent_and_missing_tiles_are_white(tmp_path):
    clear = np.dstack([IMAGE, np.full(IMAGE.shape[:2], 255, np.uint8)])
    clear[:, :500] = 0
    Image.fromarray(clear).save(tmp_path / "a.png")
    tiles = iter([b"", imagecodecs.zlib_encode(IMAGE[:256, :256].copy())])
    tifffile.imwrite(tmp_path / "a.tif", tiles, shape=(256, 512, 3), dtype="u1", tile=(256, 256), compression="zlib")
    for name in ("a.png", "a.tif"):
        assert (pixels(iso.open_slide(tmp_path / name))[:, :256] == 255).all()


def cut(path, share):
    path.write_bytes(path.read_bytes()[: int(path.stat().st_size * share)])


def dark(shape):
    return np.random.default_rng(0).integers(1, 40, shape, np.uint8)


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.svs", lambda path: None, "not found"),
        ("a.svs", lambda path: path.write_bytes(b""), "cannot be read"),
        ("a.ndpi", lambda path: path.write_text("words"), "cannot be read"),
        ("a.png", lambda path: path.write_text("words"), "cannot be read"),
        ("a.docx", lambda path: path.write_text("words"), "not a known kind"),
        ("a.zarr", lambda path: path.mkdir(), "cannot be read"),
        ("a.tif", lambda path: cut(write_pyramid(path, IMAGE), 0.4), "truncated"),
        ("a.tif", lambda path: cut(write_pyramid(path, IMAGE), 0.85), "truncated"),
        ("a.tif", lambda path: cut(write_pyramid(path, IMAGE), 0.999), "truncated"),
        ("a.jpg", lambda path: (Image.fromarray(IMAGE).save(path), cut(path, 0.5)), "truncated"),
        ("a.png", lambda path: Image.fromarray(IMAGE[..., 0]).save(path), "greyscale"),
        ("a.tif", lambda path: tifffile.imwrite(path, IMAGE[..., 0]), "greyscale"),
        ("a.ome.tif", lambda path: tifffile.imwrite(path, dark((5, 64, 64)), metadata={"axes": "CYX"}), "fluorescence"),
        (
            "a.ome.tif",
            lambda path: tifffile.imwrite(path, dark((3, 64, 64)), photometric="minisblack", metadata={"axes": "CYX"}),
            "fluorescence",
        ),
        ("a.zarr", lambda path: write_zarr(path, dark((64, 64, 3)), "0.4"), "fluorescence"),
    ],
)
def test_unusable_files_are_refused_by_name_and_cause(tmp_path, name, make, cause):
    make(tmp_path / name)
    with pytest.raises(iso.IsostainError, match=f"{name}.*{cause}"):
        iso.open_slide(tmp_path / name)


@pytest.mark.parametrize("compression", ["jpeg", "zlib"])
@pytest.mark.parametrize("part", [slice(0, None), slice(400, None)])
def test_a_corrupt_tile_names_the_file_and_the_place(tmp_path, compression, part):
    path = write_pyramid(tmp_path / "a.tif", IMAGE, compression=compression)
    with tifffile.TiffFile(path) as tiff:
        start, count = tiff.pages[0].dataoffsets[7], tiff.pages[0].databytecounts[7]
    data = np.fromfile(path, np.uint8)
    data[start : start + count][part] = 0
    data.tofile(path)
    with pytest.raises(iso.IsostainError, match=r"a.tif is damaged at y=256, x=512 of level 0"):
        pixels(iso.open_slide(path))


def test_sizes_past_the_limits_are_refused_before_any_pixel_is_read(tmp_path):
    import zlib

    Image.new("RGB", (1, 1)).save(tmp_path / "a.png")
    data = bytearray((tmp_path / "a.png").read_bytes())
    data[16:24] = struct.pack(">II", 60_000, 60_000)
    data[29:33] = struct.pack(">I", zlib.crc32(data[12:29]))
    (tmp_path / "a.png").write_bytes(data)
    with pytest.raises(iso.IsostainError, match=r"not tiled.*500 megapixels"):
        iso.open_slide(tmp_path / "a.png")
    with pytest.raises(iso.IsostainError, match="2,000,000 px"):
        as_slide(np.broadcast_to(np.uint8(200), (3_000_000, 9, 3)))
    (tmp_path / "many.geojson").write_text(
        json.dumps([{"type": "Polygon", "coordinates": [[[0, 0], [0, 9], [9, 0]]]}] * 100_001)
    )
    with pytest.raises(iso.IsostainError, match="100,000 regions"):
        iso.fit_profile(IMAGE, tmp_path / "many.geojson")


@needs_data
@pytest.mark.parametrize("name", ["cmu-1-small-region.svs", "tcga-cr-7395-01a-01-ts1.svs", "sm_image.dcm"])
def test_real_slides_equal_openslide(name):
    slide, other = iso.open_slide(DATA / "slides" / name), openslide.OpenSlide(DATA / "slides" / name)
    size = np.minimum(other.dimensions, 1500).tolist()
    assert (
        off(slide.pyramid[0].read(Window(0, 0, *size[::-1])), np.asarray(other.read_region((0, 0), 0, size))[..., :3])
        < 0.05
    )
