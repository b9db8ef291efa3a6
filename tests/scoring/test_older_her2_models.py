"""A HER2 model that 0.2.0 saved gives the grades and the measures that 0.2.0 gave with it on this drawn image."""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from PIL import Image
from synthetic import DAB, HAEMATOXYLIN, WHITE

import isostain as iso
from isostain.stains.dyes import basis

FORMATS = Path(__file__).parents[1] / "formats"
PROFILE = iso.Profile(white=WHITE, vectors=basis(np.array([HAEMATOXYLIN, DAB])))


def test_the_same_grades():
    image = np.array(Image.open(FORMATS / "scored-by-0.2.0/membranes.jpg"))
    gave = pd.DataFrame(json.loads((FORMATS / "scored-by-0.2.0/her2-model.json").read_text("utf-8")))
    boxes = [[(0, x), (0, x + 440), (440, x + 440), (440, x)] for x in range(0, image.shape[1], 440)]
    table = iso.score_her2(image, boxes, 0.5, PROFILE, model=FORMATS / "her2-model-1.zip").table
    pd.testing.assert_frame_equal(table[gave.columns].astype(float), gave, atol=2e-3)
