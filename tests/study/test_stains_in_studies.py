"""Other chromogens, blank fields and stray slides, through sheets and commands."""

import numpy as np
import pandas as pd
import pytest
from commands import status
from synthetic import HAEMATOXYLIN, amounts, paint, write_pyramid

import isostain as iso
from isostain.stains.dyes import unit

AMOUNTS = amounts(400)
RED = unit(np.array([0.15, 0.88, 0.44]))
GREEN = unit(np.array([0.75, 0.25, 0.6]))


def write(folder, name, image):
    return write_pyramid(folder / f"{name}.tif", image, compression="zlib")


def run(folder, rows, *options):
    (folder / "slides.csv").write_text("\n".join(rows))
    status("run", folder / "slides.csv", "-o", folder / "out", "--no-slides", *options)
    return pd.read_csv(folder / "out/scores.csv").set_index("slide")


def h_score_by_command(folder, slide, *options):
    assert not status("cells", slide, "--no-focus", "-o", folder / "cells.csv", "--overwrite", *options)
    return pd.read_csv(folder / "cells.csv").h_score.item()


def h_score(source):
    return iso.score_nuclei(iso.find_nuclei(source, mpp=0.5)).table.h_score.item()


@pytest.mark.parametrize("own", [False, True])
def test_another_chromogen_by_every_route(tmp_path, own):
    slide = write(tmp_path, "a", paint(AMOUNTS, (HAEMATOXYLIN, GREEN if own else RED)))
    stains = "Fast Red"
    if own:
        pair = iso.StainSet.of_pair(("haematoxylin", "<b>$green_$"), np.array([HAEMATOXYLIN, GREEN]))
        stains = iso.fit_profile(slide, stains=pair).save(tmp_path / "pair.json")
    wanted = iso.score_area(slide, profile=iso.fit_profile(slide, stains=stains)).table.li.item()
    assert wanted == pytest.approx(iso.score_area(paint(AMOUNTS)).table.li.item(), rel=0.03)
    write(tmp_path, "b", paint(AMOUNTS * (0.8, 1.3), (HAEMATOXYLIN, GREEN if own else RED)))
    cell = stains.name if own else stains
    table = run(tmp_path, ["slide,batch,control,stains", f"a.tif,A,yes,{cell}", f"b.tif,B,yes,{cell}"], "--target", "A")
    assert table.li.tolist() == pytest.approx([wanted, wanted], rel=0.02)
    assert "<b>$green" not in (tmp_path / "out/report.html").read_text("utf-8")
    assert iso.Study.load(tmp_path / "out/study.json").marker().stains == iso.fit_profile(slide, stains=stains).stains
    assert h_score_by_command(tmp_path, slide, "--stains", stains) == pytest.approx(h_score(paint(AMOUNTS)), rel=0.05)
    assert not status("normalise", slide, "--target", slide, "--stains", stains, "-o", tmp_path / "n.ome.tif")


def test_stains_that_are_unknown_or_contradicted_are_refused(tmp_path):
    slide = write(tmp_path, "a", paint(AMOUNTS))
    saved = iso.fit_profile(slide).save(tmp_path / "dab.json")
    assert "are unknown" in status("profile", slide, "--stains", "H-Blue")
    assert "is for H-DAB" in status("cells", slide, "--stains", "H-Red", "--profile", saved)


def test_a_blank_field_by_every_route(tmp_path):
    light = np.linspace(0.7, 1, 400)[:, None, None]
    field = paint(amounts(400, margin=0))
    slide = write(tmp_path, "a", np.rint(field * light).astype(np.uint8))
    blank = write(tmp_path, "empty", np.rint(paint(0 * AMOUNTS) * light).astype(np.uint8))
    wanted = iso.score_area(iso.even_light(slide, blank)).table.li.item()
    assert wanted == pytest.approx(iso.score_area(field).table.li.item(), rel=0.02)
    assert iso.score_area(slide).table.li.item() != pytest.approx(wanted, rel=0.02)
    assert h_score_by_command(tmp_path, slide, "--blank", blank) == pytest.approx(
        h_score(iso.even_light(slide, blank)), abs=0.01
    )
    assert run(tmp_path, ["slide,batch,control,blank", "a.tif,A,,empty.tif"]).li.item() == pytest.approx(
        wanted, abs=0.01
    )
    study = iso.Study.load(tmp_path / "out/study.json")
    assert study.entry("a").blank and study.table.state.item() == "fitted"
    assert study.edit("a", blank=None).table.state.item() == "stale"


def test_the_report_names_a_slide_that_does_not_belong(tmp_path, capsys):
    for seed in range(3):
        write(tmp_path, f"mate{seed}", paint(amounts(400, seed=seed)))
    write(tmp_path, "secret", paint(AMOUNTS, (HAEMATOXYLIN, unit(np.array([0.08, 0.35, 0.93])))))
    names = ["mate0", "mate1", "mate2", "secret"]
    table = run(tmp_path, ["slide,batch,control", *(f"{name}.tif,A," for name in names)])
    assert table.qs["secret"] == pytest.approx(table.qs["mate0"], rel=0.05)  # the same amounts in another colour
    assert "secret does not belong in its batch. Its DAB is" in capsys.readouterr().out
    report = (tmp_path / "out/report.html").read_text("utf-8")
    assert "do not belong in their batch" in report and "secret" not in report
