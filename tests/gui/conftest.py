"""A real napari window. These tests need a display; the README's test command provides one."""

import gc
import os
import sys

import pytest


@pytest.fixture
def viewer(qtbot, monkeypatch):
    import napari

    monkeypatch.setattr("isostain.gui.controls.panel.update_save_history", lambda _: None)
    viewer = napari.Viewer()
    viewer.window.resize(900, 600)  # without a graphics card, every pixel of every frame costs time
    gc.freeze()  # napari collects garbage whenever a layer is removed
    yield viewer
    viewer.close()
    gc.unfreeze()


@pytest.fixture
def dock(viewer):
    """Open a dock, or a page of the workspace, by its title."""
    from isostain.gui.workspace.menu import open_dock

    return lambda name: open_dock(viewer, name)


@pytest.fixture
def click():
    """Click a dock's button by its text, wait for the job, and return the dock's message."""

    def click(panel, text):
        (button,) = [each for each in panel.buttons if each.text == text]
        button.native.click()
        panel.wait()
        assert "Unexpected error" not in panel.message.text()
        return panel.message.text()

    return click


@pytest.fixture
def answer(monkeypatch):
    """Make the next file dialogs answer with a path."""

    def answer(path):
        for name in ("getSaveFileName", "getOpenFileName"):
            monkeypatch.setattr(f"qtpy.QtWidgets.QFileDialog.{name}", lambda *_: (str(path), ""))
        monkeypatch.setattr("qtpy.QtWidgets.QFileDialog.getExistingDirectory", lambda *_: str(path))
        return path

    return answer


@pytest.fixture
def replay(viewer):
    """Run a dock's *Copy as Python* as the console would, and return its variables."""

    def replay(panel):
        variables = {"viewer": viewer}
        exec(panel.script, variables)
        return variables

    return replay


def pytest_runtest_setup(item):
    if sys.platform == "linux" and not (os.environ.get("DISPLAY") or os.environ.get("WAYLAND_DISPLAY")):
        pytest.skip("no display")
