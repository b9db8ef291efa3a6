"""Files as laboratories have them: several scans, focal planes, turned photos, other orders and codings of colour."""

import pickle
import shutil
import subprocess
import sys

import imagecodecs
import numpy as np
import pytest
import tifffile
import zarr
from drawn_files import write_dicom, write_ndpi, write_scans, write_scn, write_turned
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps
from synthetic import DATA, needs_data, tissue

import isostain as iso
from isostain.slides.level import Window, block_means
from isostain.slides.readers import is_slide_folder
from isostain.slides.scan import moved_points
from isostain.slides.sources import as_slide

WHOLE = tissue(512)
IMAGE = WHOLE[:300, :410].copy()
OTHER = WHOLE[212:, 200:][::-1].copy()
PLANES = [np.roll(WHOLE[:256, :384], 40 * depth, axis=1) for depth in range(3)]
APERIO = "Aperio Image Library v12\n410x300 (128x128) RGB|AppMag = 20|MPP = 0.5"


def pixels(slide, level=0):
    """Read as a cluster's worker would, from a slide that is sent by its path."""
    packed = pickle.dumps(slide)
    assert len(packed) < 4000
    level = pickle.loads(packed).pyramid[level]
    return level.read(level.whole)


def off(slide, truth):
    return np.abs(pixels(slide).astype(int) - truth).mean()


def write_zarr_image(group, array, axes="cyx", **attributes):
    scale = {"type": "scale", "scale": [0.5 if axis in "yx" else 1 for axis in axes]}
    image = {
        "name": attributes.pop("name", ""),
        "axes": [{"name": axis, "unit": "micrometer"} for axis in axes],
        "datasets": [{"path": "0", "coordinateTransformations": [scale]}],
    }
    group.attrs.update({"multiscales": [image], **attributes})
    group.create_array("0", data=np.ascontiguousarray(array))


def two_in_ome_tiff(folder):
    return write_scans(folder / "two.ome.tif", [WHOLE, IMAGE, OTHER, WHOLE], ["overview", "a", "b", "label image"])


def two_in_zarr(folder):
    root = zarr.create_group(folder / "two.zarr", zarr_format=2, attributes={"bioformats2raw.layout": 3})
    for number, (name, image) in enumerate([("x.vsi - macro", WHOLE), ("Macrophages", IMAGE), ("20x", OTHER)]):
        write_zarr_image(root.create_group(str(number)), image.transpose(2, 0, 1), name=name)
    return folder / "two.zarr"


def two_in_tiff(folder):
    with tifffile.TiffWriter(folder / "two.tif") as tiff:
        for image in (IMAGE, OTHER):
            tiff.write(image, tile=(128, 128), metadata=None)
        tiff.write(WHOLE, description="label 512x512", metadata=None)
    return folder / "two.tif"


def two_in_scn(folder):
    return write_scn(folder / "two.scn", {(100, 200): IMAGE, (900, 700): OTHER})


def two_in_czi(folder):
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.create_czi(str(folder / "two.czi")) as file:
        file.write(IMAGE[..., ::-1], location=(-50, 10), scene=0)
        file.write(OTHER[..., ::-1], location=(200, 100), scene=1)  # the two overlap
        file.write_metadata(scale_x=0.5e-6, scale_y=0.5e-6)
    return folder / "two.czi"


@pytest.mark.parametrize("write", [two_in_ome_tiff, two_in_zarr, two_in_tiff, two_in_scn, two_in_czi])
def test_each_scan_is_a_slide_and_photos_of_the_glass_are_not(tmp_path, write):
    path = write(tmp_path)
    with pytest.raises(iso.IsostainError, match=r"holds 2 scans.*0: .*410 × 300 px; 1: .*312 × 300 px"):
        iso.open_slide(path)
    with pytest.raises(iso.IsostainError, match="no scan 2"):
        iso.open_slide(path, scene=2)
    scans = iso.list_scans(tmp_path)
    assert [(scan.name, scan.scene) for scan in scans] == [("two scan 0", 0), ("two scan 1", 1)]
    slides = [scan.open() for scan in scans]
    assert [off(slide, truth) for slide, truth in zip(slides, (IMAGE, OTHER), strict=True)] == [0, 0]
    assert slides[0].token != slides[1].token
    assert slides[1].mpp == (None if write is two_in_tiff else pytest.approx(0.5))


