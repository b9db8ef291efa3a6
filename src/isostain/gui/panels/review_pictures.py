"""The gallery's pictures, drawn in the background for the rows that are in view."""

import numpy as np

from ...base.errors import Refusal
from ...study.job import SlideJob
from ...study.model import Study
from ...study.pages.pictures import slide_overlay
from ...study.review import ReviewItem
from ..controls.gallery import THUMBNAIL, Gallery, item_key
from ..controls.panel import Panel


class GalleryPictures:
    def __init__(self, panel: Panel, gallery: Gallery) -> None:
        self.session = panel.session
        self.gallery = gallery
        self.drawing = panel.background()
        self.drawn: dict[int, tuple[object, ...]] = {}  # what each row's picture shows
        gallery.verticalScrollBar().valueChanged.connect(lambda _: self.refresh())
        gallery.model().modelReset.connect(self.drawn.clear)

    def refresh(self) -> None:
        study = self.session.study
        items = {row: self.gallery.items[row] for row in self.gallery.rows_in_view()}
        wanted = {row: item for row, item in items.items() if self.drawn.get(row) != _shows(item)}
        if wanted:
            self.drawing.run(lambda: _pictures(study, wanted), lambda pictures: self._show(wanted, pictures))

    def _show(self, items: dict[int, ReviewItem], pictures: dict[int, np.ndarray]) -> None:
        for row, item in items.items():
            if row < len(self.gallery.items) and item_key(self.gallery.items[row]) == item_key(item):
                self.drawn[row] = _shows(item)
                if row in pictures:
                    self.gallery.set_picture(row, pictures[row])


def _shows(item: ReviewItem) -> tuple[object, ...]:
    return item.places[0], item.score


def _pictures(study: Study, items: dict[int, ReviewItem]) -> dict[int, np.ndarray]:
    """One slide's result is held at a time."""
    pictures = {}
    for name in dict.fromkeys(item.places[0][0] for item in items.values()):
        with Refusal():  # the item says why its slide has no score
            overlay = slide_overlay(SlideJob(study, name), stored_only=True)
            for row, item in items.items():
                slide, place = item.places[0]
                if slide == name:
                    pictures[row] = overlay.thumbnail(None if place is None else [place], side=2 * THUMBNAIL)
    return pictures
