"""Ordinary spellings are understood, slips are refused, and the report says only what was done."""

import re
import shutil

import pandas as pd
import pytest
from commands import status
from drawn_nuclei import box
from synthetic import tissue, write_pyramid

import isostain as iso


def read(folder, *lines):
    (folder / "typed.csv").write_text("\n".join(lines), "utf-8")
    return iso.read_sheet(folder / "typed.csv")


@pytest.mark.parametrize("heading", ["marker", "Biomarker", "ANTIBODY", "Primary antibody"])
@pytest.mark.parametrize("name", ["HER2 (4B5)", "her2/neu", "c-erbB-2", "HER-2 4B5"])
def test_a_marker_keeps_its_clinical_scores(folder, heading, name):
    study = read(folder, f"slide,{heading}", f"Smith-1.tif,{name}")
    assert study.marker(study.slides[0].marker).her2 is not None


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        (["slide,Markr", "Smith-1.tif,CK99"], "Rename it marker"),
        (["slide,IHC", "Smith-1.tif,Ki67"], "holds markers"),
        (["slide,Scan batch", "Smith-1.tif,A"], "Rename it batch"),
        (["slide,batch,ctrl", "Smith-1.tif,A,yes"], "no column control"),
        (["slide,control", "Smith-1.tif,yes"], "a control and no batch"),
        (["slide,marker", "Smith-1.tif,Ki76"], "Write Ki67"),
        (["slide,marker", "Smith-1.tif,Kl67"], "Write Ki67"),
        (["slide,marker", "Smith-1.tif,breast HER2"], "Write HER2"),
        (["slide,mpp", "Smith-1.tif,0.25"], "states 0.5"),
    ],
)
def test_slips_in_a_sheet_are_refused(folder, lines, cause):
    with pytest.raises(iso.IsostainError, match=cause):
        read(folder, *lines)


def test_a_sheet_s_pixel_size_serves_only_a_file_that_lacks_one(folder):
    write_pyramid(folder / "photo.tif", tissue(), None)
    study = read(folder, "Slides", "", "slide,mpp,marker,age", "Smith-1.tif,0.51,HER3,50", "photo.tif,0.3,p63,61")
    assert [study.open(name).mpp for name in study.names] == [0.5, 0.3]


def test_with_marker_changes_only_markers_that_slides_have(folder):
    study = iso.Study().add(folder / "Smith-1.tif", marker="Ki67").add(folder / "Müller-2.tif", marker="ki-67")
    assert study.marker_names == ["Ki67"]
    assert study.with_marker("MIB-1", tma=True).marker("Ki67").tma
    for name in ("Ki76", "ER", "anything"):
        with pytest.raises(iso.IsostainError, match="Ki67"):
            study.with_marker(name, tma=True)


def test_the_vector_method_holds_outside_a_batch(folder):
    study = iso.Study().add(folder / "Müller-2.tif").with_marker(focus=None).scored()
    textbook = study.with_marker(method="textbook")
    assert set(textbook.score_table().note) == {"area scores are stale"}
    wanted = iso.score_area(
        folder / "Müller-2.tif", profile=iso.fit_profile(folder / "Müller-2.tif", method="textbook")
    )
    assert textbook.scored().score_table().qs.item() == wanted.table.qs.item() != study.score_table().qs.item()


def test_named_regions_and_long_file_names_end_no_run(folder):
    long = shutil.copy(folder / "Smith-1.tif", folder / f"{'é' * 125}.tif")
    regions = iso.combine_regions(long, [box(0, 0, 600, 600), box(0, 0, 400, 400)])
    regions = regions.replace(items=[each.replace(name="Tumor") for each in regions.items])
    study = iso.Study().add(long, "A", marker="Ki67", regions=regions, case="P1")
    run = iso.run_study(study, folder / "out")
    assert not run.problems and len(list((folder / "out/slides").iterdir())) == 1
    whole = run.table.iloc[0]
    case = run.study.score_table("case").iloc[0]  # the inner region must not count twice
    assert (case.cells, case.tissue_px) == (whole.cells, whole.tissue_px)
    assert status("cells", long, "-o", folder / "cells") == 0
    absent = read(folder, "slide", "Smith-1.tif", f"{'x' * 300}.tif")
    assert len(iso.run_study(absent, folder / "second").problems) == 1


