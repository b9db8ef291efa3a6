import re
import shutil

import numpy as np
import pytest
import shapely
from synthetic import EOSIN, HAEMATOXYLIN, amounts, other_batch, paint, tissue, write_pyramid

import isostain as iso
from isostain.slides.regions import Region, Regions


@pytest.fixture
def study(folder):
    return iso.read_sheet(folder / "sheet.csv").with_target("lot A").with_marker(focus=None).scored()


def states(study):
    return dict(zip(study.table.slide, study.table.state, strict=True))


def test_one_transform_serves_a_batch_and_equals_the_plain_calls(study, folder):
    target = iso.fit_profile(folder / "a control.tif")
    transform = iso.match(iso.fit_profile(folder / "b control.tif"), target, controls=True)
    assert study.transform("Müller-2") == study.transform("b control") == transform
    li = study.score_table().set_index("slide").li
    assert li["Müller-2"] == iso.score_area(transform.apply(folder / "Müller-2.tif")).table.li.item()
    assert li["Müller-2"] == pytest.approx(li["Smith-1"], rel=0.05)
    assert study.qc("lot B").comparison.advice == "fit"


def test_a_later_batch_changes_no_earlier_result_even_if_the_target_is_gone(study, folder):
    (folder / "a control.tif").unlink()
    later = study.add(write_pyramid(folder / "c.tif", other_batch(amounts(600, seed=5))), "lot C").scored()
    assert later.batch("lot B") == study.batch("lot B")
    assert later.score_table()[:4].equals(study.score_table())
    assert later.transform("c").fit == "none" and later.transform("c").target == study.transform("b control").target
    assert states(later)["a control"] == "missing"


def test_changed_inputs_show_as_stale_and_never_as_numbers(study, folder):
    for changed in (
        study.with_marker(method="li"),
        study.with_target("lot B"),
        study.with_correction("lot B", "colour"),
    ):
        assert states(changed)["Müller-2"] == "stale"
        with pytest.raises(iso.IsostainError, match="stale"):
            changed.normalised("Müller-2")
    assert states(study.with_correction("lot B", "colour"))["Smith-1"] == "fitted"
    stale = study.with_marker(thresholds=iso.Thresholds(dab=0.3)).score_table()
    assert "li" not in stale and set(stale.note) == {"area scores are stale"}
    write_pyramid(folder / "Smith-1.tif", tissue(600, 0.5))
    assert study.refreshed().score_table().li.isna().tolist() == [False, True, False, False]
    assert study.scored().score_table().li[1] > 3 * study.score_table().li[1]


def test_a_study_reopens_after_its_folder_has_moved(study, folder, tmp_path):
    text = study.save(folder / "study.json").read_text("utf-8")
    assert str(tmp_path) not in text
    moved = shutil.copytree(folder, tmp_path / "elsewhere", copy_function=shutil.copyfile)
    shutil.rmtree(folder)
    again = iso.Study.load(moved / "study.json")
    assert set(states(again).values()) == {"fitted"} and again.score_table().equals(study.score_table())
    (tmp_path / "archive").mkdir()
    for name in ("Smith-1.tif", "Müller-2.tif"):
        (moved / name).rename(tmp_path / "archive" / name)
    again = iso.Study.load(moved / "study.json")
    assert again.missing == ["Smith-1", "Müller-2"]
    with pytest.raises(iso.IsostainError, match=r"Smith-1.*missing"):
        again.normalised("Smith-1")
    again = again.locate("Smith-1", tmp_path / "archive/Smith-1.tif")
    assert not again.missing and again.score_table().equals(study.score_table())


def test_a_false_control_gives_its_batch_no_transform(study, folder):
    write_pyramid(folder / "b control.tif", tissue(600, positive=0))
    study = study.scored()
    assert "no DAB" in states(study)["Müller-2"] and states(study)["Smith-1"] == "fitted"
    assert study.score_table().li.notna().tolist() == [True, True, False, False]


def test_a_reference_piece_on_a_slide_is_its_control_and_is_not_scored(study, folder):
    both = other_batch(np.hstack([amounts(600)[::-1], amounts(600, 0.1, seed=2)]), (0.7, 1.4))
    piece = Regions(items=[Region(name="tonsil", geometry=shapely.box(0, 0, 600, 600))])
    study = study.add(write_pyramid(folder / "c.tif", both), "lot C", reference=piece).scored()
    li = study.score_table().set_index("slide").li
    assert study.transform("c").fit == "bspline" and li["c"] == pytest.approx(li["Smith-1"], rel=0.05)


def test_markers_have_their_own_targets_and_scores(folder):
    rows = "slide,batch,control,marker\na control.tif,A,y,Ki-67\nb control.tif,B,y,ki67\n"
    rows += "Smith-1.tif,A,,CD3\nMüller-2.tif,b,,CD3"
    (folder / "two.csv").write_text(rows, "utf-8")
    study = iso.read_sheet(folder / "two.csv").with_target("A").scored()
    assert list(study.groups) == [("Ki-67", "A"), ("Ki-67", "B"), ("CD3", "A"), ("CD3", "B")]
    assert (study.transform("b control").fit, study.transform("Müller-2").fit) == ("bspline", "none")
    assert study.score_table().density.notna().tolist() == [False, False, True, True]


