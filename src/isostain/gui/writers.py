"""napari's writers."""

from typing import Any

import napari
import numpy as np
from napari.layers import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QProgressDialog

from ..base.files import check_output
from ..slides.sources import SLIDE_KEY, as_slide
from ..slides.writers import write_slide
from .controls.jobs import Job
from .layers import open_files

KEPT = ("name", "metadata", "scale", "translate", "units", "multiscale", "rgb")


def write_lossless(path: str, data: Any, options: dict[str, Any]) -> list[str]:
    plain_rgb = options["rgb"] and (options["multiscale"] or (data.dtype == np.uint8 and data.shape[2:] == (3,)))
    if not (plain_rgb or SLIDE_KEY in options["metadata"] or path.endswith(".zarr")):
        from napari_builtins.io import napari_write_image  # napari picks this writer for any .tif; lose no bits

        return [napari_write_image(path, data, options)]
    return _write(path, data, options, lossless=True)


def write_jpeg(path: str, data: Any, options: dict[str, Any]) -> list[str]:
    return _write(path, data, options, lossless=False)


def _write(path: str, data: Any, options: dict[str, Any], lossless: bool) -> list[str]:
    """napari's save dialog has asked about overwriting, and it expects the file to exist when this returns."""
    slide = as_slide(Image(data, contrast_limits=(0, 255), **{key: options[key] for key in KEPT}))
    check_output(path, True, open_files(napari.current_viewer()))
    if not QApplication.instance():
        return [str(write_slide(slide, path, overwrite=True, lossless=lossless))]
    dialog = QProgressDialog("Writing the slide", "Cancel", 0, 1, QApplication.activeWindow())
    dialog.setWindowModality(Qt.WindowModality.WindowModal)
    job = Job(lambda: write_slide(slide, path, overwrite=True, lossless=lossless))
    job.advanced.connect(lambda _, done, total: (dialog.setMaximum(total + 1), dialog.setValue(done)))
    dialog.canceled.connect(job.cancel)
    try:
        return [str(job.start().wait())]
    finally:
        dialog.reset()
        dialog.deleteLater()
