"""Thresholds that are dragged on a plot."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .plot_view import PlotView

REACH = 12  # screen pixels


class Dragger:
    """Lets the user drag those lines of a plot that have a gid. `moved` gets the gid and the pointer's x and y."""

    def __init__(self, view: PlotView, moved: Callable[[str, float, float], Any], dropped: Callable[[], Any]) -> None:
        self.view = view
        self.moved = moved
        self.dropped = dropped
        self.held = ""
        view.mpl_connect("button_press_event", self._press)
        view.mpl_connect("motion_notify_event", self._move)
        view.mpl_connect("button_release_event", self._release)

    def _nearest(self, event: Any) -> str:
        distances = {}
        for line in event.inaxes.lines if event.inaxes else ():
            if line.get_gid() and line.get_visible():
                start, end = line.get_transform().transform(line.get_xydata())[[0, -1]]
                along = end - start
                to = np.array([event.x, event.y]) - start
                distances[line.get_gid()] = np.linalg.norm(
                    to - along * np.clip(to @ along / max(along @ along, 1), 0, 1)
                )
        return min((name for name in distances if distances[name] <= REACH), key=distances.__getitem__, default="")

    def _press(self, event: Any) -> None:
        self.held = self._nearest(event)

    def _move(self, event: Any) -> None:
        if not self.held:
            self.view.set_cursor(4 if self._nearest(event) else 1)  # Matplotlib's MOVE and POINTER
        elif event.inaxes:
            self.view.panel.guarded(self.moved, self.held, event.xdata, event.ydata)

    def _release(self, _: Any) -> None:
        if self.held:
            self.held = ""
            self.view.panel.guarded(self.dropped)
