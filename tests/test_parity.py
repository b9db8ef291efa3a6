"""Every analysis gives the same numbers from a run, its own command, the plain functions and its dock."""

import os
import sys

import cv2
import numpy as np
import pandas as pd
import pytest
from commands import status
from drawn_arrays import write_array
from drawn_tissue import sheet, square
from synthetic import EOSIN, HAEMATOXYLIN, amounts, other_batch, paint, write_pyramid

import isostain as iso

LOT = (0.8, 1.3)
FAULTY = ["eosin", "bare", "blank"]
SLIDES = ["sound", "soft", "membranes", *FAULTY]
IN_DOCKS = ["soft", "membranes", "eosin", "bare"]
# Each analysis's command with its options, the column to compare, and that column's name in a study.
ROUTES = {
    "area": (["tma", "--grid", "grid.json", "--least-tissue", 0], "li", "li"),
    "cells": (["cells", "--least-cells", 10], "percent_positive", "percent_positive"),
    "her2": (["her2", "--least-cells", 10], "intense_percent", "her2_intense_percent"),
    "focus": (["focus"], "blurred_percent", "blurred_percent"),
    "texture": (["texture", "--model", "texture.model"], "distance_1", "texture_distance_1"),
}
DOCKS = {"area": "Area scores", "cells": "Cells", "her2": "HER2", "focus": "Focus"}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("parity")
    sound = amounts(440, 0.2, seed=3)
    images = {
        "target": paint(amounts(440)),
        "control": other_batch(amounts(440), LOT, seed=1),
        "sound": other_batch(sound, LOT),
        "soft": other_batch(cv2.GaussianBlur(sound, (0, 0), 2.2), LOT),
        "membranes": sheet(0.8, stained=60),
        "eosin": paint(sound, (HAEMATOXYLIN, EOSIN)),
        "bare": other_batch(amounts(440, 0.8) * (0, 1), LOT),
        "blank": other_batch(sound * 0),
    }
    for name, image in images.items():
        write_pyramid(folder / f"{name}.tif", image, compression="zlib")
    iso.Grid().add(220, 220, 400).save(folder / "grid.json")  # one core that covers the slide
    patches = [paint(amounts(160, share, seed, margin=0)) for share in (0.2, 0.8) for seed in range(3)]
    iso.train_texture(patches, ["few"] * 3 + ["many"] * 3).save(folder / "texture.model")
    classes = {"a": [square(60, 60), square(60, 260)], "b": [square(260, 60), square(260, 260)]}
    iso.train_regions([(folder / "sound.tif", classes)]).save(folder / "regions.model")
    return folder


@pytest.fixture(scope="module", params=["alone", "batch"])
def run(request, folder):
    """A run of every analysis, on slides with no batch or on slides in a batch with a control."""
    study = iso.Study().add([folder / f"{name}.tif" for name in SLIDES], "B" if request.param == "batch" else "")
    if request.param == "batch":
        study = study.add(folder / "target.tif", "A", control=True).add(folder / "control.tif", "B", control=True)
        study = study.with_target("A")
    models = {"texture_model": folder / "texture.model", "region_model": folder / "regions.model"}
    study = study.with_marker(cells={"least_cells": 10}, her2={"least_cells": 10}, **models)
    return iso.run_study(study, folder / request.param, export=iso.ExportSettings(lossless=True))


def of_the_study(run, column, per="region"):
    return run.study.score_table(per).set_index("slide")[column][SLIDES].astype(float)


def batch_options(run, kind=""):
    if not run.study.groups:
        return []
    return ["--target", "target.tif"] + ([] if kind == "focus" else ["--control", "control.tif"])


def plain_result(kind, slide, folder, reference=None):
    if kind == "area":
        return iso.score_area(slide)
    if kind == "cells":
        return iso.score_nuclei(iso.find_nuclei(slide), least_cells=10)
    if kind == "her2":
        return iso.score_her2(slide, settings={"least_cells": 10})
    if kind == "focus":
        return iso.measure_focus(slide, reference=reference)
    return iso.TextureModel.load(folder / "texture.model").classify(slide)


def plain_value(kind, slide, folder, reference=None):
    try:
        return float(plain_result(kind, slide, folder, reference).table[ROUTES[kind][1]].astype(float).item())
    except iso.IsostainError:
        return np.nan


