from pathlib import Path

import cv2
import numpy as np
import pytest
from drawn_tissue import network, section, square
from synthetic import EOSIN, HAEMATOXYLIN, paint

import isostain as iso
from isostain.classify.region_model import RegionModel
from isostain.classify.region_network import Network
from isostain.learning.trees import Trees
from isostain.slides.level import Window

DRAWN = {"tumour": [square(100, 100), square(400, 300)], "stroma": [square(100, 500), square(400, 700)]}


@pytest.fixture(scope="module")
def model():
    return iso.train_regions([(paint(section()), DRAWN)], mpp=1)


@pytest.fixture(scope="module")
def found(model):
    return iso.find_regions(paint(section(1)), model, mpp=1)


def test_another_section_is_classified(model, found):
    classes = found.pyramid[0].read(Window(0, 0, 640, 896))
    assert np.mean(classes[64:-64, 64:440] == 1) > 0.97 < np.mean(classes[64:-64, 456:-64] == 2)
    assert not classes[:40].any()
    assert found.table.area_mm2.tolist() == pytest.approx([0.197, 0.197], rel=0.12)
    assert model.table.iou.min() > 0.95


def test_classes_limit_a_score(found, tmp_path):
    image = paint(section(1))
    by_class = iso.score_area(image, found).table
    tumour = iso.score_area(image, iso.combine_regions(image, within=found.select("Tumour"))).table
    assert by_class.li[0] == tumour.li.item() > 10 * by_class.li[1]
    assert iso.score_area(image, iso.write_geojson(found, tmp_path / "classes.geojson")).table.equals(by_class)
    with pytest.raises(iso.IsostainError, match="tumour, stroma"):
        found.select("ducts")


def test_an_absent_class_leaves_nothing_to_score(model):
    image = paint(section())
    only = iso.find_regions(image, model, [square(100, 600)], 1)
    assert iso.score_area(image, iso.combine_regions(image, within=only.select("tumour"))).table.li.isna().all()


def test_a_preview_and_other_tiles_agree_with_the_whole(model, found, monkeypatch):
    view = Window(200, 400, 296, 496)
    preview = iso.find_regions(paint(section(1)), model, [square(200, 400, 96)], 1)
    assert preview.map.size < 300
    assert np.array_equal(preview.pyramid[0].read(view), found.pyramid[0].read(view))
    monkeypatch.setattr(RegionModel, "side", 256)
    assert np.array_equal(iso.find_regions(paint(section(1)), model, mpp=1).map, found.map)


def test_tumour_regions_need_no_teaching(tmp_path):
    image = paint(section(1))
    found = iso.find_regions(image, mpp=1)
    classes = found.pyramid[0].read(Window(0, 0, 640, 896))
    assert found.classes == ("tumour", "stroma")
    assert np.mean(classes[64:-64, 64:440] == 1) > 0.8
    assert np.mean(classes[64:-64, 480:-64] == 2) > 0.9
    assert not classes[:40].any()
    saved = iso.tumour_model().save(tmp_path / "untaught.model")
    assert np.array_equal(iso.find_regions(image, saved, mpp=1).map, found.map)


def test_teaching_gives_way_to_the_untaught_regions_where_those_do_better(monkeypatch):
    def always_the_first_class(features, labels, pool):
        return Trees.of_cuts(features.shape[1], 0, [0], np.eye(2)[[0, 0]])

    monkeypatch.setattr("isostain.classify.region_model._fit", always_the_first_class)
    model = iso.train_regions([(paint(section()), dict(reversed(DRAWN.items())))], mpp=1)
    assert "untaught" in model.notes[0]
    assert model.table.iou.min() > 0.6
    assert iso.find_regions(paint(section(1)), model, [square(200, 150)], 1).table.percent[1] > 70


def test_iou_is_low_for_labels_that_mean_nothing():
    drawn = {name: [square(y, x) for y in (80, 260, 440)] for name, x in (("a", 80), ("b", 200))}
    drawn["a"][1], drawn["b"][1] = drawn["b"][1], drawn["a"][1]
    assert iso.train_regions([(paint(section()), drawn)], mpp=1).table.iou.max() < 0.7


def test_a_second_round_one_region_a_class_and_glass():
    drawn = {"tumour": [square(100, 100)], "stroma": [square(100, 500)], "glass": [square(0, 0, 30)]}
    model = iso.train_regions([(paint(section()), drawn)], mpp=1, self_training=True)
    assert model.table.iou.isna().all()
    assert "glass was left out" in model.notes[0]
    assert iso.find_regions(paint(section(1)), model, mpp=1).table.percent[0] == pytest.approx(50, abs=4)


def test_other_pixel_sizes_and_stains(model, found):
    finer = cv2.resize(paint(section(1)), None, fx=2.5, fy=2.5, interpolation=cv2.INTER_CUBIC)
    assert iso.find_regions(finer, model, mpp=0.4).table.percent[0] == pytest.approx(found.table.percent[0], abs=2)
    with pytest.raises(iso.IsostainError, match="finer scan"):
        iso.find_regions(finer, model, mpp=4)
    with pytest.raises(iso.IsostainError, match="looks like H&E"):
        iso.find_regions(
            paint(section() + np.array([0, 0.2]) * (section()[..., :1] > 0), (HAEMATOXYLIN, EOSIN)), model, mpp=1
        )


@pytest.mark.parametrize(
    ("drawn", "message"),
    [
        ({"tumour": DRAWN["tumour"]}, "two classes"),
        ({"a": [square(100, 100)], "b": [square(0, 0, 30)]}, "b was left out"),
        (DRAWN["tumour"], "no class"),
        (None, "no class"),
    ],
)
def test_wrong_examples(drawn, message):
    with pytest.raises(iso.IsostainError, match=message):
        iso.train_regions([(paint(section()), drawn)], mpp=1)


def test_saved_models(model, found, tmp_path):
    assert np.array_equal(iso.find_regions(paint(section(1)), model.save(tmp_path / "a.model"), mpp=1).map, found.map)
    old = iso.find_regions(paint(section(1)), Path(__file__).parents[1] / "formats/region-model-1.zip", mpp=1)
    assert np.mean(old.map == found.map) > 0.95


@pytest.mark.parametrize("side", [256, "any"])
def test_a_network_takes_the_model_s_place(tmp_path, found, side):
    path = network(tmp_path / "net.onnx", side, classes="tumour, stroma", mpp="1")
    assert np.mean(iso.find_regions(paint(section(1)), path, mpp=1).map == found.map) > 0.9


def test_networks_that_do_not_fit(tmp_path):
    path = network(tmp_path / "net.onnx", 256)
    with pytest.raises(iso.IsostainError, match="does not state its classes or mpp"):
        iso.find_regions(paint(section()), path, mpp=1)
    with pytest.raises(iso.IsostainError, match="each of its 3 classes"):
        iso.find_regions(paint(section()), Network.open(path, classes=["a", "b", "c"], mpp=1), mpp=1)
    (broken := tmp_path / "broken.onnx").write_text("no network")
    with pytest.raises(iso.IsostainError, match="not an ONNX network"):
        Network.open(broken)
