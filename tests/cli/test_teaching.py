import json

import numpy as np
import pandas as pd
import pytest
from commands import status
from drawn_nuclei import PROFILE, field, find
from synthetic import write_pyramid

import isostain as iso

IMAGE, TRUTH = field(side=288)


@pytest.fixture
def slide(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    PROFILE.save("profile.json")
    return write_pyramid(tmp_path / "one.tif", IMAGE, 0.5, compression="zlib")


def test_nuclei_and_grades_are_taught_from_a_sheet_as_a_spreadsheet_saves_it(slide, tmp_path):
    (tmp_path / "marks").mkdir()
    text = TRUTH.rename(columns={"x": "X", "label": "Class"}).to_csv(sep=";", decimal=",", index=False)
    (tmp_path / "marks/one.csv").write_text(f"Marked nuclei\n\n{'Weak'.join(text.rsplit('weak', 1))};;\n")
    teach = "teach-cells", slide, "--profile", "profile.json", "--points", "marks", "-o"
    assert status(*teach, "a.model", "--learn", "classes") == 0
    assert iso.NucleusModel.load("a.model") == iso.train_nuclei([(slide, TRUTH)], profile=PROFILE, detection=False)
    assert status(*teach, "b.model", "--learn", "cmyk") == 0
    assert iso.Grader.load("b.model") == iso.train_grader([(find(IMAGE), TRUTH)])
    assert status("cells", slide, "--profile", "profile.json", "--grader", "b.model", "--least-cells", 1) == 0
    assert pd.read_csv("cells.csv").strong.item() == (TRUTH.label == "strong").sum()
    assert "input" in status(*teach, "marks/one.csv", "--overwrite")
    (tmp_path / "marks/one.csv").write_text(f"{text};12;weak")
    assert f"line {len(TRUTH) + 2} lacks its x or y" in status(*teach, "c.model")
    (tmp_path / "marks/one.csv").rename(tmp_path / "marks/other.csv")
    assert "0 sheets named one" in status(*teach, "c.model")


def test_her2_is_taught_from_regions_that_are_named_after_their_grades(slide, tmp_path):
    square = np.array([(0, 0), (144, 0), (144, 144), (0, 144), (0, 0)])
    drawn = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [(square + corner).tolist()]},
            "properties": {"classification": {"name": name}},
        }
        for name, corner in zip(("0", "0", "3+", "3+"), square[:4], strict=True)
    ]
    (tmp_path / "graded.geojson").write_text(json.dumps(drawn))
    teach = "her2", slide, "--profile", "profile.json", "--least-cells", 5, "--train", "her2.model"
    assert "--regions" in status(*teach)
    assert status(*teach, "--regions", "graded.geojson") == 0
    scores = iso.score_her2(slide, "graded.geojson", profile=PROFILE, settings={"least_cells": 5})
    assert iso.Her2Model.load("her2.model") == iso.train_her2([(scores, [0, 0, 3, 3])])
