import cv2
import numpy as np
import pytest

from isostain.learning.cell_network import shipped_network
from isostain.learning.network_layout import (
    CELL_CLASSES,
    CELL_STRIDE,
    CONTEXT_STRIDE,
    MAP_STRIDE,
    NETWORK_FILE,
    NETWORK_HALO,
    NETWORK_MPP,
    network_input,
)
from isostain.scoring.nuclei.network import nuclei_in_maps
from isostain.training.chance import Chance
from isostain.training.outlining import maps_of_image, with_outlines
from isostain.training.schedule import TrainingPlan
from isostain.training.simulator import simulate
from isostain.training.validation import validate

GLASS = np.full(3, 240)


def test_the_file_is_small_and_states_its_layout():
    network = shipped_network()
    assert NETWORK_FILE.stat().st_size < 5e6
    assert (network.mpp, network.halo, network.classes) == (NETWORK_MPP, NETWORK_HALO, CELL_CLASSES)
    maps = maps_of_image(network, np.zeros((32, 48, 3), np.uint8), GLASS)
    strides = dict.fromkeys(["centres", "membrane", "nucleus"], MAP_STRIDE)
    strides |= dict.fromkeys(["rays", "classes", "features"], CELL_STRIDE) | {"context": CONTEXT_STRIDE}
    assert {name: maps.stride(name) for name in maps.outputs} == strides
    np.testing.assert_allclose(maps.outputs["classes"].sum(axis=0), 1, atol=1e-5)


def test_the_weights_come_from_the_default_plan():
    assert shipped_network().metadata["plan"] == TrainingPlan().model_dump_json()


@pytest.mark.parametrize("radius", [9, 11])
def test_a_diagram_of_plain_discs_is_tumour(radius):
    pixels = np.full((256, 256, 3), 225, np.uint8)
    centres = np.mgrid[32:230:32, 32:230:32].reshape(2, -1).T
    for centre in centres:
        cv2.circle(pixels, centre.tolist(), radius, (125, 120, 180), -1)
    maps = maps_of_image(shipped_network(), cv2.GaussianBlur(pixels, (0, 0), 0.7), GLASS)
    assert len(nuclei_in_maps(maps, shipped_network().centre_threshold)[0]) == len(centres)
    assert np.mean(maps.at("classes", centres).argmax(axis=1) == CELL_CLASSES.index("tumour")) > 0.9


def test_the_input_is_zero_on_glass_of_any_colour():
    glass = np.array([230, 225, 190], np.uint8)
    planes = network_input(np.array([[glass, glass // 2]]), glass)
    np.testing.assert_allclose(planes[0, :, 0], [[0, 0.72]] * 3, atol=0.01)


def test_nothing_beyond_the_halo_reaches_a_tile():
    pixels = np.random.default_rng(0).integers(0, 256, (320, 320, 3), np.uint8)
    start = NETWORK_HALO + 48
    whole = maps_of_image(shipped_network(), pixels, GLASS)
    tile = maps_of_image(shipped_network(), pixels[48:-48, 48:-48], GLASS)
    for name, values in tile.outputs.items():
        own = slice(NETWORK_HALO // tile.stride(name), -NETWORK_HALO // tile.stride(name))
        same = slice(start // tile.stride(name), -start // tile.stride(name))
        np.testing.assert_allclose(values[:, own, own], whole.outputs[name][:, same, same], rtol=1e-5, atol=1e-6)


@pytest.mark.parametrize("level", [0, 120, 240, 252])
def test_an_even_field_has_no_nuclei_or_membranes(level):
    network = shipped_network()
    pixels = np.random.default_rng(0).normal(level, 1.5, (128, 128, 3)).clip(0, 255).astype(np.uint8)
    maps = maps_of_image(network, pixels, GLASS)
    assert not len(nuclei_in_maps(maps, float(network.metadata["centre_threshold"]))[0])
    assert maps.outputs["membrane"].max() < float(network.metadata["membrane_threshold"])


@pytest.mark.parametrize("marker", ["nuclear", "membrane", "cytoplasmic", "lymphocyte"])
def test_drawn_cells_and_their_membranes_are_found(sets, marker):
    sources = ["flat", "drawn"] * 12
    crops = [simulate(sets, source, marker, Chance(1, 2, seed)) for seed, source in enumerate(sources)]
    scores = validate(shipped_network(), crops)
    assert scores.centre_f1 > 0.8
    assert scores.membrane_f1 > 0.6 or not any(crop.membrane.any() for crop in crops)


def test_points_get_the_outlines_of_their_nuclei(sets):
    before = sets["brca-m2c"][0].nuclei
    after = with_outlines(sets, shipped_network())["brca-m2c"][0].nuclei
    assert np.array_equal(after.classes, before.classes)
    assert np.abs(after.centres - before.centres).mean() < 1
    assert np.median(after.rays.max(axis=1)) == pytest.approx(10.5, abs=1.5)
    assert np.median(after.rays.min(axis=1)) == pytest.approx(5.5, abs=1)
