"""The controls for marking examples to teach from."""

from collections import Counter
from collections.abc import Callable, Sequence
from typing import Any

from qtpy.QtWidgets import QComboBox, QSizePolicy

from ...base.errors import IsostainError
from ...scoring.nuclei.marks import as_marks
from ...slides.outlines import OUTLINE_SUFFIXES
from ...slides.region_sources import as_regions
from ...study.examples import ExampleKind, example_of
from ..views.examples import POINTS, add_examples, choose_class, classes_in, example_layer, find_layer, taught_jobs
from ..views.overlays import hide_fills
from .forms import is_points_layer, is_region_layer
from .scoring_panel import ScoringPanel
from .script import Code, call
from .sections import Section, text_label


class MarkingControls:
    """The controls for marking examples of a chosen class, as points or as regions."""

    def __init__(
        self, panel: ScoringPanel, section: Section, lesson: ExampleKind, classes: Sequence[str], editable: bool = True
    ) -> None:
        self.panel = panel
        self.lesson = lesson
        self.points = lesson in POINTS
        self.what = "points" if self.points else "regions"
        tooltip = f"The class of the {self.what} that you mark next."
        if editable:
            tooltip += " Type a name for a new one."
        self.box = QComboBox(editable=editable, toolTip=tooltip)
        self.box.setSizePolicy(QSizePolicy.Policy.Ignored, QSizePolicy.Policy.Fixed)
        self.box.addItems(classes)
        self.box.currentTextChanged.connect(lambda _: panel.guarded(self._chosen))
        self.counts = text_label()
        self.other = panel.picker(
            "Import from",
            f"Your own {self.what}, with their classes: a layer, or a file.",
            is_points_layer if self.points else is_region_layer,
            [("a file…", None)],
        )
        section.rows.addRow("Class", self.box)
        section.row(
            panel.button(
                "Mark nuclei" if self.points else "Draw examples", f"Add {self.what} of this class.", self.start
            ),
            panel.button("Relabel", f"Give this class to the {self.what} that are selected.", self.relabel),
        )
        section.add(self.counts)
        self.more = section.fold("Import examples", f"Add {self.what} that you have already.")
        self.more.add(self.other, panel.button(f"Import {self.what}", "Add them to this slide's.", self.bring_in))
        panel.follow(self.refresh)

    @property
    def chosen(self) -> str:
        if not (name := str(self.box.currentText()).strip()):
            raise IsostainError("There is no class. Choose one, or type its name.")
        return name

    def _open_layer(self) -> Any:
        return find_layer(self.panel.session, self.panel.name or "", self.lesson)

    def _chosen(self) -> None:
        if (layer := self._open_layer()) is not None and self.box.currentText().strip():
            choose_class(layer, self.chosen)

    def start(self) -> None:
        panel = self.panel
        hide_fills(panel.viewer, panel.slide_of(panel.source), "nuclei" if self.points else "tissue classes")
        layer = example_layer(panel.session, panel.source.value, self.lesson)
        choose_class(layer, self.chosen)
        panel.viewer.layers.selection.active = layer
        layer.visible = True
        layer.mode = "add" if self.points else "add_polygon_lasso"
        how = "Click the middle of each nucleus." if self.points else "Drag the mouse around each area."
        panel.say(how, "Change the class here as you go. Hold Space to move the view.")

    def relabel(self) -> None:
        if (layer := self._open_layer()) is None or not layer.selected_data:
            raise IsostainError(f"No {self.what} are selected. Choose the class, then select some in their layer.")
        choose_class(layer, self.chosen, selected=True)

    def add(self, examples: Any) -> None:
        add_examples(self.panel.session, self.panel.source.value, self.lesson, examples)
        self._chosen()

    def bring_in(self) -> None:
        slide = self.panel.slide_of(self.panel.source)
        given = self.other.value
        formats = "Points (*.csv)" if self.points else f"Outlines (*{' *'.join(OUTLINE_SUFFIXES)})"
        if given is None and not (given := self.panel.ask_open(f"Import {self.what}", formats)):
            return
        if self.points:
            marks = as_marks(given, slide, slide.shape)
            self.add(tuple(zip(*marks.points.T.tolist(), marks.labels, strict=True)))
        else:
            self.add(as_regions(given, slide))
        self.panel.say(f"Imported the {self.what}.")

    def refresh(self, _: Any = None) -> None:
        marker = self.panel.marker_now.name
        slides = [
            getattr(each.examples, self.lesson) for each in self.panel.session.study.slides if each.marker == marker
        ]
        counts = Counter(name for each in slides for name in classes_in(each))
        used = sum(map(bool, slides))
        listed = ", ".join(f"{count:,} {name or 'with no class'}" for name, count in counts.most_common(12))
        self.counts.setText(f"On {used} slide{'s' if used > 1 else ''}: {listed}." if used else f"No {self.what} yet.")
        for name in counts if self.box.isEditable() else ():
            if name and self.box.findText(name) < 0 and self.box.count() < 40:
                self.box.addItem(name)

    def training(self, train: Callable[..., Any], **options: Any) -> tuple[Callable[[], Any], list[str]]:
        """The work and the Python that train on the examples of all the marker's slides."""
        self.panel.prepare()
        marker = self.panel.marker_now.name
        if not (jobs := taught_jobs(self.panel.session, marker, self.lesson)):
            raise IsostainError(f"There are no examples. Mark some {self.what} of each class first.")
        examples = call("iso.examples_of", self.lesson, marker, Code("viewer"))
        return (
            lambda: train([example_of(job, self.lesson) for job in jobs], **options),
            [f"model = {call(f'iso.{train.__name__}', examples, **options)}"],
        )
