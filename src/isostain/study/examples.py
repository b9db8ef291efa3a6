"""A slide's marked examples, in the form that each training function takes."""

from itertools import chain
from typing import Any, Literal, cast

import pandas as pd
import shapely

from ..focus.blur import Focus
from ..scoring.her2.scores import score_her2
from ..scoring.nuclei.grading import GRADES
from ..scoring.nuclei.marks import NEAR
from ..slides.region_sources import combine_regions
from ..slides.regions import Region, Regions
from .analyses.cells import CELLS
from .analyses.focus import FOCUS
from .contents import AnyStudy
from .job import SlideJob
from .records import Marks

ExampleKind = Literal["nuclei", "grades", "tissue", "her2"]


def points_table(marks: Marks) -> pd.DataFrame:
    return pd.DataFrame(list(marks), columns=["y", "x", "label"])


def example_of(job: SlideJob, kind: ExampleKind) -> tuple[Any, ...]:
    """One item of the list for `train_nuclei`, `train_grader`, `train_regions` or `train_her2`."""
    marked = job.entry.examples
    if kind == "nuclei":
        return job.slide, points_table(marked.nuclei), marked.fields
    if kind == "tissue":
        return job.slide, marked.tissue
    if kind == "grades":
        points = points_table(marked.grades)
        near = shapely.multipoints(points[["x", "y"]].to_numpy()).buffer(4 * NEAR / (job.slide.mpp or 1), quad_segs=2)
        return CELLS.find(job, Regions(items=(Region(name="examples", geometry=near),))), points
    graded = marked.her2 or Regions()
    regions = combine_regions(job.scanned, graded, exclude=job.entry.exclusions)
    if FOCUS.narrowing(job.marker):
        regions = FOCUS.narrowed(job, regions, cast(Focus, cast(Focus, job.result(FOCUS.name))))
    scores = score_her2(job.slide, regions.limited_like(job.regions), None, job.profile, settings=job.marker.her2)
    return scores, [each.name for each in graded.items if not each.excluded]


def with_corrections_as_examples(study: AnyStudy, marker: str) -> tuple[AnyStudy, int]:
    """The study with a marker's corrected grades and classes among its examples, and the number of those cells."""
    count = 0
    for entry in study.slides:
        if entry.marker != marker or not entry.corrections:
            continue
        examples = entry.examples
        grades = {(y, x): name for y, x, name in examples.grades}
        classes = {(y, x): name for y, x, name in examples.nuclei}
        places = set()
        for correction in chain(*entry.corrections.values()):
            place = correction.y, correction.x
            places.add(place)
            if correction.grade is not None:
                grades[place] = GRADES[correction.grade]
            if correction.label:
                classes[place] = correction.label
            if correction.deleted:
                grades.pop(place, None)
                classes.pop(place, None)
        count += len(places & {*grades, *classes})
        study = study.edit(entry.name, examples=examples.replace(grades=_marks(grades), nuclei=_marks(classes)))
    return study, count


def _marks(names: dict[tuple[float, float], str]) -> Marks:
    return tuple((y, x, name) for (y, x), name in names.items())
