import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from synthetic import HAEMATOXYLIN, WHITE, amounts, paint

import isostain as iso
from isostain.stains.dyes import degrees, unit
from isostain.stains.stain_sets import stains_named

AMOUNTS = amounts(512)
GREEN = unit(np.array([0.75, 0.25, 0.6]))
CHROMOGENS = {"H-AEC": unit(np.array([0.24, 0.72, 0.65])), "H-Red": unit(np.array([0.15, 0.88, 0.44]))}
FIELDS = {
    "Name": "mine",
    "Stain 1": "Hematoxylin",
    "Values 1": "0.65 0.70 0.29",
    "Stain 2": "DAB",
    "Values 2": "0.27 0.57 0.78",
    "Background": " 240 241 242",
}


def scores(image, profile=None):
    area = iso.score_area(image, profile=profile).table
    cells = iso.score_nuclei(iso.find_nuclei(image, mpp=0.5, profile=profile)).table
    return [area.li.item(), area.qs.item(), cells.percent_positive.item()]


def box(top, left, side):
    return [[(top, left), (top, left + side), (top + side, left + side), (top + side, left)]]


def picked(image):
    return iso.pick_stains(image, box(0, 512, 200), box(100, 100, 150), names=("haematoxylin", "HistoGreen"))


def with_negative_part(vector):
    return paint(np.hstack([AMOUNTS, amounts(512, 0)]), (HAEMATOXYLIN, vector))


@pytest.mark.parametrize("stains", [*CHROMOGENS, "picked"])
def test_another_chromogen_is_normalised_and_scored_as_dab_is(tmp_path, stains):
    vector = CHROMOGENS.get(stains, GREEN)
    if stains == "picked":
        stains = picked(with_negative_part(GREEN)).save(tmp_path / "pair.json")
    target = iso.fit_profile(paint(AMOUNTS, (HAEMATOXYLIN, vector)), stains=stains)
    assert degrees(target.vectors[:2], np.array([HAEMATOXYLIN, vector])).max() < 3 and not target.absent
    scan = paint(AMOUNTS * (0.8, 1.3), (HAEMATOXYLIN, unit(vector + 0.05)), WHITE - 9)
    source = iso.fit_profile(scan, stains=stains)
    with pytest.raises(iso.IsostainError, match="may be biology"):
        iso.match(source, target, fit="p99")
    comparison = iso.compare(source, target, controls=True)
    assert comparison.advice == "fit" and target.names[1] in comparison.table.stain.tolist()
    scan = iso.write_slide(scan, tmp_path / "scan.tif", lossless=True)
    export = iso.write_slide(comparison.transform.apply(scan), tmp_path / "out.ome.tif", lossless=True)
    assert scores(export) == pytest.approx(scores(paint(AMOUNTS)), rel=0.05)


def test_a_picked_pair_is_the_colours_under_the_regions():
    image = with_negative_part(GREEN)
    profile = picked(image)
    assert degrees(profile.vectors[:2], np.array([HAEMATOXYLIN, GREEN])).max() < 2
    assert iso.Profile.from_qupath(profile.to_qupath()).names == profile.names == ("haematoxylin", "HistoGreen")
    for regions, cause in [((box(0, 0, 30), box(100, 100, 150)), "no colour"), ((box(0, 512, 200),) * 2, "apart")]:
        with pytest.raises(iso.IsostainError, match=cause):
            iso.pick_stains(image, *regions)


def test_a_slide_of_another_chromogen_is_refused():
    for image, stains, cause in [
        (paint(AMOUNTS), "H-Red", "looks like DAB"),
        (paint(AMOUNTS, (HAEMATOXYLIN, GREEN)), "H-DAB", "neither haematoxylin nor DAB"),
        (paint(AMOUNTS), "H-Blue", "Choose from H-DAB"),
    ]:
        with pytest.raises(iso.IsostainError, match=cause):
            iso.fit_profile(image, stains=stains)


def test_ordinary_spellings():
    spelt = ["hdab", "H DAB", "IHC", "H and E", "H&E", "Haematoxylin + AEC", "Fast Red", "h-red", "H", "", "Ki67"]
    wanted = ["H-DAB"] * 3 + ["H&E"] * 2 + ["H-AEC", "H-Red", "H-Red", None, None, None]
    assert list(map(stains_named, spelt)) == wanted


def test_a_pasted_workflow_gives_its_last_stains(tmp_path):
    other = json.dumps(FIELDS | {"Background": "200 200 200"})
    script = "\n".join(
        [
            "setImageType('BRIGHTFIELD_H_DAB');" + " " * 3000,
            f"setColorDeconvolutionStains('{other}');",
            f"setColorDeconvolutionStains('{json.dumps(FIELDS)}');",
            f"// setColorDeconvolutionStains('{other}');",
            """runPlugin('qupath.imagej.detect.cells.PositiveCellDetection', '{"detectionImage": "Hematoxylin OD"}')""",
            "getCellObjects().each { println it }",
        ]
    )
    (tmp_path / "workflow.groovy").write_text(script)
    assert iso.load_profile(tmp_path / "workflow.groovy").white.tolist() == [240, 241, 242]


@pytest.mark.parametrize("values", ["0,27 0,57 0,78 ", "0.27, 0.57, 0.78", "0.27,0.57,0.78"])
def test_commas_in_a_stain_string(values):
    assert iso.Profile.from_qupath(json.dumps(FIELDS | {"Values 2": values})) == iso.Profile.from_qupath(
        json.dumps(FIELDS)
    )


def test_a_third_stain_is_refused_and_a_residual_is_not():
    residual = {"Stain 3": "Residual", "Values 3": "0.63 -0.71 0.30"}
    assert iso.Profile.from_qupath(json.dumps(FIELDS | residual)).stains == "H-DAB"
    with pytest.raises(iso.IsostainError, match="third stain, Fast Red"):
        iso.Profile.from_qupath(json.dumps(FIELDS | {"Stain 3": "Fast Red", "Values 3": "0.21 0.85 0.48"}))


def test_qupath_names_choose_the_stain_set():
    for name, stains in [("AEC", "H-AEC"), ("Fast Red", "H-Red"), ("miR-155", "haematoxylin and miR-155")]:
        assert str(iso.Profile.from_qupath(json.dumps(FIELDS | {"Stain 2": name})).stains) == stains


@given(st.sampled_from(list(FIELDS)), st.text('0123456789.,-e nai{}[]"\\', max_size=14) | st.none() | st.integers())
def test_any_stain_string_gives_a_profile_or_a_refusal(key, value):
    try:
        assert np.isfinite(iso.Profile.from_qupath(json.dumps(FIELDS | {key: value})).unmixing).all()
    except iso.IsostainError as error:
        assert str(error)
