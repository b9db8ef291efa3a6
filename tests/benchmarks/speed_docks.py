"""Time one feature from the click in its dock until the window has drawn the result, imports included."""

import os
import sys
import tempfile
import time
from pathlib import Path

from speed_timing import report, view_time

PLUGIN = "napari-isostain"
# The dock of each feature, and the buttons to click; the last is timed.
CLICKS = {
    "view": ("Normalise", ["Normalise"]),
    "profile": ("Stain vectors", ["Measure stains"]),
    "normalise": ("Normalise", ["Normalise"]),
    "export": ("Normalise", ["Normalise", "Export…"]),
    "qc": ("Batch QC", ["Compare"]),
    "cores": ("TMA cores", ["Find cores"]),
    "area": ("Area scores", ["Set thresholds", "Score"]),
    "focus": ("Focus", ["Measure"]),
    "cells": ("Cells", ["Preview", "Score"]),
    "her2": ("HER2", ["Preview", "Score"]),
    "regions": ("Teach", ["Preview regions", "Whole slide"]),
    "texture": ("Teach", ["Classify regions"]),
    "run": ("Study", ["Run all…"]),
}


def figures(name):
    os.environ["NAPARI_CONFIG"] = f"{tempfile.mkdtemp()}/settings.yaml"
    if name == "normalise":  # as on the very first use, with nothing compiled
        os.environ["NUMBA_CACHE_DIR"] = tempfile.mkdtemp()
    import napari
    from qtpy.QtWidgets import QApplication

    import isostain as iso
    from isostain.gui.workspace.menu import open_dock
    from isostain.study.files import File

    viewer = napari.Viewer()
    viewer.window.resize(1920, 1080)

    def timed(action):
        start = time.perf_counter()
        action()
        QApplication.processEvents()
        viewer.window._qt_viewer.canvas.native.repaint()
        return time.perf_counter() - start

    if name == "open":
        viewer.open("a.tif", plugin=PLUGIN)
        return {"dock": timed(lambda: viewer.open("b.tif", plugin=PLUGIN))}
    _, source = viewer.open(["a.tif", "b.tif"], plugin=PLUGIN)
    dock, buttons = CLICKS[name]
    if dock in ("Area scores", "Cells", "HER2", "Teach"):
        iso.show(iso.Transform.load("t.json").apply(source), viewer)
    if dock == "Teach":
        iso.show(iso.Study().with_marker(**{f"{name.removesuffix('s')}_model": File.of(f"{name}.model")}), viewer)
    if name == "run":
        iso.show(iso.read_sheet("sheet.csv").with_target("A"), viewer)
    panel = open_dock(viewer, dock)
    panel.ask_save, panel.ask_folder = lambda *_: Path("out/b.ome.tif"), lambda *_: Path("out")
    if hasattr(panel, "pair"):
        panel.pair.matching["controls"].value = True
    if name == "export":
        panel.export_settings["quality"].value = 85
    if dock == "Teach":
        panel.tabs.bar.setCurrentIndex(("regions", "texture").index(name) + 1)
    if name == "texture":
        from isostain.gui.views.overlays import add_outlines

        drawn = iso.combine_regions(source, "drawn.geojson").items
        panel.regions.value = add_outlines(viewer, source.metadata["isostain"], drawn, "drawn", "regions")

    def look(y, x):
        viewer.scene.camera.center = (y + 540) * source.scale[0], (x + 960) * source.scale[1]

    def click(text):
        next(each for each in panel.buttons if each.text == text).native.click()
        panel.wait()
        assert not panel.message.styleSheet(), panel.message.text()

    if len(buttons) > 1 or name == "view":
        viewer.scene.camera.zoom = 1 / source.scale[0]
        look(500, 500)
    timed(lambda: None)
    found = {text.lower(): timed(lambda text=text: click(text)) for text in buttons}
    found["dock"] = found.pop(buttons[-1].lower())
    if buttons[0].startswith("Preview"):
        look(1200, 500)
        found["next preview"] = timed(lambda: click(buttons[0]))
    if name == "area":
        found["mask after a drag"] = timed(lambda: panel._dragged("dab", 0, 0.3))
    if name == "qc":
        panel.pair.profiling["method"].value = "vahadane"
        found["again with another method"] = timed(lambda: click("Compare"))
        found["ranking"] = timed(lambda: click("Rank all methods"))
    if name == "view":
        found = {}
        for label, shown, side in (("dock", viewer.layers[-1], 0), ("panning the scan", source, 99)):
            for layer in viewer.layers:
                layer.visible = layer is shown
            found[label] = view_time(lambda y, x: timed(lambda: look(y, x)), source.data[0].shape[0] - side)
    return found


if __name__ == "__main__":
    if sys.argv[1] in (*CLICKS, "open"):
        report(figures(sys.argv[1]))
    os._exit(0)
