"""The view of each kind of result."""

from importlib import import_module
from typing import Any

from ...base.errors import IsostainError

# The module and function that show each class of result. Each module is imported when it is first needed.
SHOWN_BY = {
    "Slide": ("slides", "show_slide"),
    "AreaScores": ("area", "show_area"),
    "ArtefactMap": ("artefacts", "show_artefacts"),
    "Grid": ("grid", "show_grid"),
    "Focus": ("focus", "show_focus"),
    "ScanComparison": ("focus", "show_comparison"),
    "Nuclei": ("cells", "show_nuclei"),
    "NucleusScores": ("cells", "show_nucleus_scores"),
    "Her2Scores": ("cells", "show_her2"),
    "Textures": ("cells", "show_textures"),
    "RegionMap": ("cells", "show_region_map"),
}


def is_showable(result: object) -> bool:
    return type(result).__name__ in SHOWN_BY


def check_showable(result: object) -> None:
    if not is_showable(result):
        raise IsostainError(
            f"A {type(result).__name__} has nothing to show. Look at its .table, or apply it to a slide."
        )


def show_result(result: object, viewer: Any) -> Any:
    """Add a result to a viewer, and return its main layer."""
    check_showable(result)
    module, function = SHOWN_BY[type(result).__name__]
    return getattr(import_module(f"{__package__}.{module}"), function)(result, viewer)