def test_a_sheet_as_people_save_it(folder):
    clean = iso.read_sheet(folder / "sheet.csv")
    typed = "\ufeffKi67 study;;;\r\n\r\n Case ;SLIDE;Batch;Control;mpp\r\n"
    typed += ";a control.tif;lot A;X;\r\n=1+1;.\\Smith-1.tif;Lot  a;no;\r\n"
    (folder / "typed.csv").write_text(
        typed + ";;;;\r\n;b control.tif;lot B;TRUE;\r\n<b>case;Müller-2.tif;lot B;0;0,5\r\n", "utf-8"
    )
    assert iso.read_sheet(folder / "typed.csv") == clean


def test_all_problems_of_a_sheet_are_listed_at_once(folder):
    rows = [
        "slide,batch,control,mpp,stains",
        "a.tif,A,maybe,,",
        "b.tif,,,,",
        "c.tif,A,,fine,",
        "d.tif,A,,,PAS",
        "e.tif,A,,,",
        "x/E.svs,A,,,",
    ]
    (folder / "bad.csv").write_text("\n".join(rows))
    with pytest.raises(iso.IsostainError) as error:
        iso.run_study(folder / "bad.csv", folder / "out", "lot Z")
    assert re.findall(r"bad.csv, line (\d)", str(error.value)) == list("23457")
    assert "'lot Z' is not a batch" in str(error.value) and "e.tif is missing" in str(error.value)
    assert not (folder / "out").exists()


def test_one_folder_a_batch(tmp_path):
    for name in ("lot A/tonsil control", "lot A/p1", "lot B/negative control", "lot B/uncontrolled"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        write_pyramid(tmp_path / f"{name}.tif", paint(amounts(200)))
    table = iso.read_folders(tmp_path).table
    assert (
        table.slide[table.control].tolist() == ["tonsil control"]
        and table.batch.tolist() == ["lot A"] * 2 + ["lot B"] * 2
    )


def test_the_report_is_one_page_with_coded_names(study, folder, tmp_path):
    study = study.add(folder / "Jones-3.svs", "after Smith-1").scored()
    page = iso.write_report(study, tmp_path / "report.html").read_text("utf-8")
    text = re.sub(r'"data:image/png[^"]*"', "", page)
    assert "Match colours and fit intensities" in text and "Van Eycke" in text and "S004" in text and "C002" in text
    assert not re.search(r"Smith|Müller|Jones|1\+1|&lt;b|(src|href)=\"|<script", text) and str(tmp_path) not in text
    assert "S004,slide,Müller-2" in (tmp_path / "report.key.csv").read_text("utf-8")
    plain = iso.write_report(study, tmp_path / "plain.html", coded=False).read_text("utf-8")
    assert "&lt;b&gt;case" in plain and "<b>" not in plain and not (tmp_path / "plain.key.csv").exists()


def boxes(*named):
    return Regions(items=[Region(name=name, geometry=shapely.box(*box)) for name, box in named])


def test_drawings_on_a_replaced_file_are_not_used_until_they_are_confirmed(study, folder):
    study = study.edit("Smith-1", regions=boxes(("tumour", (0, 0, 300, 300)))).scored()
    write_pyramid(folder / "Smith-1.tif", tissue(600, 0.5))
    study = study.scored()
    row = study.score_table().iloc[1]
    assert np.isnan(row.li) and "was replaced after" in row.note
    for confirmed in (study.locate("Smith-1", folder / "Smith-1.tif"), study.edit("Smith-1", regions=None)):
        assert confirmed.scored().score_table().li[1] > 5


def test_a_slide_with_other_stains_than_its_batch_gets_no_score(study, folder):
    slides = {"he": paint(amounts(600), (HAEMATOXYLIN, EOSIN)), "bare": paint(amounts(600) * (0, 1))}
    for name, image in slides.items():
        study = study.add(write_pyramid(folder / f"{name}.tif", image), "lot A")
    table = study.with_marker(cells=iso.Scoring(), thresholds=iso.Thresholds(mode="nuclear")).scored().score_table()[4:]
    assert table.li.isna().all() and table.percent_positive.isna().all()
    assert "looks like H&E" in table.note[4] and "counterstain" in table.note[5]


def test_overlapping_regions_count_once_in_the_slides_row_and_their_names_are_coded(study, tmp_path):
    nested = study.edit(
        "Smith-1", regions=boxes(("Jane Doe", (0, 0, 600, 600)), ("smith-1 stroma", (0, 0, 300, 300)))
    ).scored()
    assert nested.score_table("slide").tissue_mm2[1] == study.score_table("slide").tissue_mm2[1]
    page = re.sub(r'"data:image/png[^"]*"', "", iso.write_report(nested, tmp_path / "a.html").read_text("utf-8"))
    assert "R002" in page and not re.search("jane|smith", page, re.IGNORECASE)


def test_an_analysis_that_is_switched_off_leaves_the_table(study):
    assert set(study.with_marker(cells=iso.Scoring()).scored().with_marker(cells=None).score_table().note) == {""}