def methods(study, path):
    page = iso.write_report(study, path, overwrite=True, coded=False).read_text("utf-8")
    return re.search("<h2>Methods</h2>(.*)<h2>Parameters", page, re.DOTALL)[1]


def test_the_methods_state_only_what_was_done(folder):
    path = folder / "report.html"
    alone = iso.Study().add(folder / "Smith-1.tif")
    assert "Nothing has been measured" in methods(alone, path)
    text = methods(alone.with_marker(focus=None).scored(), path)
    assert "No batch correction" in text and "on their own" in text and "labelling index" in text
    assert not re.search("RMSE|reference block|Vahadane|Nuclei|blurred", text)
    batches = iso.read_sheet(folder / "sheet.csv").with_target("lot A")
    text = methods(batches.fitted(), path)
    assert "strength of haematoxylin and DAB was fitted" in text and "RMSE" in text and "labelling index" not in text
    text = methods(batches.with_correction("lot B", "none").fitted(), path)
    assert "No batch correction" in text and "was fitted" not in text


def test_a_flat_folder_needs_no_batch_control_or_target(tmp_path):
    (tmp_path / "photos").mkdir()
    names = ["p1_a", "p1_b", "p2_control"]
    for seed, name in enumerate(names):
        write_pyramid(tmp_path / f"photos/{name}.tif", tissue(400, 0.2 + 0.2 * seed, seed), None)
    run = "run", tmp_path / "photos", "--marker", "ki-67", "--mpp", 0.5, "-o", tmp_path / "photos/out"
    assert "finds no case" in status(*run, "--case-pattern", "p1")
    for _ in range(2):
        assert status(*run, "--case-pattern", r"(p\d)_") == 0
    table = pd.read_csv(tmp_path / "photos/out/scores.csv")
    alone = [iso.score_nuclei(iso.find_nuclei(tmp_path / f"photos/{name}.tif", mpp=0.5)).table for name in names]
    assert table.percent_positive.tolist() == pytest.approx(pd.concat(alone).percent_positive.tolist())
    cases = pd.read_csv(tmp_path / "photos/out/scores-by-case.csv")
    assert cases.case.tolist() == ["p1", "p2"] and cases.cells[0] == table.cells[:2].sum()


def test_settings_keep_what_makes_them_the_markers_own(folder):
    study = read(folder, "slide,marker", "Smith-1.tif,ER", "Müller-2.tif,PD-L1")
    study = study.with_marker(cells={"least_cells": 50}, grading=iso.Grading(strong=0.7))
    assert [study.marker(name).cells.preset.scale for name in ("ER", "PD-L1")] == ["ER", "PD-L1"]
    assert study.marker("PD-L1").grading == iso.Grading(weak=0.1, strong=0.7, completeness=0.25)
    study = study.with_marker("ER", cells={"compartment": "cytoplasm"}).with_marker("ER", cells={"least_cells": 5})
    assert study.marker("ER").cells == iso.Scoring(marker="ER", compartment="cytoplasm", least_cells=5)
    assert study.with_marker("ER", cells={"marker": "CD8"}).marker("ER").cells == iso.Scoring(marker="CD8")
    assert study.with_marker("ER", cells=None).marker("ER").cells is None


@pytest.mark.parametrize(("options", "weak"), [([], 0.1), (["--weak", "0.2"], 0.2)])
def test_a_typed_option_overrules_the_preset_though_it_is_the_default(folder, monkeypatch, options, weak):
    markers = []

    def stop(slides, given, marker, *_):
        markers.append(marker)
        raise iso.IsostainError("Enough.")

    monkeypatch.setattr("isostain.cli.cells.CommandStudy", stop)
    status("cells", folder / "Smith-1.tif", "--marker", "PD-L1", *options, "-o", folder / "out")
    assert markers[0].grading == iso.Grading(weak=weak, completeness=0.25)


def test_slides_marked_as_having_no_case_are_not_pooled(folder):
    lines = ["slide,case", "Smith-1.tif,N/A", "Müller-2.tif,-", "a control.tif,P\xa01", "b control.tif,P  1"]
    assert [each.case for each in read(folder, *lines).slides] == ["", "", "P 1", "P 1"]


def test_a_run_says_that_slides_lack_their_marker(folder, capsys):
    read(folder, "slide,marker", "Smith-1.tif,CD99", "Müller-2.tif,")
    assert status("run", folder / "typed.csv", "--no-pages", "-o", folder / "out") == 0
    assert "1 of the slides have no marker" in capsys.readouterr().out
