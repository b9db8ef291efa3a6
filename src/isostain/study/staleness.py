"""Which analyses a slide needs, and what each depends on."""

from typing import Any

from ..base.values import Value, digest
from ..scoring.nuclei.grading import Grading
from .model import Study
from .records import Entry, File, Kind, Scores

# The marker's settings that each analysis depends on. Those after "tissue" also depend on the regions that remain.
SETTINGS: dict[Kind, tuple[str, ...]] = {
    "focus": ("focus",),
    "tissue": ("region_model", "region_network"),
    "area": ("thresholds",),
    "area before": ("thresholds",),
    "cells": ("cells", "detection", "grading", "nucleus_model", "grader"),
    "her2": ("her2", "her2_model"),
    "texture": ("texture_model",),
}


def wanted_kinds(study: Study, entry: Entry) -> list[Kind]:
    marker = study.marker(entry.marker)
    dab = marker.stains == "H-DAB"
    wanted: dict[Kind, Any] = {
        "focus": marker.focus,
        "tissue": marker.region_model,
        "area": dab,
        "area before": dab and entry.control and entry.grid and entry.batch not in ("", marker.target),
        "cells": dab and marker.cells,
        "her2": dab and marker.her2,
        "texture": marker.texture_model,
    }
    return [kind for kind, on in wanted.items() if on]


def inputs_of(study: Study, entry: Entry, kind: Kind) -> str:
    """A digest of all that an analysis of a slide depends on. Scores with another are stale."""
    marker, names = study.marker(entry.marker), SETTINGS[kind]
    parts: list[Any] = [
        entry.file,
        entry.mpp,
        entry.grid if entry.use_grid else None,
        entry.regions,
        entry.reference,
        entry.control,
    ]
    if kind != "focus":
        parts.append(study.match_inputs(study.batch(entry.batch, entry.marker)) if entry.batch else entry.transform)
    if kind not in ("focus", "tissue"):
        names += ("exclude_blurred", *["focus"] * marker.exclude_blurred, "region_classes")
        names += SETTINGS["tissue"] * bool(marker.region_classes)
    if (kind == "focus" or marker.exclude_blurred) and sets_focus(study, entry) is False:
        parts.append(study.profile_inputs(study.batch(marker.target, marker.name)))
    parts += [getattr(marker, name) for name in names] + [entry.segmentation] * (kind == "cells")
    return digest(
        kind,
        [
            each.fingerprint if isinstance(each, File) else each.token if isinstance(each, Value) else each
            for each in parts
        ],
    )


def found_from(study: Study, entry: Entry) -> str:
    """A digest of what decides which nuclei a slide has. While it holds, they are only graded and counted again."""
    return inputs_of(study.with_marker(entry.marker, cells=None, grading=Grading(), grader=None), entry, "cells")


def sets_focus(study: Study, entry: Entry) -> bool | None:
    """Whether a slide is one of those whose sharpness the others are held to; None if there is no target."""
    marker = study.marker(entry.marker)
    if not entry.batch or (marker.name, marker.target) not in study.groups:
        return None
    return entry.name == study.profiled_slides(study.batch(marker.target, marker.name))[0].name


def is_current(study: Study, scores: Scores) -> bool:
    return scores.inputs == inputs_of(study, study.entry(scores.slide), scores.kind)
