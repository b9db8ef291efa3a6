"""Controls: forms made from declared settings, and pickers that follow the layer list."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, Literal, TypeVar, get_args, get_origin

from magicgui import widgets
from napari.layers import Image, Labels, Points, Shapes
from qtpy.QtWidgets import QComboBox, QSizePolicy

from ...base.values import Value
from ...slides.sources import SLIDE_KEY
from ...stains.stain_sets import STAIN_SETS, StainChoice, StainSet

OVERLAY_KEY = "isostain overlay"  # marks a layer that is for looking at, and no choice of slide or regions
CORES_KEY = "isostain cores"  # marks the layer of a slide's cores
Settings = TypeVar("Settings", bound=Value)


def narrow(box: Any) -> Any:
    """Long names must not widen the dock."""
    box.native.setSizeAdjustPolicy(QComboBox.SizeAdjustPolicy.AdjustToMinimumContentsLengthWithIcon)
    box.native.setMinimumContentsLength(8)
    box.native.setSizePolicy(QSizePolicy.Policy.Expanding, QSizePolicy.Policy.Fixed)
    return box


def choice_box(label: str, tooltip: str, choices: Any, value: Any = None) -> Any:
    box = narrow(widgets.ComboBox(label=label, tooltip=tooltip, choices=choices))
    if value is not None:
        box.value = value
    return box


class Form(Generic[Settings]):
    """A magicgui widget for each field of a settings class, with its label, limits and tooltip."""

    def __init__(self, model: type[Settings], names: Iterable[str] | None = None) -> None:
        self.model = model
        self.rest = model()
        self.pairs: list[StainSet] = []  # the user's own, which a choice of stains offers too
        self.widgets = {name: self._widget(name) for name in names or model.model_fields}

    def __getitem__(self, name: str) -> Any:
        return self.widgets[name]

    def pick(self, *names: str) -> list[Any]:
        return [self.widgets[name] for name in names]

    def others(self, *names: str) -> list[Any]:
        return [widget for name, widget in self.widgets.items() if name not in names]

    @property
    def value(self) -> Settings:
        return self.rest.replace(**{name: widget.value for name, widget in self.widgets.items()})

    @value.setter
    def value(self, settings: Settings) -> None:
        self.rest = settings
        self.offer_pairs(getattr(settings, name) for name in self.widgets)
        for name, widget in self.widgets.items():
            with widget.changed.blocked():
                widget.value = getattr(settings, name)

    def offer_pairs(self, values: Iterable[object]) -> None:
        """Add those values that are pairs of stains to the choice of stains."""
        if new := [each for each in dict.fromkeys(values) if isinstance(each, StainSet) and each not in self.pairs]:
            self.pairs += new
            with self["stains"].changed.blocked():
                self["stains"].reset_choices()

    def _stain_choices(self, _: object = None) -> list[tuple[str, StainChoice | str]]:
        choices: dict[str, StainChoice | str] = {name: name for name in STAIN_SETS}
        for number, pair in enumerate(self.pairs, start=1):
            choices[f"{pair} ({number})" if pair.name in choices else pair.name] = pair
        return list(choices.items())

    def on_change(self, callback: Callable[[], Any]) -> None:
        for widget in self.widgets.values():
            widget.changed.connect(lambda _: callback())

    def _widget(self, name: str) -> Any:
        field = self.model.model_fields[name]
        label = field.title or name
        tooltip = field.description or ""
        kind = field.annotation
        if kind == StainChoice:
            tooltip = "The counterstain and the second stain. Stain vectors picks a pair of your own."
            return choice_box(label, tooltip, self._stain_choices, field.default)
        if get_origin(kind) is Literal:
            return choice_box(label, tooltip, get_args(kind), field.default)
        if kind is bool:
            return widgets.CheckBox(value=field.default, text=label, tooltip=tooltip)
        if kind is str:
            return widgets.LineEdit(value=field.default, label=label, tooltip=tooltip)
        limits = {
            key: getattr(rule, key) for rule in field.metadata for key in ("ge", "gt", "le", "lt") if hasattr(rule, key)
        }
        low = limits.get("ge", limits.get("gt", 0))
        high = limits.get("le", limits.get("lt", 1_000_000))
        if kind is int:
            box = widgets.SpinBox(value=field.default, min=low, max=high, label=label, tooltip=tooltip)
        else:
            box = widgets.FloatSpinBox(min=low, max=high, step=0.01 if high <= 5 else 0.1, label=label, tooltip=tooltip)
            box.native.setDecimals(3 if high <= 5 else 2)
            box.value = field.default
        box.native.setKeyboardTracking(False)
        return box


def is_slide_layer(layer: Any) -> bool:
    """An image layer, other than those that hold our measurements."""
    slide = layer.metadata.get(SLIDE_KEY)
    return (
        isinstance(layer, Image) and "measure" not in getattr(slide, "notes", {}) and OVERLAY_KEY not in layer.metadata
    )


def origin_of(layer: Any) -> Any:
    """The scan and transform of a normalised layer."""
    return is_slide_layer(layer) and getattr(layer.metadata.get(SLIDE_KEY), "origin", None)


def is_region_layer(layer: Any) -> bool:
    return isinstance(layer, Shapes | Labels) and OVERLAY_KEY not in layer.metadata


def is_points_layer(layer: Any) -> bool:
    return isinstance(layer, Points) and OVERLAY_KEY not in layer.metadata


def is_drawing_layer(layer: Any) -> bool:
    """One that can become a slide's regions, exclusions or reference piece."""
    return is_region_layer(layer) and CORES_KEY not in layer.metadata


class LayerPicker:
    """A combo box of the layers that suit, after any fixed entries. Its choice survives renames and reorders."""

    def __init__(
        self, viewer: Any, label: str, tooltip: str, suits: Callable[[Any], bool], fixed: Sequence[tuple[str, Any]] = ()
    ) -> None:
        self.viewer = viewer
        self.suits = suits
        self.fixed = list(fixed)
        self.quiet = False
        self.listed = self._choices()  # Qt would hand back copies of plain values
        self.widget = choice_box(label, tooltip, lambda _: self.listed)

    def _choices(self) -> list[tuple[str, Any]]:
        return [*self.fixed, *((layer.name, layer) for layer in self.viewer.layers if self.suits(layer))]

    def on_choice(self, callback: Callable[[], Any]) -> None:
        """Call this when an entry is chosen, but not when the choice only follows the layers or `offer`."""
        self.widget.native.currentIndexChanged.connect(lambda _: None if self.quiet else callback())

    def refresh(self) -> None:
        before = self.value
        self.offer(self.fixed, before)
        if self.value is not before:
            self.widget.changed.emit(self.value)

    def offer(self, fixed: Sequence[tuple[str, Any]], value: Any) -> None:
        """List these fixed entries and the layers, and choose `value` if it is among them. Nothing is signalled."""
        self.fixed = list(fixed)
        self.quiet = True
        choices = self._choices()
        with self.widget.changed.blocked():
            if choices != self.listed:
                self.widget.native.clear()
                self.listed = choices
                self.widget.reset_choices()
            if any(each is value for _, each in choices):
                self.value = value
        self.quiet = False

    @property
    def layers(self) -> list[Any]:
        return [value for _, value in self._choices()[len(self.fixed) :]]

    @property
    def value(self) -> Any:
        index = self.widget.native.currentIndex()
        return self.listed[index][1] if index >= 0 else None

    @value.setter
    def value(self, value: Any) -> None:
        self.widget.native.setCurrentIndex(next(i for i, (_, each) in enumerate(self.listed) if each is value))