def test_the_regions_of_a_leica_file_can_be_opened_together_and_an_export_records_the_crop(tmp_path):
    path = two_in_scn(tmp_path)
    assert iso.open_slide(path, scene="all").shape == (1100, 812)
    for name in ("out.ome.tif", "out.tif", "out.zarr"):
        note = iso.open_slide(iso.write_slide(iso.open_slide(path, scene=1), tmp_path / name)).notes["scan"]
        assert note == {"scene": 1, "crop_origin": {"x": 700, "y": 900}, "to_source": [[1, 0, 700], [0, 1, 900]]}
    again = iso.write_slide(tmp_path / "out.tif", tmp_path / "again.tif")
    assert iso.open_slide(again).notes["scan"] == note


def test_a_small_svs_opens_as_its_scan_and_flattened_levels_are_not_scans(tmp_path):
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        tiff.write(IMAGE, description=APERIO, tile=(128, 128), metadata=None)
        tiff.write(IMAGE[::2, ::2], description=APERIO, metadata=None)
        tiff.write(WHOLE, description="Aperio Image Library v12\nmacro 512x512", subfiletype=9, metadata=None)
    with tifffile.TiffWriter(tmp_path / "b.ome.tif") as tiff:
        tiff.write(IMAGE, tile=(128, 128), metadata={"PhysicalSizeX": 0.5})
        tiff.write(IMAGE[::2, ::2], tile=(128, 128), metadata={"PhysicalSizeX": 1})
        tiff.write(WHOLE, tile=(128, 128), metadata={"PhysicalSizeX": 16})
        tiff.write(OTHER)
        tiff.write(WHOLE[:64, :64], tile=(64, 64))
    with tifffile.TiffWriter(tmp_path / "thumbnail first.tif") as tiff:
        for image in (IMAGE[::5, ::5], IMAGE):
            tiff.write(image, metadata=None)
    assert [off(iso.open_slide(path), IMAGE) for path in tmp_path.iterdir()] == [0, 0, 0]


def stack_in_ome_tiff(folder):
    stack = np.stack(PLANES).transpose(3, 0, 1, 2)
    tifffile.imwrite(folder / "a.ome.tif", stack, photometric="minisblack", metadata={"axes": "CZYX"})
    return folder / "a.ome.tif"


def stack_in_svs(folder):
    with tifffile.TiffWriter(folder / "a.svs") as tiff:
        for index, image in enumerate([PLANES[0], PLANES[0][::4, ::4], *PLANES[1:]]):
            tiff.write(image, description=APERIO, tile=None if index == 1 else (128, 128), metadata=None)
    return folder / "a.svs"


def stack_in_zarr(folder):
    group = zarr.create_group(folder / "a.zarr")
    write_zarr_image(group, np.stack(PLANES).transpose(3, 0, 1, 2), "czyx", omero={"rdefs": {"defaultZ": 2}})
    return folder / "a.zarr"


def stack_in_ndpi(folder):
    return write_ndpi(folder / "a.ndpi", dict(zip((0, 1200, 2400), PLANES, strict=True)))


def stack_in_dicom(folder):
    return write_dicom(folder / "a", PLANES)


def stack_in_czi(folder):
    czi = pytest.importorskip("pylibCZIrw.czi")
    with czi.create_czi(str(folder / "a.czi")) as file:
        for depth, plane in enumerate(PLANES):
            file.write(plane[..., ::-1], plane={"Z": depth})
    return folder / "a.czi"


@pytest.mark.parametrize(
    ("write", "shown"),
    [
        (stack_in_ome_tiff, 1),
        (stack_in_svs, 1),
        (stack_in_zarr, 2),
        (stack_in_ndpi, 0),
        (stack_in_dicom, 1),
        (stack_in_czi, 1),
    ],
)
def test_the_marked_or_middle_focal_plane_opens_and_another_can_be_chosen(tmp_path, write, shown):
    path = write(tmp_path)
    slide = iso.open_slide(path)
    assert (slide.scan.plane, slide.scan.planes) == (shown, 3)
    assert off(slide, PLANES[shown]) < 1.5
    for plane, truth in enumerate(PLANES):
        assert off(iso.open_slide(path, plane=plane), truth) < 1.5
    with pytest.raises(iso.IsostainError, match=r"no focal plane 3.*0 to 2"):
        iso.open_slide(path, plane=3)


