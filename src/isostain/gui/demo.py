"""The window that ``isostain demo`` opens."""

from pathlib import Path
from typing import Any

import napari
from qtpy.QtWidgets import QApplication

from ..study.model import Study
from .session import session_of
from .showing import show
from .views.overlays import FILL_KEY
from .workspace.menu import open_dock


def demo_viewer(study_file: Path) -> Any:
    """Target, scan and result side by side, with the cores of both batches scored."""
    viewer = napari.Viewer(title="IsoStain demo")
    study = Study.load(study_file)
    show(study.replace(shown=study.names), viewer)
    session = session_of(viewer)
    session.path = study_file
    session.saved = session.study
    target, source = (session.layers_of(name) for name in study.names)
    for layer in viewer.layers:
        layer.visible = FILL_KEY not in layer.metadata  # the colours are what is to be compared
    for name in ("Study", "Batch QC"):
        panel = open_dock(viewer, name)
        QApplication.processEvents()  # each becomes a tab before the next, or they would stretch the window
    panel.window().showMaximized()
    panel.lay_out([*target, *source])
    panel.wait()
    panel.compare()
    return viewer


def open_demo(study_file: Path) -> None:
    viewer = demo_viewer(study_file)  # noqa: F841 (the window closes with its last reference)
    napari.run()
