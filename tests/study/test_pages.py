"""The pages for a pathologist."""

import base64
import html
import re
import shutil

import cv2
import numpy as np
import pytest
import shapely
from synthetic import amounts, paint, write_pyramid

import isostain as iso
from isostain.plots.lettering import round_length
from isostain.plots.overlays import TissueSamples
from isostain.plots.typical_fields import field_shape, typical_fields
from isostain.scoring.nuclei.corrections import CellCorrection
from isostain.slides.regions import Region
from isostain.slides.sources import as_slide
from isostain.study.job import SlideJob
from isostain.study.pages.folder import page_names
from isostain.study.pages.pictures import slide_overlay


def words(path):
    """What a reader sees of a page."""
    body = path.read_text("utf-8").partition("<body>")[2]
    return " ".join(html.unescape(re.sub(r"<[^>]*>", " ", body)).split())


def pictures(path):
    found = re.findall(r'alt="([^"]*)" src="data:image/jpeg;base64,([^"]*)"', path.read_text("utf-8"))
    return [(alt, cv2.imdecode(np.frombuffer(base64.b64decode(data), np.uint8), 1)[..., ::-1]) for alt, data in found]


def pixels_of(picture, colour):
    return int((np.abs(picture.astype(int) - colour).max(axis=2) < 30).sum())


@pytest.fixture(scope="module")
def ki67(samples_folder, tmp_path_factory):
    """A scored case of two slides, and one of a single slide with an exclusion."""
    study = iso.Study()
    for name, case in (("case-02_a", "two"), ("case-02_b", "two"), ("case-03_a", "one")):
        study = study.add(samples_folder / f"Ki67/{name}.ome.tif", marker="Ki67", case=case)
    corner = Region(name="fold", geometry=shapely.box(0, 0, 400, 200), excluded=True)
    study = study.edit("case-03_a", regions=iso.Regions(items=[corner]))
    return study.with_marker("Ki67", focus=None).scored(folder=tmp_path_factory.mktemp("cells"))


