"""The manual's examples run, and its links and lists are whole."""

import re
import shlex
from pathlib import Path

import pytest

import isostain as iso
from isostain.cli import COMMANDS, demo, main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]


def examples(page):
    """Python blocks, and the commands that need no file but the demo's or the page's own."""
    for kind, block in re.findall(r"^```(python|sh)\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE):
        if kind == "python":
            yield block
        for line in block.splitlines() if kind == "sh" else ():
            if line.startswith("isostain") and re.search(r"control B.ome.tif|slides.csv|case-0| Ki67[/ ]", line):
                yield shlex.split(line)[1:]


@pytest.mark.parametrize("page", [page for page in PAGES if any(examples(page))], ids=lambda page: page.stem)
def test_examples_run(page, demo_folder, samples_folder, tmp_path, monkeypatch):
    """They run in a folder like the one that ``isostain demo`` leaves."""
    monkeypatch.chdir(tmp_path)
    for path in (*demo_folder.iterdir(), *samples_folder.iterdir()):
        (tmp_path / path.name).symlink_to(path)
    for name in (demo.NORMALISED, demo.STUDY, demo.REPORT, *demo.RUNS.values()):
        (tmp_path / name).touch()
    variables = {}
    for example in examples(page):
        if isinstance(example, str):
            exec(example, variables)
            continue
        with pytest.raises(SystemExit) as end:
            main(example)
        assert end.value.code == 0


def test_links_lead_somewhere_and_every_page_is_listed():
    links = {
        page: {(page.parent / link).resolve() for link in re.findall(r"\]\(([^)#:]+)[)#]", page.read_text("utf-8"))}
        for page in PAGES
    }
    assert [link for each in links.values() for link in each if not link.exists()] == []
    assert set(PAGES[1:]) - {ROOT / "docs/index.md"} <= links[PAGES[0]]


def test_the_reference_has_every_name_and_command():
    api, commands = ((ROOT / f"docs/reference/{name}.md").read_text("utf-8") for name in ("api", "commands"))
    assert [name for name in iso.__all__ if not re.search(rf"`(with )?{name}\b", api)] == []
    assert [name for name in COMMANDS if f"`isostain {name}" not in commands] == []
    used = {name for page in PAGES for name in re.findall(r"\biso\.(\w+)", page.read_text("utf-8"))}
    assert used - {"NAME"} <= set(iso.__all__)
