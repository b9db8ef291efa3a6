"""Writing the Python that repeats a panel's action in napari's console."""

from pathlib import Path
from typing import Any

from ...base.values import Value
from ...slides.sources import is_layer

STUDY = "iso.study_of(viewer)"


class Code(str):
    """Text that is Python already."""

    def __repr__(self) -> str:
        return str(self)


def code(value: Any) -> str:
    """Python for a value. Users' text only ever appears through `repr`."""
    if is_layer(value):
        return f"viewer.layers[{value.name!r}]"
    if isinstance(value, Value):
        return call(f"iso.{type(value).__name__}", **changed(value))
    if isinstance(value, list):
        return f"[{', '.join(map(code, value))}]"
    return repr(str(value) if isinstance(value, Path) else value)


def call(function: str, *arguments: Any, **options: Any) -> Code:
    """A call, without the options that are None."""
    parts = [*map(code, arguments), *(f"{name}={code(value)}" for name, value in options.items() if value is not None)]
    return Code(f"{function}({', '.join(parts)})")


def changed(settings: Value) -> dict[str, Any]:
    """The settings that differ from their defaults."""
    return settings.model_dump(exclude_defaults=True)


def shown(result: Any) -> Code:
    return call("iso.show", result, Code("viewer"))
