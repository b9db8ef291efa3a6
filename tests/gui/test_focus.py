"""The Focus dock."""

import numpy as np
import pandas as pd
import pytest
from drawn_arrays import write_array

import isostain as iso
from isostain.slides.sources import world_matrix


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("focus")
    write_array(folder / "sharp.tif")
    write_array(folder / "soft.tif", blurred=[(0, 1)], shift=30, other=True)
    return folder


def test_blur_is_mapped_flagged_and_left_out(viewer, dock, click, replay, answer, folder, tmp_path):
    study = iso.Study().add(folder / "sharp.tif", "A", control=True).add(folder / "soft.tif", "B", control=True)
    study = study.with_target("A").fitted()
    iso.show(study.replace(shown=study.names), viewer)
    panel = dock("Focus")
    panel.source.value = panel.session.layers_of("soft")[-1]
    click(dock("TMA cores"), "Find cores")  # with the normalised layer chosen
    assert iso.study_of(viewer).table.state.tolist() == ["fitted"] * 2
    click(panel, "Measure")
    table = panel.tables()["region"]
    assert table.region[table.blurred].tolist() == ["A2"] and "A2 flagged" in panel.verdict.text()
    result = replay(panel)["result"]
    np.testing.assert_allclose(table.blur.astype(float), result.table.blur)
    (layer,) = [each for each in viewer.layers if "blur" in each.name]  # the full map replaced the sampled one
    np.testing.assert_array_equal(layer.data, result.map)
    core = study.entry("soft").grid.core("A2")
    assert layer.get_value(panel.source.value.data_to_world((core.y, core.x)), world=True) > result.limit

    click(panel, "Check all slides")
    assert panel.rescan_note.text() == "Checked 2 of 2 slides; 1 to rescan."
    assert replay(panel)["result"][["slide", "regions"]].to_numpy().tolist() == [["soft", "A2"]]

    click(panel, "Exclude blurred areas")
    after = iso.study_of(viewer)
    assert viewer.layers["soft left out as blurred"].visible and panel.tables()
    assert after.transform("soft") == replay(panel)["study"].transform("soft") != study.transform("soft")
    area = dock("Area scores")
    area.source.value = panel.source.value
    assert "Blurred areas were left out" in click(area, "Score")
    scores = area.tables()["region"].set_index("region")
    assert pd.isna(scores.li["A2"]) and scores.blurred["A2"] and scores.li["A3"] > 0
    path = answer(tmp_path / "scores.csv")
    click(area, "Export…")
    exported = pd.read_csv(path)
    replay(area)
    pd.testing.assert_frame_equal(pd.read_csv(path), exported)
    assert not area.state.text() and not panel.state.text()

    panel.session.results.clear()  # as on reopening
    viewer.layers["soft mask"].name = "scored"
    iso.show(iso.study_of(viewer), viewer)
    assert viewer.layers["soft mask"].data[0].name == viewer.layers["scored"].data[0].name
    panel.session.results.clear()
    panel.refresh()
    assert "Click Measure to see it again" in panel.state.text()

    click(panel, "Include them again")
    assert iso.study_of(viewer).transform("soft") == study.transform("soft")
    assert not viewer.layers["soft left out as blurred"].visible
    panel.form["quick"].value = True
    click(area, "Score")
    assert "blur flags are stale" in area.state.text() and "Measure again" in panel.state.text()


def test_rescans_are_lined_up_and_pairs_are_tested(viewer, dock, click, replay, answer, folder, tmp_path):
    expected = iso.compare_scans(folder / "sharp.tif", folder / "soft.tif")
    assert iso.show(expected, viewer).name == "sharp colour difference"
    first, second = viewer.layers["sharp"], viewer.layers["soft"]
    panel = dock("Focus")
    click(panel, "Compare")
    pd.testing.assert_frame_equal(replay(panel)["result"].table, expected.table)
    np.testing.assert_allclose(world_matrix(first) @ (500, 500, 1), world_matrix(second) @ (530, 530, 1), atol=1)
    panel.rescans.map.value = "blur"
    assert np.nanmax(viewer.layers["sharp added blur (µm)"].data) > 1.5
    click(panel, "One view")

    answer(folder / "pairs.csv").write_text(
        "first,second,first_result,second_result\nsharp.tif,soft.tif,positive,negative\nsharp.tif,sharp.tif,positive,positive\n"
    )
    click(panel, "Sheet of pairs…")
    assert panel.rescans.summary.text() == "1 of 2 results flipped (50 %)."
    answer(tmp_path / "figures.xlsx")
    click(panel, "Save figures…")
    assert list(pd.read_excel(tmp_path / "figures.xlsx", None)) == ["pairs", "concordance", "tests"]

    panel.source.value = viewer.add_image(np.asarray(first.data[1]), name="coarse", scale=(1, 1), units=("um", "um"))
    assert "too coarse" in click(panel, "Measure")
    assert "too coarse" in click(panel, "Exclude blurred areas")
    assert not iso.study_of(viewer).marker().exclude_blurred
