"""A list of cases, slides or cores, each with its picture, score and flags."""

from collections.abc import Sequence

import numpy as np
from qtpy.QtCore import QSize, Qt
from qtpy.QtGui import QIcon, QImage, QPixmap
from qtpy.QtWidgets import QListWidget, QListWidgetItem

from ...study.review import ReviewItem

THUMBNAIL = 64  # px a side


def item_key(item: ReviewItem) -> tuple[str, str]:
    return item.marker, item.title


def item_text(item: ReviewItem, with_marker: bool) -> str:
    title = f"{item.title} · {item.marker}" if with_marker else item.title
    if item.review and item.is_whole_case:
        title += f" · {item.review.state(item.score)}"
        if item.review.grade:
            title += f" as {item.review.grade}"
    return "\n".join(
        filter(None, [title, item.score.replace("), ", ")\n"), f"⚠ {'; '.join(item.doubts)}" if item.doubts else ""])
    )


class Gallery(QListWidget):
    """The arrow keys step through it. Once listed, items keep their order, so that none moves away in mid-review."""

    def __init__(self) -> None:
        super().__init__(
            toolTip="The doubtful come first. The up and down keys step through them, left and right through a case."
        )
        self.items: list[ReviewItem] = []
        self.setIconSize(QSize(THUMBNAIL, THUMBNAIL))
        self.setHorizontalScrollBarPolicy(Qt.ScrollBarPolicy.ScrollBarAlwaysOff)
        self.setWordWrap(True)
        self.setTextElideMode(Qt.TextElideMode.ElideNone)
        self.setSpacing(1)
        self.setMinimumHeight(2 * THUMBNAIL)

    @property
    def chosen(self) -> ReviewItem | None:
        return self.items[self.currentRow()] if 0 <= self.currentRow() < len(self.items) else None

    def set_items(self, items: Sequence[ReviewItem]) -> bool:
        """Returns whether they are other items than before."""
        by_key = {item_key(each): each for each in items}
        are_others = by_key.keys() != set(map(item_key, self.items))
        if are_others:
            self.items = []
            self.clear()
            blank = QPixmap(THUMBNAIL, THUMBNAIL)
            blank.fill(Qt.GlobalColor.transparent)
            for _ in items:
                self.addItem(QListWidgetItem(QIcon(blank), ""))
        self.items = list(items) if are_others else [by_key[item_key(each)] for each in self.items]
        with_marker = len({each.marker for each in items}) > 1
        for row, item in enumerate(self.items):
            self.item(row).setText(item_text(item, with_marker))
        return are_others

    def step(self, by: int) -> None:
        if 0 <= self.currentRow() + by < self.count():
            self.setCurrentRow(self.currentRow() + by)

    def forget_order(self) -> None:
        self.set_items([])

    def rows_in_view(self) -> range:
        first = max(self.indexAt(self.viewport().rect().topLeft()).row(), 0)
        return range(first, min(first + self.viewport().height() // THUMBNAIL + 2, len(self.items)))

    def set_picture(self, row: int, picture: np.ndarray) -> None:
        picture = np.ascontiguousarray(picture)
        height, width = picture.shape[:2]
        pixmap = QPixmap.fromImage(QImage(picture.data, width, height, 3 * width, QImage.Format.Format_RGB888))
        icon = QIcon(pixmap)
        icon.addPixmap(pixmap, QIcon.Mode.Selected)  # Qt would tint it, and the colours are what is to be judged
        self.item(row).setIcon(icon)
