import errno
import json
from importlib.metadata import files

import numpy as np
import openslide
import pytest
import pyvips
import tifffile
import xmlschema
import zarr
from hypothesis import given
from hypothesis import strategies as st
from ome_zarr_models.v04.image import Image as ZarrImage
from synthetic import amounts, other_batch, paint, tissue, write_pyramid

import isostain as iso
from isostain.slides.level import block_means
from isostain.slides.writers.halving import halve_into

NAMES = ["a.ome.tif", "a.tif", "a.ome.zarr"]


@pytest.fixture(scope="module")
def normalised(tmp_path_factory):
    block = np.tile(amounts(800), (3, 3, 1))[:2311, :1333]
    image = other_batch(block)
    source = write_pyramid(tmp_path_factory.mktemp("in") / "in.tif", image, mpp=0.31, tile=240)
    return iso.match(iso.fit_profile(source), iso.fit_profile(paint(block)), controls=True).apply(source)


@pytest.mark.parametrize("name", NAMES)
def test_lossless_export_keeps_pixels_size_and_notes(tmp_path, normalised, name):
    again = iso.open_slide(iso.write_slide(normalised, tmp_path / name, lossless=True))
    expected = np.asarray(normalised.levels[0])
    assert len(again.levels) == 4
    for level in again.levels:  # each averaged from the normalised one before it
        assert np.array_equal(level, expected)
        expected = block_means(expected, 2)
    assert again.mpp == pytest.approx(0.31)
    assert iso.transform_of(again) == iso.transform_of(normalised)
    assert again.notes["qupath"] == iso.transform_of(again).target.to_qupath()
    assert [path.name for path in tmp_path.iterdir()] == [name]


@pytest.mark.parametrize("lossless", [False, True])
def test_other_readers_open_the_tiffs(tmp_path, normalised, lossless):
    expected, limit = np.asarray(normalised.levels[0]).astype(int), 0 if lossless else 2.5
    plain, ome = (iso.write_slide(normalised, tmp_path / name, lossless=lossless) for name in ("a.tif", "a.ome.tif"))
    with openslide.OpenSlide(plain) as slide:
        assert slide.level_count == 4
        assert float(slide.properties["openslide.mpp-x"]) == pytest.approx(0.31)
        assert np.abs(np.asarray(slide.read_region((0, 0), 0, slide.dimensions))[..., :3] - expected).mean() <= limit
    assert np.abs(pyvips.Image.tiffload(str(ome)).numpy() - expected).mean() <= limit
    assert pyvips.Image.tiffload(str(ome), subifd=2).numpy().shape == (289, 167, 3)
    with tifffile.TiffFile(ome) as tiff:
        assert tiff.is_bigtiff and len(tiff.pages) == 1
        (schema,) = [each.locate() for each in files("ome-types") if each.suffix == ".xsd"]
        xmlschema.XMLSchema(str(schema), allow="local").validate(tiff.ome_metadata)


@given(st.integers(1, 9), st.integers(1, 140), st.sampled_from([0, 250]))
def test_halving_gives_the_means_and_touches_nothing_else(height, width, darkest):
    pixels = np.random.default_rng(width).integers(darkest, 256, (height, width, 3), np.uint8)
    means, (found, expected) = block_means(pixels, 2), np.zeros((2, 8, 90, 3), np.uint8)
    place = np.s_[1 : 1 + len(means), 3 : 3 + means.shape[1]]
    expected[place] = means
    halve_into(pixels, found[place])
    assert np.array_equal(found, expected)


def test_zarr_passes_the_validator(tmp_path, normalised):
    image = ZarrImage.from_zarr(zarr.open_group(iso.write_slide(normalised, tmp_path / "a.ome.zarr"), mode="r"))
    assert [axis.unit for axis in image.attributes.multiscales[0].axes] == [None, "micrometer", "micrometer"]


@pytest.mark.parametrize("name", NAMES)
def test_text_stays_text_and_no_name_or_path_is_stored(tmp_path, normalised, name):
    notes = {"remark": '<b> & "µ" ]]> =1+1'}
    path = iso.write_slide(normalised.replace(notes=notes, name="Patient Name"), tmp_path / name)
    assert iso.open_slide(path).notes == notes
    stored = (path / ".zattrs" if path.is_dir() else path).read_bytes()
    assert b"Patient" not in stored and str(tmp_path.parent).encode() not in stored


@pytest.mark.parametrize("shape", [(1, 1), (1, 1025), (513, 2), (512, 512)])
def test_odd_sizes(tmp_path, shape):
    image = np.random.default_rng(0).integers(100, 256, (*shape, 3), np.uint8)
    for name in NAMES:
        again = iso.open_slide(iso.write_slide(image, tmp_path / name, lossless=True))
        assert np.array_equal(again.levels[0], image) and again.mpp is None


@pytest.mark.parametrize("name", NAMES)
def test_cancelling_leaves_the_old_file_and_nothing_else(tmp_path, normalised, name):
    def cancel(task, done, total):
        if done:
            raise iso.Cancelled

    iso.write_slide(tissue(), tmp_path / name)
    with iso.watch(cancel), pytest.raises(iso.Cancelled):
        iso.write_slide(normalised, tmp_path / name, overwrite=True)
    assert [path.name for path in tmp_path.iterdir()] == [name]
    assert iso.open_slide(tmp_path / name).shape == (512, 512)
    assert iso.open_slide(iso.write_slide(normalised, tmp_path / name, overwrite=True)).shape == normalised.shape


def test_a_full_disk_is_named_and_leaves_nothing(tmp_path, normalised, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("isostain.slides.writers.tiff._jpeg", full)
    with pytest.raises(iso.IsostainError, match=r"a\.tif: No space left"):
        iso.write_slide(normalised, tmp_path / "a.tif")
    assert not list(tmp_path.iterdir())


def test_nothing_is_overwritten_unasked_and_an_input_never(tmp_path, normalised):
    (tmp_path / "link.tif").symlink_to(normalised.path)
    (tmp_path / "mine.zarr").mkdir()
    (tmp_path / "a.tif").write_text("mine")
    for path, overwrite, cause in [
        (normalised.path, True, "overwrite the input"),
        (tmp_path / "link.tif", True, "overwrite the input"),
        (tmp_path / "mine.zarr", True, "not a Zarr image"),
        (tmp_path / "a.tif", False, "already exists"),
        (tmp_path / "a.bmp", False, "Cannot tell the format"),
    ]:
        with pytest.raises(iso.IsostainError, match=cause):
            iso.write_slide(normalised, path, overwrite=overwrite)
    with pytest.raises(iso.IsostainError, match="quality"):
        iso.write_slide(normalised, tmp_path / "b.tif", quality=0)


def test_tiles_past_four_gigabytes_are_found(tmp_path, monkeypatch):
    from isostain.slides.writers import tiff

    def then_a_hole(path, *arguments, write=tiff._write_directories):
        write(path, *arguments)
        with path.open("r+b") as file:
            file.truncate(2**32 - 20_000)  # sparse, so it takes no space

    monkeypatch.setattr(tiff, "_write_directories", then_a_hole)
    image = tissue(1100)
    path = iso.write_slide(image, tmp_path / "a.tif", lossless=True)
    assert np.array_equal(iso.open_slide(path).levels[0], image)
    assert np.array_equal(np.asarray(openslide.OpenSlide(path).read_region((0, 0), 0, (1100, 1100)))[..., :3], image)
    assert json.loads(tifffile.TiffFile(path).pages[0].description) == {"isostain": {}}
    path.unlink()
