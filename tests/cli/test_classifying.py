import json

import numpy as np
import pandas as pd
import pytest
from commands import status
from drawn_tissue import KINDS, section, smear, square
from PIL import Image
from synthetic import paint, write_pyramid

import isostain as iso


def test_a_region_model_is_taught_applied_and_limits_scores(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    slide = write_pyramid(tmp_path / "one.tif", paint(section()), 1, compression="zlib")
    drawn = [
        {
            "type": "Feature",
            "geometry": {"type": "Polygon", "coordinates": [[point[::-1] for point in square(y, x)]]},
            "properties": {"classification": {"name": name}},
        }
        for name, x in (("tumour", 100), ("stroma", 600))
        for y in (100, 400)
    ]
    (tmp_path / "drawn.geojson").write_text(json.dumps(drawn))
    teach = "regions", slide, "--regions", "drawn.geojson", "--train"
    assert status(*teach, "t.model") == 0
    assert "exists" in status(*teach, "t.model")
    assert "input" in status(*teach, "drawn.geojson", "--overwrite")
    assert status("regions", slide, "--region-model", "t.model") == 0
    found = iso.find_regions(slide, iso.train_regions([(slide, "drawn.geojson")]))
    assert pd.read_csv("regions.csv").percent.tolist() == pytest.approx(found.table.percent.tolist())

    assert "--only" in status("cells", slide, "--region-model", "t.model")
    assert "tumour, stroma" in status("cells", slide, "--region-model", "t.model", "--only", "fat")
    limit = "--region-model", "t.model", "--only", "tumour"
    assert status("cells", slide, *limit, "--outlines", "--nuclei", "-o", "cells.xlsx") == 0
    nuclei = iso.find_nuclei(slide, iso.combine_regions(slide, within=found.select("tumour")))
    sheets = pd.read_excel("cells.xlsx", None)
    assert sheets["by region"].cells.item() == sheets["by slide"].cells.item() == len(nuclei) > 100
    assert pd.read_csv("one.cells.nuclei.csv").x.max() < 500
    assert status("cells", slide, "--segmentation", "one.cells.geojson", "-o", "again") == 0
    assert pd.read_csv("again/cells.csv").cells.item() == len(nuclei)
    assert "no class benign" in status("cells", slide, "--classes", "benign", "-o", "classes")


def test_tumour_needs_no_model(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    slide = write_pyramid(tmp_path / "one.tif", paint(section()), 1, compression="zlib")
    found = iso.find_regions(slide)
    assert status("regions", slide) == 0
    assert pd.read_csv("regions.csv").percent.tolist() == pytest.approx(found.table.percent.tolist())
    assert status("cells", slide, "--only", "tumour", "--no-focus") == 0
    nuclei = iso.find_nuclei(slide, iso.combine_regions(slide, within=found.select("tumour")))
    assert pd.read_csv("cells.csv").cells.item() == len(nuclei)


def test_cores_are_limited_to_classes_too(demo_folder, tmp_path):
    slide = demo_folder / "control A.ome.tif"
    grid = iso.find_cores(slide)
    first, second = (each.geometry.centroid.buffer(60).exterior.coords for each in grid.regions.items[:2])
    model = iso.train_regions([(slide, {"a": [np.fliplr(first)], "b": [np.fliplr(second)]})])
    path, within = model.save(tmp_path / "t.model"), iso.find_regions(slide, model, grid).select("a")
    regions = iso.combine_regions(slide, grid, within=within)
    assert status("tma", slide, "--no-focus", "--region-model", path, "--only", "a", "-o", tmp_path) == 0
    expected = iso.score_area(slide, regions).table.tissue_mm2
    assert pd.read_csv(tmp_path / "tma.csv").tissue_mm2.sum() == pytest.approx(expected.sum())
    assert expected.sum() < 0.9 * iso.score_area(slide, grid).table.tissue_mm2.sum()
    assert status("cells", slide, "--cores", "--region-model", path, "--only", "a", "-o", tmp_path) == 0
    cells = iso.score_nuclei(iso.find_nuclei(slide, regions)).table.cells
    assert pd.read_csv(tmp_path / "cells.csv").cells.tolist() == cells.tolist()


def test_texture_is_taught_from_folders(tmp_path, capsys):
    for kind in KINDS:
        (tmp_path / "smears" / kind).mkdir(parents=True)
        for seed in range(3):
            Image.fromarray(smear(kind, seed)).save(tmp_path / "smears" / kind / f"{kind} {seed}.png")
    model = tmp_path / "smears.model"
    assert status("texture", tmp_path / "smears", "--train", model, "--mask-nuclei") == 0
    assert "accuracy smooth" in capsys.readouterr().out
    assert iso.TextureModel.load(model) == iso.train_texture(tmp_path / "smears", mask_nuclei=True)
    assert status("texture", *(tmp_path / "smears" / kind for kind in KINDS), "--model", model, "-o", tmp_path) == 0
    assert pd.read_csv(tmp_path / "texture.csv").label.tolist() == sorted(KINDS * 3)
    assert "either" in status("texture", tmp_path / "smears")
