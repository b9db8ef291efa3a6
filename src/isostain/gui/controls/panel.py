"""What all docks share: layout, a job with progress and Cancel, messages in words, and *Copy as Python*."""

import logging
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

from magicgui import widgets
from napari.utils.history import get_save_history, update_save_history
from qtpy import QtWidgets as qt
from qtpy.QtCore import QEvent, QTimer

from ...base.errors import Cancelled, IsostainError
from ...base.files import check_output
from ...slides.region_sources import as_regions
from ...slides.regions import Regions
from ...slides.slide import Slide
from ...slides.sources import as_slide
from ...study.records import Entry
from ..layers import FLIP_KEY, guard_removals, offer_console, open_files, unwrapped
from ..session import session_of
from ..views.front import bring_to_front, in_sight
from ..views.overlays import hide_fills
from ..views.study import restoring, show_alone
from .forms import LayerPicker, is_region_layer, is_slide_layer
from .jobs import Background, Job
from .script import Code, call
from .sections import ALERT, Section, text_label
from .window import Dockable

LAYER_EVENTS = ("inserted", "removed", "reordered", "renamed")
NESTING = 6  # layouts within layouts, in the deepest dock
Action = Callable[[], Any]


class Panel(Dockable):
    """A dock, or a page of the workspace. Subclasses add controls to `body` and start work with `run`."""

    def __init__(self, napari_viewer: Any, purpose: str) -> None:
        super().__init__(session_of(unwrapped(napari_viewer)))
        self.body = Section(4)
        self.is_refresh_due = False
        self.job: Job | None = None
        self.front: LayerPicker | None = None  # its slide is brought into sight for every action
        self._action: Action | None = None  # the one under way
        self._layout: Any = None  # the side-by-side layout that this dock made
        self.script = ""
        self.pickers: list[LayerPicker] = []
        self.buttons: list[Any] = []
        if purpose:
            self.body.add(text_label(purpose))
        self._scroll = scroll = qt.QScrollArea(widgetResizable=True, frameShape=qt.QFrame.Shape.NoFrame)
        scroll.setWidget(self.body)
        self.message = text_label()
        self.progress = qt.QProgressBar(visible=False)
        self.cancel_button = qt.QPushButton("Cancel", visible=False, toolTip="Stop, and leave nothing half-done.")
        self.copy_button = qt.QPushButton("Copy as Python", enabled=False)
        self.copy_button.setToolTip("Copy the lines that repeat the last action in napari's console.")
        self.cancel_button.clicked.connect(self.cancel)
        self.copy_button.clicked.connect(lambda: qt.QApplication.clipboard().setText(self.script))
        layout = qt.QVBoxLayout(self)
        foot = qt.QHBoxLayout()
        layout.setContentsMargins(2, 2, 2, 2)
        for widget in (self.progress, self.cancel_button, self.copy_button):
            foot.addWidget(widget)
        layout.addWidget(scroll, 1)
        layout.addWidget(self.message)
        layout.addLayout(foot)
        for name in LAYER_EVENTS:
            self.listen(getattr(self.viewer.layers.events, name), self.layers_changed)
        offer_console(self.viewer)
        guard_removals(self.viewer)

    def is_busy(self) -> bool:
        return self.job is not None

    def fit_to_controls(self) -> None:
        """Give `body` only the height that it needs, with no scrolling, so that another widget can have the rest."""
        layout = self.layout()
        layout.replaceWidget(self._scroll, self._scroll.takeWidget())
        layout.setStretchFactor(self.body, 0)
        self._scroll.deleteLater()

    def refresh(self) -> None:
        """Show what the study holds now."""

    def refresh_when_shown(self) -> None:
        """Call `refresh` soon after the study changes; or, for a page that is hidden, when it shows again."""
        self._refresh_timer = QTimer(self, singleShot=True, timeout=self._refresh_if_shown)
        self.listen(self.session.changed, self._refresh_soon)
        self._refresh_soon()

    def _refresh_soon(self) -> None:
        self.is_refresh_due = True
        self._refresh_timer.start(0)

    def _refresh_if_shown(self) -> None:
        if self.isVisible():
            self.refresh_if_due()

    def refresh_if_due(self) -> None:
        if self.is_refresh_due:
            self.is_refresh_due = False
            self.guarded(self.refresh)

    def showEvent(self, event: Any) -> None:
        self.refresh_if_due()

    def turn_to_slide(self, name: str) -> None:
        """Show one slide of the study alone, with its stored result."""
        was_open = bool(self.session.layers_of(name))
        layer = show_alone(self.session, name)
        self.work_on(layer)
        if not was_open:
            self.viewer.reset_view()
            if not self.job:  # a second job would cancel a run
                self.run(*restoring(self.session, [layer]))

    def layers_changed(self, _: Any = None) -> None:
        for picker in self.pickers:
            picker.refresh()

    def picker(
        self, label: str, tooltip: str, suits: Callable[[Any], bool] = is_slide_layer, fixed: Sequence[Any] = ()
    ) -> LayerPicker:
        self.pickers.append(LayerPicker(self.viewer, label, tooltip, suits, fixed))
        return self.pickers[-1]

    def slide_picker(self, label: str = "Slide", tooltip: str = "The slide to work on.") -> LayerPicker:
        """It starts on the selected layer, or else the top one in sight."""
        picker = self.picker(label, tooltip)
        if layers := [each for each in picker.layers if each.visible] or picker.layers:
            picker.value = next((each for each in layers if each is self.viewer.layers.selection.active), layers[-1])
        return picker

    def front_picker(self) -> LayerPicker:
        """The dock's one slide, which is the one in sight. Choosing another shows that, in the other docks too."""
        self.front = front = self.slide_picker()
        front.widget.native.activated.connect(lambda _: self.guarded(self.work_on, front.value))
        front.widget.changed.connect(lambda: None if self.job else self.say())
        self._sight = QTimer(self, singleShot=True, timeout=lambda: self.guarded(self._follow_sight))
        self.listen(self.viewer.layers.events, self._sight_changed)
        self.listen(self.viewer.canvas.grid.events.enabled, self._sight_changed)
        self._follow_sight()
        return front

    @property
    def entry(self) -> Entry | None:
        """The chosen slide in the study, if it is there."""
        layer = self.front and self.front.value
        return None if layer is None else self.session.find(layer)

    @property
    def name(self) -> str | None:
        return entry.name if (entry := self.entry) else None

    def _sight_changed(self, event: Any) -> None:
        if event.type in (*LAYER_EVENTS, "visible", "enabled"):
            self._sight.start(0)

    def _follow_sight(self) -> None:
        layer = in_sight(self.viewer)
        if self.front and layer is not None and not self.job and self.front.value not in self.session.alike(layer):
            self.front.value = layer
            bring_to_front(self.viewer, layer, slides=False)  # the last slide's masks would lie over this one

    def work_on(self, layer: Any) -> None:
        bring_to_front(self.viewer, layer)
        for panel in self.window().findChildren(Panel):
            if panel.front and not panel.job and layer in panel.front.layers:
                panel.front.value = layer

    def lay_out(self, layers: list[Any]) -> None:
        """Line slides up off the GUI thread, then show them side by side."""
        from ...focus.lining_up import line_up
        from ..views.side_by_side import side_by_side

        slides = [as_slide(layer) for layer in layers]

        def done(moves: Any) -> None:
            side_by_side(layers, self.viewer, moves)
            for slide in slides:  # the colours are what is to be compared
                hide_fills(self.viewer, slide)
            self.laid_out(f"Press {FLIP_KEY} to flip before and after. Click the button again for one view.")

        self.run(lambda: line_up(slides), done, [call("iso.side_by_side", layers, Code("viewer"))])

    def laid_out(self, message: str) -> None:
        self._layout = self.session.layout
        self.say(message)

    def ended_layout(self) -> bool:
        """Go back to one view, if this dock made the layout that shows."""
        if not self.session.layout or self.session.layout is not self._layout:
            return False
        self.session.layout.close()
        bring_to_front(self.viewer, self.front.value if self.front else in_sight(self.viewer))
        self.say("Back to one view.")
        return True

    def region_picker(self, label: str = "Regions", none: str = "all the tissue", tooltip: str = "") -> LayerPicker:
        tooltip = tooltip or "A Shapes or Labels layer. Shapes named exclude are left out."
        return self.picker(label, tooltip, is_region_layer, [(none, None)])

    def button(self, text: str, tooltip: str, action: Callable[[], Any]) -> Any:
        """A button that rests while a job runs, and whose refusals appear in the dock."""
        button = widgets.PushButton(text=text, tooltip=tooltip)
        button.clicked.connect(lambda: self.act(action))
        self.buttons.append(button)
        return button

    def act(self, action: Callable[..., Any], *arguments: Any) -> None:
        """Do what the user asked, with the dock's slide in sight."""
        if self.front:
            self.guarded(bring_to_front, self.viewer, self.front.value)
        self.guarded(action, *arguments)

    def guarded(self, action: Callable[..., Any], *arguments: Any, once: bool = False) -> None:
        """Show any error in the dock. Unless `once`, `fail` may remove its cause and try the action again."""
        outer = self._action
        self._action = None if once else partial(action, *arguments)
        try:
            action(*arguments)
        except Exception as error:
            self.fail(error, self._action)
        finally:
            self._action = outer

    def slide_of(self, picker: LayerPicker) -> Slide:
        if picker.value is None:
            raise IsostainError("No slide is open. Drop one on the viewer, or choose File > Open Sample > IsoStain.")
        return as_slide(picker.value)

    def regions_of(self, picker: LayerPicker, slide: Slide) -> Regions:
        return as_regions(picker.value, slide)

    def run(self, work: Callable[[], Any], done: Callable[[Any], Any], script: Sequence[str] = ()) -> None:
        """Run `work` off the GUI thread, then `done` on it. `work` must not touch layers or widgets.

        A job that is still running is cancelled, and its result dropped.
        """
        if self.job:
            self.job.cancel()
        job = self.job = Job(work)
        self._pending = done, script, self._action
        job.advanced.connect(self._advance)
        job.finished.connect(self._finish)
        self.destroyed.connect(job.cancel)
        self._set_busy(True)
        self.say("Working…")
        job.start()

    def background(self) -> Background:
        """For work that leaves the buttons free. Its errors appear in the dock."""
        background = Background(self)
        background.failed.connect(self.fail)
        return background

    def wait(self) -> None:
        """Return when no job runs. For scripts and tests."""
        while self.job:
            self.job.join()
        self.refresh_if_due()

    def cancel(self) -> None:
        if self.job:
            self.job.cancel()
            self.say("Cancelling…")

    def say(self, *sentences: str, error: bool = False) -> None:
        self.message.setStyleSheet(ALERT if error else "")
        self.message.setText(" ".join(filter(None, sentences)))

    def fail(self, error: Exception, again: Action | None = None) -> None:
        if isinstance(error, IsostainError):
            self.say(str(error), error=not isinstance(error, Cancelled))
        else:
            logging.getLogger(__name__).error("Unexpected error", exc_info=error)
            self.say(f"Unexpected error ({type(error).__name__}: {error}). Please report it.", error=True)

    def did(self, *script: str) -> None:
        """Record the Python that repeats what was just done."""
        self.script = "\n".join(["import isostain as iso", *script]) + "\n"
        self.copy_button.setEnabled(True)

    def ask_save(self, title: str, name: str, formats: dict[str, str]) -> Path | None:
        """A path to write to, or None. `formats` maps descriptions to suffixes."""
        filters = {f"{text} (*{suffix})": suffix for text, suffix in formats.items()}
        safe = "".join(each if each.isalnum() or each in " -_." else "_" for each in name)
        start = Path(get_save_history()[0]) / f"{safe}{next(iter(formats.values()))}"
        answer, chosen = qt.QFileDialog.getSaveFileName(self, title, str(start), ";;".join(filters))
        if not answer:
            return None
        update_save_history(answer)
        known = answer.lower().endswith(tuple(formats.values()))
        path = Path(answer if known else answer + filters.get(chosen, next(iter(formats.values()))))
        check_output(path, known, open_files(self.viewer))  # the dialog only asked about the name as typed
        return path

    def ask_open(self, title: str, formats: str) -> Path | None:
        answer, _ = qt.QFileDialog.getOpenFileName(self, title, get_save_history()[0], f"{formats};;All files (*)")
        return Path(answer) if answer else None

    def ask_folder(self, title: str) -> Path | None:
        answer = qt.QFileDialog.getExistingDirectory(self, title, get_save_history()[0])
        return Path(answer) if answer else None

    def _set_busy(self, busy: bool) -> None:
        if busy and any(button.native is self.focusWidget() for button in self.buttons):
            self.setFocus()  # Qt would pass it to the next control, where napari's keys would change a value
        for button in self.buttons:
            button.enabled = not busy
        self.progress.reset()  # an animated bar would repaint the window all the time
        self.progress.setVisible(busy)
        self.cancel_button.setVisible(busy)
        self.copy_button.setVisible(not busy)

    def _advance(self, task: str, done: int, total: int) -> None:
        if self.job and self.sender() is self.job and not self.job.cancelled:
            self.progress.setRange(0, total)
            self.progress.setValue(done)
            self.say(f"{task}…")

    def _finish(self) -> None:
        job = self.job
        if job is None or self.sender() is not job:
            return
        self.job = None
        done, script, again = self._pending
        self._set_busy(False)
        self.say()
        wrote = isinstance(job.result, Path)  # a file that was finished before Cancel took hold is there, so say so
        if job.error or (job.cancelled and not wrote):
            self.fail(job.error or Cancelled(), again)
        else:
            if script:
                self.did(*script)
            self.guarded(done, job.result)
        if self.front:  # another slide may have come into sight meanwhile, and the result must not lie over that
            self.guarded(self._follow_sight)
            if in_sight(self.viewer) is not None:
                self.guarded(bring_to_front, self.viewer, in_sight(self.viewer))
        for _ in range(NESTING):  # Qt resizes one level of layouts for each frame, and would draw the squeezed ones
            qt.QApplication.sendPostedEvents(None, QEvent.Type.LayoutRequest)
