import json

import cv2
import dask.array as da
import numpy as np
import pytest
import shapely
from drawn_nuclei import GRADED, box, field, find, matching

import isostain as iso

IMAGE, TRUTH = field(side=1088, jitter=0, apart=64)
GRADES = [GRADED.index(label) for label in TRUTH.label]


def labels():
    out = np.zeros(IMAGE.shape[:2], np.int32)
    for index, (y, x, _) in enumerate(TRUTH.itertuples(index=False)):
        cv2.circle(out, (int(x), int(y)), 6, 1000 * index + 7, -1)
    return out


@pytest.mark.parametrize("wrap", [np.asarray, lambda array: da.from_array(array, 300)])
def test_labels_stand_in_for_the_detector(wrap):
    nuclei = find(IMAGE, segmentation=wrap(labels()))
    table = matching(nuclei, TRUTH, within=0.01)
    assert table.grade.tolist() == GRADES
    assert (table.area == (labels() == 7).sum() / 4).all()
    assert np.mean((nuclei.paint((0, 0, 1088, 1088)) > 0) != (labels() > 0)) < 0.003


def test_a_coarser_labels_layer_is_placed_by_its_scale():
    from napari.layers import Labels

    layer = Labels(labels()[::2, ::2], scale=(2, 2))
    table = matching(find(IMAGE, segmentation=layer), TRUTH, within=0.01)
    assert table.grade.tolist() == GRADES
    assert table.area.median() == pytest.approx(9 * np.pi, rel=0.1)


def test_qupath_cells_give_their_nucleus_and_class(tmp_path):
    features = [
        {"type": "Feature", "geometry": shapely.box(0, 0, 900, 900), "properties": {"objectType": "annotation"}}
    ]
    for index, (y, x, _) in enumerate(TRUTH.itertuples(index=False)):
        kind = [{"names": ["Tumor", "1+"]}, {"name": "Tumor: Negative"}, {"name": "Stroma"}, None][index % 4]
        cell, nucleus = (shapely.Point(x, y).buffer(radius) for radius in (14, 6))
        properties = {"objectType": "cell", "classification": kind}
        features.append({"type": "Feature", "geometry": cell, "nucleusGeometry": nucleus, "properties": properties})
    (path := tmp_path / "cells.geojson").write_text(json.dumps(features, default=shapely.geometry.mapping))
    table = matching(find(IMAGE, segmentation=path), TRUTH, within=0.01)
    assert table.grade.tolist() == GRADES
    assert table.label.tolist()[:4] == ["Tumor", "Tumor", "Stroma", "unclassified"]
    assert table.area.to_numpy() == pytest.approx(9 * np.pi, rel=0.01)
    assert len(find(IMAGE, [box(0, 0, 100, 200)], segmentation=path)) == 3


def test_our_own_export_comes_back(tmp_path):
    ours = find(IMAGE)
    again = find(IMAGE, segmentation=iso.write_geojson(ours, tmp_path / "ours.geojson"))
    assert matching(again, ours.table).dab.to_numpy() == pytest.approx(ours.dab, abs=0.04)


def test_empty_labels_hold_no_nuclei():
    assert len(find(IMAGE, segmentation=np.zeros(IMAGE.shape[:2], np.uint16))) == 0


@pytest.mark.parametrize(
    ("given", "message"),
    [
        (labels() > 0, "label of its own"),
        (labels()[:50], "same size"),
        (labels() / 2, "whole numbers"),
        (3, "holds no"),
    ],
)
def test_wrong_labels_are_refused(given, message):
    with pytest.raises(iso.IsostainError, match=message):
        find(IMAGE, segmentation=given)


@pytest.mark.parametrize(
    ("saved", "message"),
    [
        ([1, 2], "not GeoJSON"),
        ({"features": []}, "no cells"),
        (shapely.box(0, 0, 500, 500), "µm wide"),
        (shapely.box(5000, 0, 5010, 10), "None of the nuclei"),
    ],
)
def test_wrong_geojson_is_refused(saved, message, tmp_path):
    (path := tmp_path / "cells.geojson").write_text(json.dumps(saved, default=shapely.geometry.mapping))
    with pytest.raises(iso.IsostainError, match=message):
        find(IMAGE, segmentation=path)