def test_faulty_slides_get_no_score(run):
    assert of_the_study(run, "li").isna().tolist() == [name in ("eosin", "blank") for name in SLIDES]
    assert of_the_study(run, "percent_positive").isna().tolist() == [name in FAULTY for name in SLIDES]
    assert np.isnan(of_the_study(run, "her2_grade")["eosin"])


@pytest.mark.parametrize("kind", ROUTES)
def test_commands(kind, run, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    (command, *options), column, in_study = ROUTES[kind]
    paths = [f"{name}.tif" for name in SLIDES]
    found = {}
    for index, group in enumerate([[each] for each in paths] if kind == "area" else [paths]):  # a grid is one slide's
        out = tmp_path / f"{index}.csv"
        status(command, *group, *options, *batch_options(run, kind), "-o", out)
        if out.exists():
            found |= pd.read_csv(out).set_index("slide")[column].to_dict()
    np.testing.assert_allclose(pd.Series(found).reindex(SLIDES), of_the_study(run, in_study))


def test_the_command_for_tissue_classes(run, folder, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    paths = [f"{name}.tif" for name in SLIDES]
    status("regions", *paths, "--region-model", "regions.model", *batch_options(run), "-o", tmp_path)
    found = pd.read_csv(tmp_path / "regions.csv").query("region == 'a'").set_index("slide").percent
    np.testing.assert_allclose(found.reindex(SLIDES), of_the_study(run, "a_percent", "slide"))
    plain = iso.find_regions(run.study.normalised("sound"), "regions.model")
    assert plain.table.percent[0] == pytest.approx(found["sound"])


@pytest.mark.parametrize("kind", ROUTES)
def test_plain_functions(kind, run, folder):
    slides = [iso.open_slide(folder / f"{name}.tif") for name in SLIDES]
    reference = None
    if run.study.groups and kind == "focus":
        reference = iso.measure_focus(folder / "target.tif", quick=True)
    elif run.study.groups:
        transform = iso.match(iso.fit_profile(folder / "control.tif"), iso.fit_profile(folder / "target.tif"), True)
        slides = map(transform.apply, slides)
    found = [plain_value(kind, slide, folder, reference) for slide in slides]
    np.testing.assert_allclose(found, of_the_study(run, ROUTES[kind][2]))


@pytest.mark.parametrize("kind", ["area", "cells", "her2"])
def test_a_run_s_own_exports(kind, run, folder):
    if not run.study.groups:
        assert not (folder / "alone/slides").exists()
        return
    found = [plain_value(kind, folder / f"batch/slides/{name}.ome.tif", folder) for name in SLIDES]
    np.testing.assert_allclose(found, of_the_study(run, ROUTES[kind][2]), atol=0.5)


@pytest.mark.skipif(sys.platform == "linux" and not os.environ.get("DISPLAY"), reason="no display")
def test_docks(run, qtbot):
    import napari

    from isostain.gui.workspace.menu import open_dock

    viewer = napari.Viewer(show=False)
    try:
        iso.show(run.study.replace(scores=(), shown=IN_DOCKS), viewer)
        for kind, title in DOCKS.items():
            panel = open_dock(viewer, title)
            for name in IN_DOCKS:
                panel.source.value = panel.session.layers_of(name)[-1]
                panel.guarded(panel.score)
                panel.wait()
                assert "Unexpected" not in panel.message.text()
            found = iso.study_of(viewer).score_table().set_index("slide")[ROUTES[kind][2]][IN_DOCKS]
            np.testing.assert_allclose(found.astype(float), of_the_study(run, ROUTES[kind][2])[IN_DOCKS])
    finally:
        viewer.close()


def test_a_control_array_is_sampled_the_same_way_everywhere(tmp_path):
    target = write_array(tmp_path / "a.tif")
    control = write_array(tmp_path / "b.tif", other=True, shift=20)
    study = iso.Study().add(target, "A", control=True).add(control, "B", control=True).with_target("A").fitted()
    assert len(study.entry("b").grid.cores) == 8
    assert study.transform("b") == iso.match(iso.fit_profile(control), iso.fit_profile(target), controls=True)
    assert status("normalise", control, "--target", target, "--controls", "-o", tmp_path / "out.tif") == 0
    assert iso.transform_of(tmp_path / "out.tif") == study.transform("b")
    without_core = study.edit("b", grid=study.entry("b").grid.mark("A1", excluded=True))
    assert without_core.table.state.tolist() == ["fitted", "stale"]
