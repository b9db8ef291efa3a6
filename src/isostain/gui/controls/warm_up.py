"""Compiling what a dock's first click will need, while the user is still choosing."""

import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from importlib import import_module
from typing import Any

import numpy as np

from ...base.errors import Refusal


@cache
def warm_up(*steps: Callable[[], Any]) -> None:
    """Run the steps in the background, once in a process."""

    def run() -> None:
        with suppress(RuntimeError):  # Python is ending, and starts no more threads
            for step in steps:
                if threading.main_thread().is_alive():
                    step()

    threading.Thread(target=run, name="isostain warm-up").start()


def colour_kernel() -> None:
    import_module("isostain.stains.kernel")


def label_colours() -> None:
    """napari compiles these tables for its first Labels layer, in every process and on the GUI thread."""
    from numba import typed, types

    for kind in (np.uint8, np.uint32):
        typed.Dict.empty(getattr(types, kind.__name__), types.uint8)[kind(1)] = np.uint8(1)


def _on_a_picture(run: Callable[..., Any]) -> None:
    """Run an analysis on a few drawn nuclei."""
    y, x = np.indices((256, 256))
    picture = np.full((256, 256, 3), 240, np.uint8)
    picture[32:224, 32:224] = 205, 210, 225
    discs = (np.hypot(y % 32 - 16, x % 32 - 16) < 8) & (picture[..., 0] < 240)
    picture[discs & (x < 128)] = (90, 110, 170)
    picture[discs & (x >= 128)] = (130, 85, 50)
    with Refusal():
        run(picture, mpp=0.5)


def nucleus_kernels() -> None:
    from ...scoring.finding import find_nuclei

    _on_a_picture(find_nuclei)


def membrane_kernels() -> None:
    from ...scoring.her2.scores import score_her2

    _on_a_picture(score_her2)
