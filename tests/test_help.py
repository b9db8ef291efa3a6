"""`help` on every public name tells its parameters and its result, and has an example that runs."""

import inspect
import shutil
from pathlib import Path
from unittest import mock

import pytest
from drawn_tissue import network
from numpydoc.docscrape import NumpyDocString
from numpydoc.validate import validate
from public_names import VIEWER_NAMES, link_demo, run_examples
from pydantic import Field

import isostain as iso
from isostain.study.analyses import ANALYSES

FORMATS = Path(__file__).parent / "formats"
# numpydoc's codes: known sections in their order, a summary, and an example.
CHECKS_OF_ALL = {"GL03", "GL05", "GL06", "GL07", "GL08", "SS01", "SS03", "EX01"}
# Every parameter in its order, and the result, each with a type and a description.
CHECKS_OF_FUNCTIONS = {"PR01", "PR02", "PR03", "PR04", "PR07", "PR10", "RT01", "RT03"}
SETTINGS = "Detection ExportSettings Grading Her2Settings Marker Naming Network Placement Scoring Thresholds Entry"


@pytest.mark.parametrize("name", iso.__all__)
def test_docstrings_are_valid(name):
    checks = CHECKS_OF_ALL
    if inspect.isfunction(getattr(iso, name)):
        checks = CHECKS_OF_ALL | CHECKS_OF_FUNCTIONS
    assert [error for error in validate(f"isostain.{name}")["errors"] if error[0] in checks] == []


@pytest.mark.parametrize("name", SETTINGS.split())
def test_settings_describe_each_field_once(name):
    settings = getattr(iso, name)
    sections = NumpyDocString(inspect.getdoc(settings))
    entries = sections["Parameters"] + sections["Attributes"]
    described = [field for entry in entries if entry.desc for field in entry.name.split(", ")]
    assert sorted(described) == sorted(settings.model_fields)


def test_the_help_of_a_field_comes_from_its_declaration():
    class Gauge(iso.Value):
        """A gauge.

        Notes
        -----
        None.
        """

        width: float | None = Field(2.5, gt=0, le=9, title="Width (µm)", description="Across the cell.")

    entry = "width : float or None, over 0, at most 9, default 2.5\n    Width (µm). Across the cell."
    assert Gauge.__doc__ == f"A gauge.\n\nParameters\n----------\n{entry}\n\nNotes\n-----\nNone."


@pytest.fixture(scope="module")
def example_folder(tmp_path_factory, demo_folder, samples_folder):
    """The demo's files, and those that some examples say the reader has."""
    folder = link_demo(tmp_path_factory.mktemp("examples"), demo_folder, samples_folder)
    network(folder / "tumour.onnx", 256)
    shutil.copy(FORMATS / "her2-model-2.zip", folder / "her2.model")
    shutil.copy(FORMATS / "nucleus-model-1.zip", folder / "nuclei.model")
    return folder


@pytest.mark.parametrize("name", [name for name in iso.__all__ if name not in VIEWER_NAMES])
def test_examples_run(name, example_folder, monkeypatch):
    monkeypatch.chdir(example_folder)
    with mock.patch.dict(ANALYSES):  # some examples register an analysis
        run_examples(name)