@pytest.mark.parametrize("photometric", ["RGB", "YBR_FULL"])  # OpenSlide rejects the second
def test_a_dicom_series_is_one_slide(tmp_path, photometric):
    folder = write_dicom(tmp_path / "case 7", PLANES[:1], photometric=photometric)
    (folder / "slide 1.dcm").rename(folder / "IM0001")
    for path in (folder, *folder.iterdir()):
        slide = iso.open_slide(path)
        assert off(slide, PLANES[0]) < 1.5
        assert (slide.mpp, len(slide.pyramid)) == (0.5, 2)
    assert is_slide_folder(folder)
    assert [(scan.name, scan.path.name) for scan in iso.list_scans(tmp_path)] == [("case 7", "slide 2.dcm")]
    assert folder / "IM0001" in slide.inputs

    write_dicom(folder, PLANES[1:2], "other", series="1.2.4")
    assert not is_slide_folder(folder)
    assert sorted(scan.name for scan in iso.list_scans(*folder.iterdir())) == ["other 2", "slide 2"]
    assert off(iso.open_slide(folder / "other 0.dcm"), PLANES[1]) == 0
    with pytest.raises(iso.IsostainError, match="holds 2 scans"):
        iso.open_slide(folder)


@pytest.mark.parametrize("photometric", ["RGB", "YBR_FULL"])
def test_a_dicom_series_that_was_cut_short_never_opens_at_a_lower_level(tmp_path, photometric):
    finest = write_dicom(tmp_path, PLANES[:1], photometric=photometric) / "slide 2.dcm"
    finest.write_bytes(finest.read_bytes()[: finest.stat().st_size // 2])
    with pytest.raises(iso.IsostainError, match=r"\.dcm"):
        pixels(iso.open_slide(tmp_path / "slide 1.dcm"))


@pytest.mark.parametrize(
    "channels",
    [
        {"Name": ["Blue", "Green", "Red"]},
        {"Name": ["B", "G", "R"], "Color": [-1, -1, -1]},
        {"Name": ["C1", "C2", "C3"], "Color": [65535, 16711935, -16776961]},
    ],
)
def test_planes_are_read_in_their_declared_order(tmp_path, channels):
    planes = IMAGE[..., ::-1].transpose(2, 0, 1)
    metadata = {"axes": "CYX", "Channel": channels}
    tifffile.imwrite(tmp_path / "a.ome.tif", planes, photometric="minisblack", metadata=metadata)
    assert off(iso.open_slide(tmp_path / "a.ome.tif"), IMAGE) == 0


def test_zarr_and_imagej_declare_the_order_by_colours(tmp_path):
    planes = IMAGE[..., [1, 2, 0]].transpose(2, 0, 1)
    channels = [{"color": colour} for colour in ("00FF00", "0000FF", "FF0000")]
    write_zarr_image(zarr.create_group(tmp_path / "a.zarr"), planes, omero={"channels": channels})
    tables = [np.outer(colour, np.arange(256)).astype(np.uint8) for colour in np.eye(3)[[1, 2, 0]]]
    metadata = {"axes": "CYX", "LUTs": tables, "mode": "composite", "unit": "microns"}
    tifffile.imwrite(tmp_path / "a.tif", planes, imagej=True, resolution=(2, 2), metadata=metadata)
    for name in ("a.zarr", "a.tif"):
        slide = iso.open_slide(tmp_path / name)
        assert (off(slide, IMAGE), slide.mpp) == (0, 0.5)


@pytest.mark.parametrize("orientation", range(1, 9))
def test_an_image_is_shown_as_its_orientation_tag_asks(tmp_path, orientation):
    stored = write_turned(tmp_path / "a.tif", IMAGE, orientation)
    exif = Image.Exif()
    exif[274] = orientation
    Image.fromarray(stored).save(tmp_path / "a.png", exif=exif, compress_level=0)
    assert np.array_equal(ImageOps.exif_transpose(Image.open(tmp_path / "a.png")), IMAGE)
    for name in ("a.tif", "a.png"):
        slide = iso.open_slide(tmp_path / name)
        assert off(slide, IMAGE) == 0
        assert np.array_equal(slide.pyramid[0].read(Window(7, 30, 90, 211)), IMAGE[7:90, 30:211])
        x, y = moved_points(np.array([20.5, 70.5]), slide.scan.from_stored).astype(int)
        assert np.array_equal(IMAGE[y, x], stored[70, 20])


def test_oblong_pixels_are_made_square(tmp_path):
    squashed = IMAGE.reshape(150, 2, 410, 3).mean(axis=1).round().astype(np.uint8)
    tifffile.imwrite(tmp_path / "a.ome.tif", squashed, metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 1})
    Image.fromarray(squashed).save(tmp_path / "a.png", dpi=(50_800, 25_400))
    for name in ("a.ome.tif", "a.png"):
        slide = iso.open_slide(tmp_path / name)
        assert slide.mpp == pytest.approx(0.5)
        assert off(slide, IMAGE) < 4
    tifffile.imwrite(tmp_path / "b.ome.tif", IMAGE, metadata={"PhysicalSizeX": 0.5, "PhysicalSizeY": 0.501})
    assert iso.open_slide(tmp_path / "b.ome.tif").scan.is_as_stored


def test_trestles_overlapping_tiles_are_joined(tmp_path):
    steps = [start + np.arange(128) for start in (0, 112)]
    stored = WHOLE[np.concatenate(steps)][:, np.concatenate(steps)]
    options = {"software": "MedScan v3", "description": "OverlapsXY=16 16;Objective Power=10", "metadata": None}
    tifffile.imwrite(tmp_path / "a.tif", stored, tile=(128, 128), **options)
    assert off(iso.open_slide(tmp_path / "a.tif"), WHOLE[:240, :240]) == 0


def test_a_spare_fourth_sample_is_not_transparency(tmp_path):
    padded = np.dstack([IMAGE, np.zeros(IMAGE.shape[:2], np.uint8)])
    tifffile.imwrite(tmp_path / "a.tif", padded, photometric="rgb", extrasamples=["unassalpha"])
    as_planes = {"photometric": "minisblack", "metadata": {"axes": "CYX"}}
    tifffile.imwrite(tmp_path / "c.ome.tif", padded.transpose(2, 0, 1), **as_planes)
    padded[:9, :9, 3] = 7
    tifffile.imwrite(tmp_path / "b.tif", padded, photometric="rgb", extrasamples=["unspecified"])
    assert [off(iso.open_slide(tmp_path / name), IMAGE) for name in ("a.tif", "b.tif", "c.ome.tif")] == [0, 0, 0]
    tifffile.imwrite(tmp_path / "d.ome.tif", IMAGE[..., [0, 1, 2, 0]].transpose(2, 0, 1), **as_planes)
    with pytest.raises(iso.IsostainError, match="4 channels"):
        iso.open_slide(tmp_path / "d.ome.tif")


def test_a_tile_that_a_lower_level_lacks_is_averaged_from_the_finer_one(tmp_path):
    half = block_means(WHOLE, 2)
    tiles = [imagecodecs.zlib_encode(half[y : y + 128, x : x + 128].copy()) for y in (0, 128) for x in (0, 128)]
    options = {"description": APERIO, "metadata": None, "compression": "zlib"}
    with tifffile.TiffWriter(tmp_path / "a.svs") as tiff:
        tiff.write(WHOLE, tile=(128, 128), **options)
        tiff.write(WHOLE[::8, ::8], **options)
        tiff.write(iter([tiles[0], b"", *tiles[2:]]), shape=half.shape, dtype="u1", tile=(128, 128), **options)
    assert np.array_equal(pixels(iso.open_slide(tmp_path / "a.svs"), 1), half)


@pytest.mark.parametrize(("across", "down"), [(1, 1), (2, 1), (2, 2), (4, 2)])
def test_ycbcr_tiffs_read_as_libtiff_reads_them(tmp_path, across, down):
    coded = np.asarray(Image.fromarray(WHOLE[:64, :128]).convert("YCbCr"))
    blocks = coded.reshape(64 // down, down, 128 // across, across, 3).swapaxes(1, 2)
    luma = blocks[..., 0].reshape(*blocks.shape[:2], -1)
    packed = np.dstack([luma, blocks[..., 1:].mean(axis=(2, 3)).round().astype(np.uint8)])
    strips = iter(imagecodecs.zlib_encode(half.copy()) for half in np.split(packed, 2))
    options = {"compression": "zlib", "photometric": "ycbcr", "rowsperstrip": 32}
    tifffile.imwrite(tmp_path / "a.tif", strips, shape=coded.shape, dtype="u1", **options)
    with tifffile.TiffFile(tmp_path / "a.tif", mode="r+b") as tiff:
        tiff.pages[0].tags["YCbCrSubSampling"].overwrite((across, down))
    slide = iso.open_slide(tmp_path / "a.tif")
    assert off(slide, np.asarray(Image.open(tmp_path / "a.tif").convert("RGB"))) < 0.6
    assert off(slide, WHOLE[:64, :128]) < 3


@pytest.mark.parametrize("suffix", ["bmp", "jp2", "webp", "png"])
def test_pictures_open_even_under_another_suffix(tmp_path, suffix):
    Image.fromarray(IMAGE).save(tmp_path / f"a.{suffix}", lossless=True, method=0)
    shutil.copy(tmp_path / f"a.{suffix}", tmp_path / "renamed.tif")
    assert [off(scan.open(), IMAGE) for scan in iso.list_scans(tmp_path)] == [0, 0]


@pytest.mark.parametrize("suffix", ["jpg", "png", "bmp"])
def test_our_limit_on_size_holds_and_not_pillows(tmp_path, monkeypatch, suffix):
    Image.fromarray(IMAGE).save(tmp_path / f"a.{suffix}", quality=98, subsampling=0)
    monkeypatch.setattr(Image, "MAX_IMAGE_PIXELS", 1000)
    assert off(iso.open_slide(tmp_path / f"a.{suffix}"), IMAGE) < 1.5


@settings(max_examples=25)
@given(st.floats(2, 257))
def test_a_deep_photo_is_bright_at_any_exposure(gain):
    shown = pixels_of_array((IMAGE * gain).round().astype(np.uint16))
    ratio = shown.mean() / IMAGE.mean()
    assert np.quantile(shown, 0.999) > 170
    assert np.abs(shown - IMAGE * ratio).mean() < 1


def pixels_of_array(array):
    return np.asarray(as_slide(array).levels[0])


def test_a_16_bit_png_keeps_its_low_bits(tmp_path):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.rint(IMAGE * (4095 / 255)).astype(np.uint16)))
    assert off(iso.open_slide(tmp_path / "a.png"), IMAGE) == 0


