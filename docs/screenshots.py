"""Make the tutorials' pictures from the demo: ``xvfb-run -a -s "-screen 0 1366x768x24" python docs/screenshots.py``."""

import os
import shutil
import sys
import tempfile
from pathlib import Path

SCRATCH = Path(tempfile.mkdtemp())
os.environ["NAPARI_CONFIG"] = str(SCRATCH / "settings.yaml")
os.environ["XDG_CONFIG_HOME"] = str(SCRATCH)

import napari  # noqa: E402 (the settings above must come first)
from napari.settings import get_settings  # noqa: E402
from qtpy.QtTest import QTest  # noqa: E402

from isostain.demo import demo_slides, marker_samples  # noqa: E402
from isostain.gui.workspace.dock import workspace_of  # noqa: E402
from isostain.gui.workspace.menu import open_dock  # noqa: E402

PICTURES = Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).with_name("pictures")
SIZE = 1366, 768


def settle(panel):
    for _ in range(3):
        panel.wait()
        QTest.qWait(300)


def click(panel, text):
    next(each for each in panel.buttons if each.text == text).native.click()
    settle(panel)
    assert not panel.message.styleSheet(), panel.message.text()


def choose(box, text):
    box.setCurrentIndex(box.findText(text))
    box.activated.emit(box.currentIndex())
    box.textActivated.emit(text)


def save(panel, name):
    settle(panel)
    window = panel.window()
    window.screen().grabWindow(window.winId()).save(str(PICTURES / f"{name}.jpg"), quality=80)


def opened(folder):
    """A new window whose workspace has taken a folder, and its page Slides."""
    viewer = napari.Viewer(title="napari")
    viewer.window.resize(*SIZE)
    workspace_of(viewer).take([folder])
    slides = open_dock(viewer, "Slides")
    settle(slides)
    return viewer, slides


def folder_of_images():
    viewer, slides = opened(marker_samples(SCRATCH, "Ki67")[0].parent)
    choose(slides.marker, "Ki67")
    choose(slides.cases.native, "the name less its last part")
    viewer.reset_view()
    save(slides, "slides")
    click(slides, "Score")
    save(open_dock(viewer, "Review"), "review")
    save(open_dock(viewer, "Export"), "export")
    viewer.close()


def two_batches():
    for path, batch in zip(demo_slides(SCRATCH), ("lot A", "lot B"), strict=True):
        (SCRATCH / "batches" / batch).mkdir(parents=True)
        shutil.move(path, SCRATCH / "batches" / batch)
    viewer, _ = opened(SCRATCH / "batches")
    batches = open_dock(viewer, "Study")
    batches.table.select([1])
    viewer.reset_view()
    save(batches, "batches")
    qc = open_dock(viewer, "Batch QC")
    click(qc, "Compare")
    click(qc, qc.apply_button.text)
    click(qc, "Side by side")
    save(qc, "qc")
    click(qc, "Side by side")
    cores = open_dock(viewer, "TMA cores")
    cores.turn_to_slide("control B")
    viewer.reset_view()
    save(cores, "cores")
    area = open_dock(viewer, "Area scores")
    click(area, "Score")
    save(area, "area")
    viewer.close()


if __name__ == "__main__":
    PICTURES.mkdir(exist_ok=True)
    get_settings().application.gui_notification_level = "error"
    folder_of_images()
    two_batches()
    shutil.rmtree(SCRATCH)
