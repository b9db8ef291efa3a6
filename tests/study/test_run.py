import errno
import shutil
from collections import namedtuple

import pandas as pd
import pytest
from filelock import FileLock
from synthetic import tissue, write_pyramid

import isostain as iso
from isostain.cli import main


def run(folder, out="out", **options):
    return iso.run_study(folder / "sheet.csv", folder / out, "lot A", **options)


def outputs(out):
    files = [*out.glob("*.csv"), *out.glob("*.json"), *out.glob("*/*")]
    return {path.relative_to(out).as_posix(): path.read_bytes() for path in files}


def written(out):
    return {path.name: path.stat().st_mtime_ns for path in out.glob("*/*")}


@pytest.fixture
def clean(folder):
    run(folder, "clean")
    return outputs(folder / "clean")


def test_a_run_gives_the_numbers_of_the_api_and_does_nothing_twice(folder):
    result, out = run(folder), folder / "out"
    assert not result.problems
    table = pd.read_csv(out / "scores.csv", float_precision="round_trip")
    assert (
        table.li.tolist()
        == iso.read_sheet(folder / "sheet.csv").with_target("lot A").scored().score_table().li.tolist()
    )
    assert table.case.dropna().tolist() == ["'=1+1", "<b>case"] and table.blurred.tolist() == [False] * 4
    exported = iso.open_slide(out / "slides/Müller-2.ome.tif")
    assert iso.transform_of(exported) == result.study.transform("Müller-2")
    assert exported.notes["made"]["version"] == iso.__version__
    assert not any(str(folder).encode() in data for data in outputs(out).values())
    before = written(out)
    run(folder)
    iso.run_study(out / "study.json", out)
    assert written(out) == before
    write_pyramid(folder / "Smith-1.tif", tissue(600, 0.5))
    run(folder)
    assert {name for name, time in written(out).items() if time != before[name]} == {
        "Smith-1.json",
        "Smith-1.ome.tif",
        "Smith-1.pictures.zip",
        "case-1-1.html",
        "index.html",
    }


@pytest.mark.parametrize(
    "task", ["Sampling b control", "Scoring Smith-1", "Writing Müller-2.ome.tif", "Checking batches"]
)
def test_after_an_interruption_a_second_run_gives_the_same_files(folder, clean, task):
    def interrupt(name, done, total):
        if name == task:
            raise KeyboardInterrupt

    with iso.watch(interrupt), pytest.raises(KeyboardInterrupt):
        run(folder)
    (folder / "out/slides").mkdir(exist_ok=True)
    (folder / "out/slides/.Smith-1.ome.tif.0123abcd.part").write_text("what a kill leaves")
    run(folder)
    assert outputs(folder / "out") == clean


def test_a_full_disk_is_named_and_a_second_run_finishes(folder, clean, monkeypatch):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    with monkeypatch.context() as patch:
        patch.setattr("isostain.slides.writers.tiff._jpeg", full)
        assert "No space left" in run(folder).problems["Smith-1"]
    assert not list((folder / "out/slides").iterdir())
    run(folder)
    assert outputs(folder / "out") == clean


def test_bad_slides_are_skipped_by_name_and_the_status_says_so(folder, capsys):
    (folder / "Smith-1.tif").write_bytes((folder / "Smith-1.tif").read_bytes()[:9000])
    (folder / "b control.tif").unlink()
    with pytest.raises(SystemExit) as end:
        main(["run", str(folder / "sheet.csv"), "--target", "Lot a", "-o", str(folder / "out")])
    said = capsys.readouterr()
    assert end.value.code == 3 and "1 of 4 slides" in said.out
    assert "Smith-1.tif is truncated" in said.err and "Skipped Müller-2: The batch lot B has no transform" in said.err
    assert [path.name for path in (folder / "out/slides").iterdir()] == ["a control.ome.tif"]
    table = pd.read_csv(folder / "out/scores.csv")
    assert table.li.notna().tolist() == [True, False, False, False] and table.note[1:].notna().all()


def test_runs_that_could_do_harm_do_not_start(folder, monkeypatch):
    (folder / "busy").mkdir()
    with FileLock(folder / "busy/.running"), pytest.raises(iso.IsostainError, match="Another run"):
        run(folder, "busy")
    (folder / "scores.csv").write_text("mine")
    with pytest.raises(iso.IsostainError, match=r"has a scores\.csv already"):
        run(folder, ".")
    inside = iso.write_slide(tissue(), folder / "slides/x.ome.tif")
    with pytest.raises(iso.IsostainError, match="overwrite an input"):
        iso.run_study(iso.Study().add(inside, "A"), folder, "A")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: namedtuple("usage", "free")(1e6))
    with pytest.raises(iso.IsostainError, match="GB is free"):
        run(folder)


def test_scores_need_no_slides(folder, clean):
    run(folder, slides=False)
    assert outputs(folder / "out") == {name: data for name, data in clean.items() if not name.startswith("slides/")}


def test_a_cluster_gives_the_same_files_though_a_worker_dies(folder, clean):
    distributed = pytest.importorskip("distributed")
    options = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**options) as cluster, cluster.get_client() as client:
        killed = []

        def kill(task, done, total):
            if task == "All slides" and done and not killed:
                killed.append(next(iter(cluster.workers.values())).process.process)
                killed[0].kill()

        client.get_task_stream()
        with iso.watch(kill):
            assert not run(folder, scheduler=cluster.scheduler_address).problems
        assert killed and sum("whole_slide" in each["key"] for each in client.get_task_stream()) >= 4
    assert outputs(folder / "out") == clean


def test_a_second_run_loses_neither_edits_nor_the_last_copy_of_a_slide(folder, clean):
    out, control = folder / "clean", (folder / "b control.tif").read_bytes()
    iso.Study.load(out / "study.json").edit("Smith-1", case="mine").save(out / "study.json", overwrite=True)
    (folder / "b control.tif").write_bytes(control[:9000])
    assert set(run(folder, "clean").problems) == {"b control", "Müller-2"}
    (kept,) = out.glob("study-edited-*.json")
    assert iso.Study.load(kept).entry("Smith-1").case == "mine"
    assert sorted(path.name for path in (out / "stale").iterdir()) == ["Müller-2.ome.tif", "b control.ome.tif"]
    assert len(list((out / "slides").iterdir())) == 2
    (folder / "b control.tif").write_bytes(control)
    kept.unlink()
    run(folder, "clean")
    assert outputs(out) == clean
