"""*Review*: a gallery of the scores, with the tools to correct cells and to accept or overrule a case."""

from typing import Any

from qtpy import QtWidgets as qt
from qtpy.QtCore import Qt
from qtpy.QtGui import QKeySequence, QShortcut

from ...base.errors import IsostainError
from ...study.analyses import lead_analysis
from ...study.examples import with_corrections_as_examples
from ...study.review import ReviewItem, review_items
from ..controls.cell_tools import CellTools
from ..controls.forms import choice_box
from ..controls.gallery import Gallery
from ..controls.panel import Panel
from ..controls.script import STUDY, Code, call, shown
from ..controls.sections import text_label
from .review_pictures import GalleryPictures
from .review_slide import ReviewedSlide

PER = [("cases", "case"), ("slides", "slide"), ("cores and regions", "region")]


class ReviewPanel(Panel):
    def __init__(self, napari_viewer: Any) -> None:
        super().__init__(napari_viewer, "")
        self.place = 0  # which of the chosen item's slides or cores is in sight
        self.listing = self.background()
        self.per = choice_box("Show", "A slide with no case stands as a case of its own.", PER)
        self.gallery = Gallery()
        self.pictures = GalleryPictures(self, self.gallery)
        self.headline = text_label()
        self.slide = ReviewedSlide(self, self.headline.setText)
        self.tools = CellTools(self, self.slide.cells_in_sight)
        self.next_place = self.button("Next image", "This case's next slide or core.", self.show_next_place)
        self.grade = qt.QComboBox(editable=True, toolTip="The grade that overrules the score. Choose or type one.")
        self.reason = qt.QLineEdit(placeholderText="reason", toolTip="Why the score is overruled.")
        self._lay_out()
        self.per.changed.connect(self.refresh)
        self.gallery.currentRowChanged.connect(lambda _: self.guarded(self.show_chosen))
        self.tools.corrected.connect(lambda corrections: self.guarded(self.slide.correct, corrections))
        self.tools.tool_changed.connect(lambda: self.guarded(self.slide.show_for, self.tools.tool))
        self._bind_arrow_keys()
        self.refresh_when_shown()

    def _bind_arrow_keys(self) -> None:
        """They work while this page shows, wherever the focus is, for a click on the slide takes that away."""
        actions = {
            "Up": lambda: self.gallery.step(-1),
            "Down": lambda: self.gallery.step(1),
            "Left": lambda: self.show_chosen(self.place - 1),
            "Right": self.show_next_place,
        }
        for key, action in actions.items():
            QShortcut(QKeySequence(key), self).activated.connect(lambda action=action: self.guarded(action))

    def _lay_out(self) -> None:
        """The gallery takes all the height that the controls leave."""
        top = qt.QHBoxLayout()
        top.addWidget(self.per.native, 1)
        top.addWidget(self.next_place.native)
        self.layout().insertLayout(0, top)
        self.layout().insertWidget(1, self.gallery, 1)
        self.fit_to_controls()
        self.body.add(self.headline, self.tools)
        self.body.row(
            self.tools.positive,
            self.tools.lasso,
            self.button("Undo", "Take back the last correction of this slide.", self.slide.undo),
            self.button("To Teach", "Add this marker's corrections to the examples in Teach.", self.give_to_teach),
        )
        self.grade.setFixedWidth(95)
        self.message.setFixedHeight(3 * self.fontMetrics().lineSpacing())  # or hovering would move the buttons
        self.message.setAlignment(Qt.AlignmentFlag.AlignTop)
        self.grade.lineEdit().setPlaceholderText("grade")
        self.body.row(
            self.button("Accept", "Agree with this case's score, and go to the next.", self.accept),
            self.button("Overrule", "Give this case the grade and the reason on the right.", self.overrule),
            self.grade,
            self.reason,
        )

    # The gallery

    def refresh(self, _: Any = None) -> None:
        study = self.session.study
        per = self.per.value
        if not self.slide.is_recording:  # its scores are about to be current again
            self.listing.run(lambda: review_items(study, per), self._listed)

    def _listed(self, items: list[ReviewItem]) -> None:
        are_others = self.gallery.set_items(items)
        self.pictures.refresh()
        if not items:
            self.headline.setText("There is nothing to review. Open a folder in Slides, and click Score.")
        elif are_others:
            self.gallery.setCurrentRow(0)
        elif not self.slide.is_current():
            self.show_chosen(self.place)

    def showEvent(self, event: Any) -> None:
        self.gallery.forget_order()
        self.refresh()
        self.gallery.setFocus()
        super().showEvent(event)

    def wait(self) -> None:
        while self.is_busy():
            super().wait()
            self.refresh_if_due()
            for each in (self.slide.recording, self.listing, self.pictures.drawing):
                each.wait()

    def is_busy(self) -> bool:
        backgrounds = self.slide.recording, self.listing, self.pictures.drawing
        return super().is_busy() or self.is_refresh_due or any(each.job for each in backgrounds)

    def needed_item(self) -> ReviewItem:
        if (item := self.gallery.chosen) is None:
            raise IsostainError("Nothing is chosen. Click a case in the list.")
        return item

    def show_chosen(self, place: int = 0) -> None:
        if (item := self.gallery.chosen) is None:
            return
        self.place = place % len(item.places)
        self.next_place.text = f"Image {self.place + 1} of {len(item.places)} ▶"
        self.next_place.native.setVisible(len(item.places) > 1)
        self.tools.lasso.setChecked(False)
        marker = self.session.study.marker(item.marker)
        analysis = lead_analysis(marker)
        self.grade.clear()
        self.grade.addItems(analysis.grade_names(marker) if analysis else ())
        self.grade.setCurrentText(item.review.grade if item.review else "")
        self.reason.setText(item.review.reason if item.review else "")
        self.slide.open(*item.places[self.place], self.tools.tool)

    def show_next_place(self) -> None:
        self.show_chosen(self.place + 1)

    # Decisions

    def _case(self) -> tuple[str, str]:
        """The chosen item's case, or its slide if it has none; and its marker."""
        item = self.needed_item()
        self.slide.recording.wait()
        return item.case or item.places[0][0], item.marker

    def _decide(self, method: str, *arguments: str) -> None:
        case, marker = self._case()
        self.session.study = getattr(self.session.study, method)(case, *arguments, marker)
        self.did(shown(call(f"{STUDY}.{method}", case, *arguments, marker)))
        self.say(f"{case} is {'accepted' if method == 'accept' else 'overruled'}.")
        self.gallery.step(1)

    def accept(self) -> None:
        self._decide("accept")

    def overrule(self) -> None:
        self._decide("overrule", self.grade.currentText(), self.reason.text())

    def give_to_teach(self) -> None:
        marker = self.needed_item().marker
        study, count = with_corrections_as_examples(self.session.study, marker)
        if not count:
            raise IsostainError("No cell of this marker has a corrected grade or class. Correct some first.")
        self.session.study = study
        self.did(shown(Code(STUDY)))
        self.say(f"{count} corrected cells are examples now: classes in Teach, and grades in Cells.")
