"""napari's writers."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import napari
import numpy as np
from napari.layers import Image
from qtpy.QtCore import Qt
from qtpy.QtWidgets import QApplication, QProgressDialog

from ..base.files import check_output
from ..slides.sources import as_slide, layer_mpp
from ..slides.writers import write_slide
from .controls.jobs import Job
from .layers import open_files

KEPT = ("name", "metadata", "scale", "translate", "units", "multiscale", "rgb")


def write_lossless(path: str, data: Any, options: dict[str, Any]) -> list[str]:
    """napari picks this writer for any image layer that is saved as .tif, so it must lose no bit of any."""
    layer = _layer(data, options)
    levels = list(layer.data) if layer.multiscale else [layer.data]
    if layer.rgb and layer.dtype == np.uint8 and levels[0].shape[2:] == (3,):
        slide = as_slide(layer)
        return _write(path, lambda: write_slide(slide, path, overwrite=True, lossless=True))
    if layer.ndim > 2 and not layer.multiscale and not path.endswith(".zarr"):
        from napari_builtins.io import napari_write_image

        return _write(path, lambda: napari_write_image(path, data, options))
    from ..slides.writers.exact import write_exact

    mpp = layer_mpp(layer)
    return _write(path, lambda: write_exact(levels, Path(path), mpp, layer.rgb))


def write_jpeg(path: str, data: Any, options: dict[str, Any]) -> list[str]:
    slide = as_slide(_layer(data, options))
    return _write(path, lambda: write_slide(slide, path, overwrite=True))


def _layer(data: Any, options: dict[str, Any]) -> Any:
    return Image(data, contrast_limits=(0, 255), **{key: options[key] for key in KEPT})


def _write(path: str, write: Callable[[], Path]) -> list[str]:
    """napari's save dialog has asked about overwriting, and it expects the file to exist when this returns."""
    check_output(path, True, open_files(napari.current_viewer()))
    if not QApplication.instance():
        return [str(write())]
    dialog = QProgressDialog("Writing the slide", "Cancel", 0, 1, QApplication.activeWindow())
    dialog.setWindowModality(Qt.WindowModality.WindowModal)

    def advance(_task: str, done: int, total: int) -> None:
        dialog.setMaximum(total + 1)  # at its maximum the dialog would close
        dialog.setValue(done)

    job = Job(write)
    job.advanced.connect(advance)
    dialog.canceled.connect(job.cancel)
    try:
        return [str(job.start().wait())]
    finally:
        dialog.reset()
        dialog.deleteLater()