def test_a_bioformats2raw_set_takes_its_names_and_channels_from_its_xml(tmp_path):
    root = zarr.create_group(tmp_path / "a.zarr", attributes={"ome": {"bioformats2raw.layout": 3}})
    root.create_group("OME", attributes={"ome": {"series": ["0", "1"]}})
    for number, image in enumerate((WHOLE, IMAGE[..., ::-1])):
        write_zarr_image(root.create_group(str(number)), image.transpose(2, 0, 1))
    channels = "".join(f'<Channel Name="{name}"/>' for name in ("Blue", "Green", "Red"))
    (tmp_path / "a.zarr/OME/METADATA.ome.xml").write_text(
        '<OME><Image Name="label image"><Pixels SizeX="512" SizeY="512"/></Image>'
        f'<Image><Pixels SizeX="410" SizeY="300">{channels}</Pixels></Image></OME>'
    )
    assert off(iso.open_slide(tmp_path / "a.zarr"), IMAGE) == 0


def test_a_czi_level_is_read_at_its_place(tmp_path, monkeypatch):
    """The library cannot write a pyramid, so the file is made to seem to have one."""
    path = two_in_czi(tmp_path)
    monkeypatch.setattr("isostain.slides.readers.czi._has_pyramid", lambda _: True)
    monkeypatch.setattr("isostain.slides.readers.czi.TOP_SIDE", 200)
    half = pixels(iso.open_slide(path, scene=1), 1).astype(int)
    assert np.abs(half - block_means(OTHER, 2)).mean() < np.abs(half - block_means(np.roll(OTHER, 2, 1), 2)).mean()


