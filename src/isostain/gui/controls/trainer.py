"""The controls for training, judging, saving and using a model, and for choosing among its classes."""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from pathlib import Path
from typing import Any

from qtpy.QtWidgets import QCheckBox, QSizePolicy, QVBoxLayout, QWidget

from ...base.errors import IsostainError, Refusal
from ...learning.model_file import Model
from ...study.files import File
from .scoring_panel import ScoringPanel
from .script import Code, call, code
from .sections import Section, text_label
from .tables import TableView


@lru_cache(maxsize=8)
def model_in(file: File | None, kind: Any) -> Any:
    """The model in a marker's file; None if there is none of this kind to read."""
    with Refusal():
        return file and kind.load(file.path)
    return None


class ClassTicks(QWidget):
    """A model's classes, to tick. None ticked means all."""

    def __init__(self, tooltip: str, changed: Callable[[], Any]) -> None:
        super().__init__(toolTip=tooltip)
        self.changed = changed
        self.boxes: dict[str, QCheckBox] = {}
        self.column = QVBoxLayout(self)
        self.column.setContentsMargins(0, 0, 0, 0)
        self.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Preferred)

    @property
    def ticked(self) -> tuple[str, ...]:
        return tuple(name for name, box in self.boxes.items() if box.isChecked())

    def offer(self, classes: Sequence[str], ticked: Sequence[str]) -> None:
        if list(classes) != list(self.boxes):
            for box in self.boxes.values():
                box.hide()
                box.deleteLater()
            self.boxes = {name: QCheckBox(name.replace("&", "&&"), toolTip=self.toolTip()) for name in classes}
            for box in self.boxes.values():
                box.clicked.connect(lambda: self.changed())
                self.column.addWidget(box)
        for name, box in self.boxes.items():
            box.setChecked(name in ticked)


class Trainer:
    """Train, judge, save, load and use the model that one field of the `Marker` holds.

    `training` gives the work and its Python, or None if the user backs out. `verdict` says in a sentence how good a
    model is. `fields` gives the marker's other fields that change when a model, or none, is used.
    """

    def __init__(
        self,
        panel: ScoringPanel,
        section: Section,
        field: str,
        kind: type[Model],
        training: Callable[[], tuple[Callable[[], Any], list[str]] | None],
        verdict: Callable[[Any], str],
        fields: Callable[[Any], dict[str, Any]] = lambda _: {},
    ) -> None:
        self.panel = panel
        self.field = field
        self.kind = kind
        self.training = training
        self.verdict = verdict
        self.fields = fields
        self.title = kind.kind.replace("-", " ").replace("her2", "HER2")
        self.shown = None
        self.files: dict[str, Path] = {}  # where models were saved or loaded from, by their tokens
        self.state = text_label()
        self.table = TableView("Accuracy on examples that were left out of training.", 6)
        self.actions = {
            "train": panel.button("Train", "Learn from the examples, and check on some left out.", self.train),
            "save": panel.button("Save…", f"Write the {self.title} to a file.", self.save),
            "load": panel.button("Load…", f"Open a saved {self.title}.", self.load),
            "use": panel.button("Use for this marker", "Score all slides of this marker with it.", self.use),
            "stop": panel.button("Stop using", "Score this marker's slides without it again.", self.stop),
        }
        section.row(*(self.actions[name] for name in ("train", "save", "load")))
        section.add(self.state, self.table)
        section.row(self.actions["use"], self.actions["stop"])
        panel.follow(self.refresh)

    @property
    def used(self) -> Any:
        """The model that the marker uses, if it is of this kind and can be read."""
        return model_in(getattr(self.panel.marker_now, self.field), self.kind)

    @property
    def model(self) -> Any:
        """The one last trained or loaded, or else the one in use."""
        return self.panel.session.taught.get((self.panel.marker_now.name, self.field)) or self.used

    def needed(self) -> Any:
        if self.model is None:
            raise IsostainError(f"There is no {self.title} yet. Train one, or load one.")
        return self.model

    def code(self) -> Code:
        """The Python for `model`. It names the user's own file where there is one, and never a temporary one."""
        if path := self.files.get(self.needed().token):
            return call(f"iso.{self.kind.__name__}.load", path)
        return call("iso.model_of", self.field, self.panel.marker_now.name, Code("viewer"))

    def train(self) -> None:
        if training := self.training():
            self.panel.run(training[0], partial(self.take, self.panel.marker_now.name), training[1])

    def take(self, marker: str, model: Any) -> None:
        """Hold a model for a marker, ready to be previewed and used."""
        self.panel.session.taught[marker, self.field] = model
        self.refresh()
        self.panel.say(f"The {self.title} is ready. Scores change only once you use it.", *getattr(model, "notes", ()))

    def forget(self) -> None:
        self.panel.session.taught.pop((self.panel.marker_now.name, self.field), None)

    def save(self) -> None:
        model = self.needed()
        if path := self.panel.ask_save(f"Save the {self.title}", self.title, {"IsoStain model": ".model"}):
            model.save(path, overwrite=True)
            self.panel.did(call(f"{self.code()}.save", path, overwrite=True))
            self.files = {token: each for token, each in self.files.items() if each != path} | {model.token: path}
            self.panel.say(f"Wrote {path.name}.")

    def load(self) -> None:
        if path := self.panel.ask_open(f"Open a {self.title}", "IsoStain model (*.model)"):
            self.take(self.panel.marker_now.name, model := self.kind.load(path))
            self.files[model.token] = path
            self.panel.did(f"model = {self.code()}")

    def use(self) -> None:
        model = self.needed()
        if model != self.used:
            self.apply(**{self.field: model}, **self.fields(model))
        self.panel.say(f"This marker's slides are now scored with the {self.title}.")

    def stop(self) -> None:
        if model := self.model:
            self.panel.session.taught[self.panel.marker_now.name, self.field] = model
        self.apply(**{self.field: None}, **self.fields(None))
        self.panel.say(f"The {self.title} is no longer used.")

    def apply(self, **fields: Any) -> None:
        """Change the marker, and record the Python for it."""
        self.panel.set_marker(**fields)
        if (model := fields.get(self.field)) is not None:
            fields[self.field] = call("iso.File.of", model.path) if isinstance(model, File) else self.code()
        changes = ", ".join(f"{name}={code(value)}" for name, value in fields.items())
        self.panel.did(f"iso.edit_marker({self.panel.marker_now.name!r}, viewer, {changes})")

    def refresh(self, _: Any = None) -> None:
        model = self.model
        in_use = getattr(self.panel.marker_now, self.field)
        if model is None:
            text = (
                f"In use: {'an ONNX network' if in_use.path.endswith('.onnx') else 'a missing file'}." if in_use else ""
            )
        else:
            state = "In use." if model == self.used else "Not in use; an earlier one is." if in_use else "Not in use."
            text = f"{self.verdict(model)} {state}"
        self.state.setText(text)
        self.state.setVisible(bool(text))
        if model is not self.shown:
            self.shown = model
            self.table.set_table(model.table if model and getattr(model, "is_taught", True) else None)
        self.actions["use"].native.setVisible(model is not None and model != self.used)
        self.actions["stop"].native.setVisible(bool(in_use))
