"""An analysis that is registered from outside reaches runs, tables, saved studies and the report."""

from types import SimpleNamespace

import pandas as pd
import pytest

import isostain as iso
from isostain.study.analyses import ANALYSES


class SizeSettings(iso.Value):
    unit: float = 1000.0


class Size(iso.Analysis):
    name = "size"
    settings_type = SizeSettings
    prefix = "size_"

    def run(self, slide, regions):
        if slide.entry.case == "broken":
            raise ZeroDivisionError(f"in {slide.entry.file.path}")
        unit = self.settings(slide.marker).unit
        rows = [(row.name, row.geometry.area / unit) for row in regions.rows(slide.slide)]
        return SimpleNamespace(table=pd.DataFrame(rows, columns=["region", "area_px"]))

    def summary(self, result):
        return pd.DataFrame({"area_px": [result.table.area_px.sum()]})

    def describe(self, marker):
        return f"Areas were counted in units of {self.settings(marker).unit:g} pixels."


@pytest.fixture
def study(folder):
    iso.register_analysis(Size())
    study = iso.Study().add([folder / "Smith-1.tif", folder / "Müller-2.tif"], case="P1")
    yield study.with_marker(focus=None, analyses={"size": {"unit": 100}})
    ANALYSES.pop("size", None)


def test_it_is_found_in_the_run_the_tables_and_the_report(study, tmp_path):
    assert not iso.run_study(study, tmp_path / "out").problems
    for name, wanted in {"scores": [3600, 3600], "scores-by-slide": [3600, 3600], "scores-by-case": [7200]}.items():
        assert pd.read_csv(tmp_path / f"out/{name}.csv").size_area_px.tolist() == wanted
    page = (tmp_path / "out/report.html").read_text("utf-8")
    assert "units of 100 pixels" in page and "size area px" in page and "7,200" in page
    again = iso.Study.load(tmp_path / "out/study.json")
    assert again.score_table().size_area_px.tolist() == [3600, 3600]
    assert set(again.with_marker(analyses={"size": {}}).score_table().note) == {"size scores are stale"}


def test_a_study_outlives_the_registration(study, tmp_path):
    path = study.scored().save(tmp_path / "study.json")
    del ANALYSES["size"]
    without = iso.Study.load(path)
    assert without.score_table().li.count() == 2
    with pytest.raises(iso.IsostainError, match="No analysis is named 'size'"):
        without.scored()
    without.save(path, overwrite=True)
    iso.register_analysis(Size())
    assert iso.Study.load(path).score_table().size_area_px.count() == 2


def test_a_new_version_of_its_method_marks_its_scores(study, monkeypatch):
    scored = study.scored()
    monkeypatch.setattr(Size, "method", 2)
    assert scored.score_table().note.str.contains("older method").all()
    assert scored.scored(["Smith-1"]).score_table("case").size_area_px.item() == 3600
    assert set(scored.scored().score_table().note) == {""}


def test_no_slide_ends_a_run(study, folder):
    run = iso.run_study(study.edit("Smith-1", case="broken"), folder / "out")
    assert list(run.problems) == ["Smith-1"] and "ZeroDivisionError" in run.problems["Smith-1"]
    assert run.table.size_area_px.count() == 1
    assert str(folder) not in (folder / "out/report.html").read_text("utf-8")


def test_slips_are_refused(study):
    with pytest.raises(iso.IsostainError, match="units"):
        study.with_marker(analyses={"size": {"units": 1}}).scored()
    with pytest.raises(iso.IsostainError, match="built-in"):
        iso.register_analysis(ANALYSES["area"])
