import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from synthetic import amounts, other_batch, tissue, write_pyramid

import isostain as iso
from isostain.cli import COMMANDS, main


def command(*arguments):
    """The exit status, or the error's text."""
    with pytest.raises(SystemExit) as end:
        main([str(each) for each in arguments])
    return end.value.code


@pytest.fixture
def slides(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pyramid("a.tif", tissue())
    write_pyramid("b.tif", other_batch(amounts(seed=1), (0.7, 1.4)))
    write_pyramid("c.tif", other_batch(amounts(positive=0.1), (0.7, 1.4)))


def test_normalise_equals_the_api(slides, capsys):
    assert command("profile", "a.tif", "-o", "a.json") == 0
    assert json.loads(capsys.readouterr().out)["Stain 2"] == "DAB"
    assert (
        command("normalise", "b.tif", "c.tif", "--target", "a.json", "--control", "b.tif", "-o", "out", "--lossless")
        == 0
    )
    expected = iso.match(iso.fit_profile("b.tif"), iso.fit_profile("a.tif"), controls=True).apply("c.tif")
    assert np.array_equal(iso.open_slide("out/c.ome.tif").levels[0], expected.levels[0])
    assert command("normalise", "c.tif", "--target", "a.tif", "-o", "c.ome.zarr") == 0
    assert iso.transform_of("c.ome.zarr").fit == "none"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("normalise b.tif --target a.tif -o a.tif --overwrite", "overwrite the input"),
        ("normalise b.tif --target a.tif -o . --format tif --overwrite", "overwrite the input"),
        ("normalise b.tif c.tif --target a.tif -o one.tif", "cannot go into"),
        ("normalise b.tif c.tif --target a.tif -o out --controls", "--control"),
        ("normalise b.tif x/B.svs --target a.tif -o out", "Two slides are named"),
        ("normalise b.tif --target lost.svs -o out", "lost.svs was not found"),
        ("normalise b.tif --target a.tif -o out --quality 500", "quality"),
        ("qc b.tif", "no target"),
    ],
)
def test_refusals_are_one_line(slides, arguments, cause):
    assert cause in command(*arguments.split())


def test_qc_of_two_slides(slides, tmp_path, capsys):
    assert command("qc", "b.tif", "--target", "a.tif", "--controls", "-o", ".") == 0
    sentence = iso.compare(iso.fit_profile("b.tif"), iso.fit_profile("a.tif"), True).sentence
    assert sentence in capsys.readouterr().out and sentence in (tmp_path / "report.html").read_text("utf-8")


def test_demo_without_a_display_writes_its_files(tmp_path, demo_folder, monkeypatch, capsys):
    for path in demo_folder.iterdir():
        (tmp_path / path.name).write_bytes(path.read_bytes())
    assert command("demo", "-o", tmp_path, "--no-window") == 0
    assert str(tmp_path) in capsys.readouterr().out
    table = (
        iso.Study.load(tmp_path / "study.json")
        .score_table()
        .pivot(index="region", columns="batch", values="li")
        .dropna()
    )
    assert len(table) == 22 and (table["lot A"] - table["lot B"]).abs().mean() < 2
    assert "KS test" in (tmp_path / "report.html").read_text("utf-8")
    ki67 = iso.Study.load(tmp_path / "Ki67 scored/study.json").score_table("case")
    assert ki67.case.tolist() == ["case-01", "case-02", "case-03"]
    assert ki67.category.tolist() == ["low", "intermediate", "high"]
    her2 = iso.Study.load(tmp_path / "HER2 scored/study.json").score_table("case")
    assert her2.her2_grade.tolist() == [0, 1, 2, 3]


def test_every_command_has_help(capsys):
    for name in COMMANDS:
        assert command(name, "--help") == 0 and f"isostain {name}" in capsys.readouterr().out


def test_importing_is_lazy_and_the_core_needs_no_window():
    stub = Path(iso.__file__).with_suffix(".pyi").read_text().splitlines()
    core = [line.split()[-1] for line in stub if line.startswith("from") and ".gui." not in line]
    code = (
        "import sys, isostain as iso; assert 'numpy' not in sys.modules\n"
        f"[getattr(iso, name) for name in {core}]\n"
        "assert not {'napari', 'qtpy'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