def test_an_icc_profile_is_applied_only_when_asked_and_the_export_says_so(tmp_path):
    profile = imagecodecs.cms_profile(
        "rgb", whitepoint=(0.3127, 0.329, 1), primaries=(0.68, 0.32, 1, 0.265, 0.69, 1, 0.15, 0.06, 1), gamma=1.8
    )
    tifffile.imwrite(tmp_path / "a.tif", IMAGE, iccprofile=profile)
    Image.fromarray(IMAGE).save(tmp_path / "a.png", icc_profile=profile)
    truth = imagecodecs.cms_transform(
        IMAGE, profile, imagecodecs.cms_profile("srgb"), colorspace="rgb", outcolorspace="rgb"
    )
    for name in ("a.tif", "a.png"):
        assert off(iso.open_slide(tmp_path / name), IMAGE) == 0
        converted = iso.open_slide(tmp_path / name, icc=True)
        assert off(converted, truth) < 0.5 < off(converted, IMAGE)
    note = iso.open_slide(iso.write_slide(converted, tmp_path / "out.tif")).notes["scan"]
    assert note == {"icc_profile": iso.open_slide(tmp_path / "a.tif").scan.icc_profile, "icc_applied": True}

    Image.fromarray(IMAGE).save(tmp_path / "b.png", icc_profile=b"words")
    assert off(iso.open_slide(tmp_path / "b.png"), IMAGE) == 0
    with pytest.raises(iso.IsostainError, match=r"ICC profile of b.png cannot be applied"):
        iso.open_slide(tmp_path / "b.png", icc=True)


