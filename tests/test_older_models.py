"""Models that 0.2.0 saved give the scores that 0.2.0 gave with them on these drawn images."""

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