def test_a_page_leads_with_the_score_of_the_case_and_shows_its_fields(ki67, tmp_path, monkeypatch):
    monkeypatch.setattr("isostain.study.analyses.cells.find_nuclei", None)  # the study holds the cells
    index = iso.write_case_pages(ki67, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["case-one.html", "case-two.html", "index.html"]
    two, one = ki67.score_table("case").itertuples()
    said = words(tmp_path / "case-two.html")
    score = f"{two.percent_positive:.1f} % positive ({two.ci_low:.0f}–{two.ci_high:.0f})"
    assert score in words(index) and said.index(score) < said.index(f"area score: {two.li:.1f} %")
    assert "case-02_a" in said and "case-02_b" in said and "holds real names" in said
    assert "drawn exclusions of 0.02 mm²" in words(tmp_path / "case-one.html")

    _, (caption, plain), (_, outlined), *typical = pictures(tmp_path / "case-one.html")
    assert caption == f"A: in the hot spot ({one.hot_spot:.0f} %)" and len(typical) == 4
    scan = np.asarray(ki67.open("case-03_a").levels[0])
    misfit = cv2.matchTemplate(scan, np.ascontiguousarray(plain[:200]), cv2.TM_SQDIFF)
    top, left = np.unravel_index(misfit.argmin(), misfit.shape)
    assert np.abs(scan[top : top + 200, left : left + plain.shape[1]].astype(int) - plain[:200]).mean() < 4
    spot = ki67.score_table("slide").iloc[2]
    assert top < spot.hot_spot_y < top + plain.shape[0] and left < spot.hot_spot_x < left + plain.shape[1]
    assert pixels_of(plain, (60, 110, 230)) < 20 and pixels_of(outlined, (60, 110, 230)) > 200
    assert (plain[-14:, :].max(axis=2) < 60).sum(axis=1).max() >= 100  # the bar of 50 µm


def test_corrections_and_decisions_are_told_and_stale_scores_are_not(ki67, tmp_path):
    nuclei = SlideJob(ki67, "case-03_a").restored("cells").nuclei
    (y, x), (other_y, other_x) = nuclei.outlines.centres[nuclei.grade > 0][[100, 200]]
    corrections = [CellCorrection(y=y, x=x, grade=0), CellCorrection(y=other_y, x=other_x, deleted=True)]
    study = ki67.with_corrections("case-03_a", corrections).scored().overrule("one", "low", "<i>crushed</i>")
    iso.write_case_pages(study.edit("case-02_a", mpp=0.4).edit("case-02_b", mpp=0.4), tmp_path)
    said = words(tmp_path / "case-one.html")
    automatic = ki67.score_table("case").percent_positive[1]
    assert f"2 cells (1 deleted, 1 regraded). Without them: {automatic:.1f} %" in said and "corrected cell" in said
    assert "overruled: low. Reason: <i>crushed</i>" in said
    said = words(tmp_path / "case-two.html")
    assert "stale" in said and "% positive" not in said
    assert not any("outlines" in alt for alt, _ in pictures(tmp_path / "case-two.html"))


def test_a_thumbnail_shows_a_result_and_her2_shows_its_membranes(samples_folder, tmp_path):
    study = iso.Study().add(samples_folder / "HER2/case-07_a.ome.tif", marker="HER2").with_marker("HER2", focus=None)
    study = study.scored(folder=tmp_path / "cells")
    overlay = slide_overlay(SlideJob(study, "case-07_a"))
    intense = dict(overlay.legend)["intense"]
    assert overlay.thumbnail(side=140).shape == (100, 140, 3)
    assert pixels_of(overlay.thumbnail(side=700), intense) > 1000
    assert pixels_of(overlay.thumbnail(side=700, overlaid=False), intense) == 0
    page = iso.write_case_pages(study, tmp_path).with_name("slide-case-07_a.html")
    assert "3+, positive" in words(page) and re.search(r"intense \d+\.\d % \(\d+–\d+\)", words(page))


def test_an_array_has_a_page_for_each_case_and_none_pools_strangers(demo_folder, tmp_path):
    path = demo_folder / "control A.ome.tif"
    grid = iso.find_cores(path)
    cases = {"A1": "P1", "B2": "P1", "C3": "P2"}
    grid = grid.replace(cores=[core.replace(case=cases.get(name, "")) for name, core in grid.items()])
    study = iso.Study().add(path, grid=grid).with_marker(focus=None).scored()
    iso.write_case_pages(study, tmp_path)
    assert {each.stem for each in tmp_path.iterdir()} == {"index", "case-P1", "case-P2", "slide-control-A"}
    said = words(tmp_path / "case-P1.html")
    assert f"area score: {study.score_table('case').li[0]:.1f} %" in said and "B2" in said and "C3" not in said
    rest = words(tmp_path / "slide-control-A.html")
    assert "each stands by itself" in rest and "D6" in rest and "B2" not in rest


def test_names_are_text_in_pages_and_harmless_as_files(folder):
    evil = '../<script>alert("x")</script>'
    study = iso.Study().add(folder / "Smith-1.tif", case=evil, marker="<b>m").add(folder / "Müller-2.tif").scored()
    index = iso.write_case_pages(study, folder / "pages")
    pages = sorted(index.parent.iterdir())
    assert [each.name for each in pages] == ["case-script-alert-x-script.html", "index.html", "slide-Muller-2.html"]
    assert evil in words(pages[0]) and evil in words(index) and "Müller-2" in words(pages[2])
    for text in (each.read_text("utf-8") for each in pages):
        assert "<script" not in text and "<b>m" not in text and "://" not in text
        assert set(re.findall(r'href="([^"]*)"', text)) <= {each.name for each in pages}
    names = page_names(folder, [("case", each) for each in ("ab", "AB", "a/b", "a b", "病例", "病人", "x" * 999)])
    assert len({name.lower() for name in names}) == 7 and all(
        re.fullmatch(r"[\w-]{1,80}\.html", each) for each in names
    )


def test_only_our_own_pages_are_replaced_or_removed(folder):
    study = iso.Study().add(folder / "Smith-1.tif", case="a").add(folder / "Müller-2.tif", case="b")
    out = iso.write_case_pages(study, folder / "pages").parent
    with pytest.raises(iso.IsostainError, match="has case pages already"):
        iso.write_case_pages(study, out)
    shutil.copy(out / "case-b.html", out / "case-b kept.html")
    (out / "case-c.html").write_text("mine")
    iso.write_case_pages(study.edit("Müller-2", case="c"), out, overwrite=True)
    assert not (out / "case-b.html").exists() and (out / "case-b kept.html").exists()
    assert (out / "case-c.html").read_text() == "mine" and "Case c" in words(next(out.glob("case-c-*.html")))
    (out / "index.html").write_text("mine")
    with pytest.raises(iso.IsostainError, match="no case page"):
        iso.write_case_pages(study, out, overwrite=True)
    (folder / "out").mkdir()
    out.rename(folder / "out/review")
    with pytest.raises(iso.IsostainError, match="no case page"):
        iso.run_study(study, folder / "out")


def test_a_run_draws_a_finished_slide_once_and_keeps_its_scores_if_drawing_fails(folder, monkeypatch):
    study = iso.Study().add(folder / "Smith-1.tif", case="a").add(folder / "Müller-2.tif", case="b")
    review = folder / "out/review"
    iso.run_study(study, folder / "out")
    first = (review / "case-a.html").read_bytes()
    assert "Smith" not in (folder / "out/report.html").read_text("utf-8") and b"Smith-1" in first
    shutil.rmtree(review)
    with monkeypatch.context() as patch:
        patch.setattr("isostain.study.pages.writing.case_pictures", lambda _: 1 / 0)
        assert not iso.run_study(study, folder / "out").problems and (review / "case-a.html").read_bytes() == first
        write_pyramid(folder / "Smith-1.tif", paint(amounts(600, 0.4)))
        run = iso.run_study(study.edit("Müller-2", case=""), folder / "out")
    assert "pictures of Smith-1 could not be made" in run.problems["Smith-1"] and run.table.li.notna().all()
    assert not pictures(review / "case-a.html") and not (review / "case-b.html").exists()
    assert not iso.run_study(study, folder / "out", pages=False).problems and not list(review.iterdir())


def test_a_typical_field_is_stained_like_the_whole():
    slide = as_slide(np.zeros((1200, 4000, 3), np.uint8), 0.5)
    points = np.random.default_rng(0).random((40_000, 2)) * slide.shape
    fields = typical_fields(slide, TissueSamples(points, points[:, 1] / 4000), 2)
    assert len(fields) == 2 and all(each.shape == field_shape(slide) for each in fields)
    assert all(abs((each.left + each.right) / 2 - 2000) < 300 for each in fields)
    assert [round_length(most) for most in (0.3, 1, 49, 50, 260)] == [0.2, 1, 20, 50, 200]


def test_a_large_slide_with_no_pyramid_is_not_read_whole(ki67, tmp_path, monkeypatch):
    monkeypatch.setattr("isostain.plots.slide_picture.overview_cost", lambda _: 2e8)
    page = iso.write_case_pages(ki67, tmp_path).with_name("case-one.html")
    (_, overview), (_, field), *others = pictures(page)
    assert "regions only" in words(page) and len(others) == 5
    assert pixels_of(overview, (236, 236, 236)) > 0.7 * overview[..., 0].size and field.std() > 20


def test_the_report_leads_with_the_marker_s_own_score(ki67, tmp_path):
    said = words(iso.write_report(ki67, tmp_path / "report.html"))
    assert said.index("positive cells %") < said.index("area score (LI) %")
