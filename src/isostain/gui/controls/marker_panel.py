"""A scoring dock whose controls and marker follow each other, so that other docks may change the marker too."""

from collections.abc import Callable
from typing import Any

import numpy as np
import shapely
from qtpy.QtCore import QTimer

from ...slides.regions import Regions
from ...study.job import SlideJob
from ...study.records import Marker
from ..session import edit_marker
from .scoring_panel import ScoringPanel


class MarkerPanel(ScoringPanel):
    """A subclass calls `edited` when a control changes, and may define `catch_up`."""

    def __init__(self, napari_viewer: Any, purpose: str) -> None:
        self.loaded: Marker | None = None
        self.followers: list[Callable[[], Any]] = []
        super().__init__(napari_viewer, purpose)
        self._later = QTimer(self, singleShot=True, timeout=lambda: self.guarded(self._when_idle))

    @property
    def marker_now(self) -> Marker:
        """That of the chosen slide."""
        study, name = self.session.study, self.name
        return study.marker(study.entry(name).marker if name else "")

    def follow(self, refresh: Callable[[], Any]) -> None:
        """Call this now, and whenever the study or the chosen slide changes."""
        self.followers.append(refresh)
        refresh()

    def set_marker(self, **fields: Any) -> None:
        edit_marker(self.marker_now.name, self.viewer, **fields)
        self._later.start(0)

    def edited(self) -> None:
        self.guarded(lambda: self.set_marker(**self.settings()))

    def catch_up(self) -> None:
        """Bring the results up to the marker, where that needs no new look at the slide."""

    def _when_idle(self) -> None:
        """Starting a job would cancel the one that runs."""
        if self.job:
            self._later.start(100)
        elif self.name:
            self.catch_up()

    def wait(self) -> None:
        super().wait()
        while self._later.isActive():
            self._later.stop()
            self.guarded(self._when_idle)
            super().wait()

    def refresh(self, _: Any = None) -> None:
        if (marker := self.marker_now) != self.loaded:
            self.loaded = marker
            self.load_settings(marker)
        super().refresh()
        self.export_button.native.setVisible(bool(self.tables()))
        for refresh in self.followers:
            refresh()

    def view_regions(self, job: SlideJob, most_um: float) -> Regions:
        """In whole pixels, which read better in a script."""
        (view,) = super().view_regions(job, most_um).items
        return Regions(items=(view.replace(geometry=shapely.transform(view.geometry, np.rint)),))

    @staticmethod
    def view_code(view: Regions) -> list[Any]:
        """The regions of a preview, for a script."""
        return [np.asarray(view.items[0].geometry.exterior.coords)[:-1, ::-1].astype(int).tolist()]
