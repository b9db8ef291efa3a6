"""Saved models give the scores that the release which saved them gave on these drawn images."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from drawn_nuclei import find
from PIL import Image

import isostain as iso

FORMATS = Path(__file__).parent / "formats"
SCORED = FORMATS / "scored-by-0.2.0"
GAVE = json.loads((SCORED / "scores.json").read_text("utf-8"))


def image(name):
    return np.array(Image.open(SCORED / f"{name}.jpg"))


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("nucleus-model", {"model": FORMATS / "nucleus-model-1.zip"}),
        ("rings", {"settings": {"method": "rings"}}),
        ("fauzi", {"settings": {"method": "fauzi"}}),
    ],
)
def test_the_same_nuclei(name, options):
    gave = pd.DataFrame(GAVE[name])
    table = find(image("nuclei"), **options).table
    pd.testing.assert_frame_equal(table[gave.columns], gave, check_dtype=False, atol=2e-3)


def test_the_same_grades():
    nuclei = find(image("nuclei"), settings={"method": "rings"})
    assert nuclei.regrade(iso.Grader.load(FORMATS / "nucleus-grader-1.zip")).grade.tolist() == GAVE["nucleus-grader"]


def test_the_same_regions():
    table = iso.find_regions(image("section"), FORMATS / "region-model-1.zip", mpp=1).table
    assert table.area_mm2.tolist() == pytest.approx(GAVE["region-model"], abs=1e-4)


def test_the_same_textures():
    gave = pd.DataFrame(GAVE["texture-model"])
    model = iso.TextureModel.load(FORMATS / "texture-model-1.zip")
    table = model.classify([image("fibrillary"), image("smooth")]).table
    pd.testing.assert_frame_equal(table[gave.columns], gave, check_dtype=False, atol=2e-3)


def test_models_of_format_2_give_what_they_gave_with_their_own_network():
    """The network's sums are rounded differently on other processors, so the figures may move a little."""
    labels = find(image("nuclei"), model=FORMATS / "nucleus-model-2.zip").table.label
    assert labels.value_counts().to_dict() == pytest.approx({"strong": 60, "tumour": 13}, abs=3)
    regions = iso.find_regions(image("section"), FORMATS / "region-model-2.zip", mpp=1)
    assert regions.table.percent.tolist() == pytest.approx([52.5, 47.5], abs=1.5)


def test_nuclei_of_format_2_open_whole():
    nuclei = iso.Nuclei.load(FORMATS / "nuclei-2.zip")
    assert (len(nuclei), nuclei.compartment, nuclei.classed_by_network) == (9, "cytoplasm", True)
    assert nuclei.tumour.all()
    assert nuclei.table.loc[0, ["area", "cell_area"]].tolist() == pytest.approx([39.34, 174.70], abs=0.01)