def unknown_compression(path):
    tifffile.imwrite(path, IMAGE)
    with tifffile.TiffFile(path, mode="r+b") as tiff:
        tiff.pages[0].tags["Compression"].overwrite(34661)


def with_entities(path):
    xml = '<?xml version="1.0"?><!DOCTYPE OME [<!ENTITY a "b">]><OME>&a;</OME>'
    tifffile.imwrite(path, IMAGE, description=xml, metadata=None)


@pytest.mark.parametrize(
    ("name", "make", "cause"),
    [
        ("a.vsi", lambda path: path.write_text("x"), "bioformats2raw"),
        ("a.isyntax", lambda path: path.write_text("x"), "isyntax2raw"),
        ("a.mrxs", lambda path: path.write_text("x"), "folder a"),
        ("a.svs", lambda path: path.write_text("words"), "does not start as"),
        ("a.tif", unknown_compression, "compression"),
        ("a.ome.tif", with_entities, "entities"),
    ],
)
def test_a_sound_file_that_cannot_be_read_is_listed_with_its_cause_and_not_called_damaged(tmp_path, name, make, cause):
    make(tmp_path / name)
    with pytest.raises(iso.IsostainError, match=cause) as refusal:
        iso.open_slide(tmp_path / name)
    assert "damaged" not in str(refusal.value).replace(str(tmp_path), "")
    assert [scan.problem for scan in iso.list_scans(tmp_path)] == [str(refusal.value)]


@pytest.fixture(scope="module")
def small_files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("garbled")
    small = IMAGE[:16, :24].copy()
    write_scans(folder / "a.ome.tif", [small])
    write_turned(folder / "a.tif", small, 6)
    write_ndpi(folder / "a.ndpi", {0: small, 9: small})
    tifffile.imwrite(folder / "a.svs", small, description=APERIO, tile=(16, 16), compression="jpeg", metadata=None)
    tifffile.imwrite(folder / "b.tif", small, photometric="ycbcr")
    Image.fromarray(small).save(folder / "a.jpg")
    return {path: path.read_bytes() for path in sorted(folder.iterdir())}


@pytest.mark.filterwarnings("ignore::UserWarning")
@settings(max_examples=150)
@given(st.integers(0, 5), st.lists(st.tuples(st.integers(-700, 400), st.integers(0, 255)), min_size=1, max_size=3))
def test_a_garbled_header_is_read_or_clearly_refused(small_files, choice, edits):
    path, sound = list(small_files.items())[choice]
    data = bytearray(sound)
    for place, value in edits:
        data[place % len(data)] = value
    path.write_bytes(data)
    for scan in iso.list_scans(path):
        try:
            level = scan.open().pyramid[0]
            window = Window(0, 0, 16, 16).overlap(level.whole)
            assert level.read(window).shape == (*window.shape, 3)
        except iso.IsostainError as error:
            assert str(error).startswith((path.name, f"{scan.name} "))


def test_opening_a_tiff_imports_no_other_formats_library(tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", IMAGE)
    heavy = {"pydicom", "wsidicom", "openslide", "pylibCZIrw", "roifile", "zarr", "napari"}
    code = f"import isostain, sys; isostain.open_slide(sys.argv[1]); print(*{heavy} & set(sys.modules))"
    assert not subprocess.check_output([sys.executable, "-c", code, tmp_path / "a.tif"]).strip()


@needs_data
def test_real_dicom_series_equal_the_slide_that_they_were_made_from():
    truth = iso.open_slide(DATA / "slides/cmu-1-small-region.svs").pyramid[0].read(Window(1000, 900, 1500, 1400))
    for name in ("dicom-a", "dicom-b"):
        slide = iso.open_slide(DATA / "formats" / name)
        assert slide.mpp == pytest.approx(0.499)
        assert np.abs(slide.pyramid[0].read(Window(1000, 900, 1500, 1400)).astype(int) - truth).mean() < 8
