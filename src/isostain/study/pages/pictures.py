"""The pictures of one slide, for the page of each case that lies on it."""

from base64 import b64encode
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import cycle, islice
from string import ascii_uppercase
from typing import NamedTuple

import cv2
import numpy as np
import shapely

from ...base.errors import Refusal
from ...base.progress import report
from ...plots.lettering import BLACK, WHITE, LegendEntry
from ...plots.overlays import HOT_SPOT, Overlay, window_around
from ...plots.slide_picture import SlidePicture, side_by_side
from ...plots.typical_fields import field_at, typical_fields
from ...scoring.nuclei.corrections import NOT_SET, CorrectedNuclei, cell_at
from ...slides.level import Window
from ...slides.raster import IndexedArea, box_of, union_of
from ...slides.regions import ALL, Region, Regions
from ..analyses import ANALYSES, lead_analysis
from ..job import SlideJob
from ..staleness import is_older
from ..tables import shown_slides
from .picture_store import CasePictures, FieldPictures

OVERVIEW_SIDE = 900
CORE_SIDE = 400
MOST_CORES = 9  # a case with more is shown on the whole array
MOST_NAMED = 150  # regions in an overview
FIELDS = 3
LARGEST_LETTERS = 28  # pixels, on an overview
JPEG = [cv2.IMWRITE_JPEG_QUALITY, 85, cv2.IMWRITE_JPEG_SAMPLING_FACTOR, cv2.IMWRITE_JPEG_SAMPLING_FACTOR_444]

REGION = LegendEntry("region", (0, 114, 178))
LEFT_OUT = LegendEntry("left out", (70, 70, 70))
CORRECTED = LegendEntry("corrected cell", (170, 0, 255))


class _Field(NamedTuple):
    window: Window
    caption: str


def slide_overlay(job: SlideJob, stored_only: bool = False) -> Overlay:
    """The result behind a slide's own score as it is drawn, or its bare regions if it has no current score.

    Cells that the study does not hold are found again, unless `stored_only`.
    """
    analysis = lead_analysis(job.marker)
    record = shown_slides(job.study, [job.name])[0].records.get(analysis.name) if analysis else None
    if analysis and record:
        if stored_only or is_older(job.study, record):
            result = job.restored(analysis.name)
        else:
            result = job.result(analysis.name)
        if result is not None and (overlay := analysis.overlay(job, result)):
            return overlay
    with Refusal():  # its batch may have no transform, or its drawings may be of another scan
        return Overlay(job.slide, job.drawn.rows(job.scanned))
    return Overlay(job.scanned, Regions().rows(job.scanned))


def case_pictures(job: SlideJob) -> Iterator[CasePictures]:
    """The pictures of each case on a slide. Regions of no case, and all of a control, come under an empty name."""
    overlay = slide_overlay(job)
    records = shown_slides(job.study, [job.name])[0].records
    has_region_rows = any("region" in ANALYSES[kind].tabled for kind in records)
    rows_of: dict[str, list[int]] = {}
    for index, row in enumerate(overlay.rows):
        own = row.details.get("case") if has_region_rows else None
        case = job.entry.case if own in (None, "") else str(own)
        rows_of.setdefault("" if job.entry.control else case, []).append(index)
    painter = _SlidePainter(job, overlay)
    for done, (case, rows) in enumerate(rows_of.items()):
        report(f"Drawing {job.name}", done, len(rows_of))
        yield painter.pictures(case, rows)
    report(f"Drawing {job.name}", len(rows_of), len(rows_of))


@dataclass(frozen=True, eq=False)
class _SlidePainter:
    job: SlideJob
    overlay: Overlay

    @cached_property
    def _whole_rows(self) -> Sequence[Region]:
        """The regions as they were drawn or found, before anything was left out of them."""
        with Refusal():
            return Regions(items=[each for each in self.job.drawn.items if not each.excluded]).rows(self.overlay.slide)
        return self.overlay.rows

    @cached_property
    def _whole_slide(self) -> SlidePicture:
        slide = self.overlay.slide
        return SlidePicture.of(slide, slide.pyramid[0].whole, OVERVIEW_SIDE)

    @cached_property
    def _excluded(self) -> IndexedArea:
        drawn = self.job.entry.exclusions.items if self.job.entry.exclusions else ()
        return IndexedArea(union_of(each.geometry for each in drawn if not each.overrules))

    @cached_property
    def _corrected(self) -> CorrectedNuclei | None:
        analysis = lead_analysis(self.job.marker)
        result = self.job.results.get(analysis.name) if analysis else None
        cells = analysis.cells(result) if analysis and result is not None else None
        return cells if isinstance(cells, CorrectedNuclei) else None

    def pictures(self, case: str, rows: Sequence[int]) -> CasePictures:
        panels = self._panels(rows)
        spots = {index: self.overlay.hot_spots[index] for index in rows if index in self.overlay.hot_spots}
        hottest = max(spots, key=lambda index: spots[index].percent, default=None)
        fields = self._fields(panels, hottest)
        area = union_of(self._whole_rows[index].geometry for index in rows)
        corrections = self._corrected_in(area)
        marks = _Marks(self._spot_outline(hottest), corrections)
        overviews = [self._overview(panel.copy(), shown, fields, marks) for panel, shown in panels]
        legend = [*self.overlay.legend, *dict.fromkeys(entry for _, entries in overviews for entry in entries)]
        return CasePictures(
            case=case,
            overview=_jpeg(side_by_side([pixels for pixels, _ in overviews])),
            is_blank=any(panel.is_blank for panel, _ in panels),
            fields=[self._field_pictures(*each, rows, marks) for each in zip(ascii_uppercase, fields, strict=False)],
            legend=legend,
            is_hatched=LEFT_OUT in legend,
            hot_spot=None if hottest is None else spots[hottest].percent,
            excluded=self._excluded_size(area),
            corrections=self._kinds_of(corrections),
        )

    def _panels(self, rows: Sequence[int]) -> list[tuple[SlidePicture, Sequence[int]]]:
        """The parts of the overview, each with its rows: a case's own cores, or else the whole slide."""
        slide = self.overlay.slide
        present = [index for index in rows if not self._whole_rows[index].geometry.is_empty]
        if len(rows) == len(self.overlay.rows) or not 0 < len(present) <= MOST_CORES:
            return [(self._whole_slide, rows)]
        windows = [window_around(slide, [self._whole_rows[index]]) for index in present]
        return [
            (SlidePicture.of(slide, window, CORE_SIDE), [index]) for window, index in zip(windows, present, strict=True)
        ]

    def _fields(self, panels: Sequence[tuple[SlidePicture, Sequence[int]]], hottest: int | None) -> list[_Field]:
        """The middle of the hottest row's spot, then a typical field of each panel in turn."""
        slide = self.overlay.slide
        fields = []
        if hottest is not None:
            spot = self.overlay.hot_spots[hottest]
            fields.append(_Field(field_at(slide, spot.y, spot.x), f"in the hot spot ({spot.percent:.0f} %)"))
        scored = [(panel, [index for index in rows if not self.overlay.rows[index].obstacle]) for panel, rows in panels]
        scored.sort(key=lambda each: hottest in each[1])  # the cores that are not yet shown come first
        samples = [self.overlay.samples(panel, rows) for panel, rows in scored if rows]
        samples = [each for each in samples if len(each.points)]
        caption = "a field" if panels[0][0].is_blank and not self.overlay.knows_places else "typical field"
        for of_panel in islice(cycle(samples), FIELDS - len(fields)):
            typical = typical_fields(slide, of_panel, 1, [each.window for each in fields])
            fields += [_Field(window, caption) for window in typical]
        return fields

    def _spot_outline(self, row: int | None) -> shapely.Geometry:
        if row is None:
            return shapely.Polygon()
        spot = self.overlay.hot_spots[row]
        return shapely.Point(spot.x, spot.y).buffer(spot.radius) & self.overlay.rows[row].geometry.convex_hull

    def _overview(
        self, picture: SlidePicture, rows: Sequence[int], fields: Sequence[_Field], marks: "_Marks"
    ) -> tuple[np.ndarray, list[LegendEntry]]:
        """The picture with its regions and fields marked, and the legend of what was drawn."""
        legend = []
        letters = min(picture.letter_size, LARGEST_LETTERS)
        if self._hatch_left_out(picture, rows):
            legend.append(LEFT_OUT)
        named = [self._whole_rows[index] for index in rows]
        named = [each for each in named if each.name != ALL and not each.geometry.is_empty]
        for region in named:
            picture.outline(region.geometry, REGION.colour, 1 if len(named) > MOST_CORES else 2)
        if named:
            legend.append(REGION)
        for region in named if len(named) <= MOST_NAMED else ():
            left, top, right, _ = region.geometry.bounds
            size = int(np.clip((right - left) / picture.scale[1] / 5, 8, letters))
            picture.tag(region.name[:20], top, left, REGION.colour, size)
        legend += marks.draw(picture)
        for letter, field in zip(ascii_uppercase, fields, strict=False):
            box = box_of(field.window)
            if picture.box.contains(box.centroid):
                picture.outline(box, WHITE, 4)
                picture.outline(box, BLACK, 2)
                is_roomy = field.window.shape[0] / picture.scale[0] > 2 * letters
                picture.tag(
                    letter, field.window.top, field.window.left if is_roomy else field.window.right, size=letters
                )
        picture.add_scale_bar(letters)
        return picture.pixels, legend

    def _hatch_left_out(self, picture: SlidePicture, rows: Sequence[int]) -> bool:
        whole = picture.covered_by(self._whole_rows[index].geometry for index in rows)
        scored = [self.overlay.rows[index] for index in rows]
        left_out = whole & ~picture.covered_by(each.geometry for each in scored if not each.problem)
        picture.hatch(left_out, LEFT_OUT.colour)
        return bool(left_out.any())

    def _field_pictures(self, letter: str, field: _Field, rows: Sequence[int], marks: "_Marks") -> FieldPictures:
        plain = SlidePicture.of(self.overlay.slide, field.window)
        outlined = plain.copy()
        self.overlay.draw(outlined)
        box = box_of(field.window)
        near = [index for index in rows if self._whole_rows[index].geometry.intersects(box)]
        self._hatch_left_out(outlined, near)
        marks.draw(outlined)
        for picture in (plain, outlined):
            picture.add_scale_bar()
        caption = f"{letter}: {field.caption}"
        if near and len(self.overlay.rows) > 1:
            most = max(near, key=lambda index: (self._whole_rows[index].geometry & box).area)
            caption += f", {self._whole_rows[most].name}"
        has_marks = bool(self.overlay.legend)
        return FieldPictures(
            caption=caption, plain=_jpeg(plain.pixels), outlined=_jpeg(outlined.pixels) if has_marks else ""
        )

    def _excluded_size(self, area: shapely.Geometry) -> str:
        pixels = (self._excluded.near(area) & area).area
        if not pixels:
            return ""
        mpp = self.overlay.slide.mpp
        return f"{float(f'{pixels * mpp**2 / 1e6:.2g}'):g} mm²" if mpp else f"{pixels:,.0f} px"

    def _corrected_in(self, area: shapely.Geometry) -> np.ndarray:
        if self._corrected is None:
            return np.zeros((0, 2))
        y, x = self._corrected.changed.T
        return np.asarray(self._corrected.changed[shapely.contains_xy(area, x, y)])

    def _kinds_of(self, places: np.ndarray) -> dict[str, int]:
        """How many of some corrected cells were regraded, reclassed, added and deleted."""
        cells = self._corrected
        kinds: Counter[str] = Counter()
        for y, x in places.tolist():
            assert cells is not None
            now = cell_at(cells, y, x, reach=1e-3)
            if now is None:
                kinds["deleted"] += 1
            elif cell_at(cells.automatic, y, x, reach=1e-3) is None:
                kinds["added"] += 1
            else:
                kinds["reclassed" if cells.set_grade[now] == NOT_SET else "regraded"] += 1
        return dict(kinds)


class _Marks(NamedTuple):
    """What is marked on the overview and on the fields alike."""

    hot_spot: shapely.Geometry
    corrections: np.ndarray  # y and x

    def draw(self, picture: SlidePicture) -> list[LegendEntry]:
        legend = []
        if not self.hot_spot.is_empty:
            picture.outline(self.hot_spot, HOT_SPOT.colour, 3)
            legend.append(HOT_SPOT)
        if len(self.corrections):
            half = max(3, 6 / (picture.scale[1] * (picture.slide_mpp or 1)))
            corners = half * np.array([(-1, -1), (-1, 1), (1, 1), (1, -1)])
            picture.draw_lines(picture.placed(self.corrections)[:, None] + corners, CORRECTED.colour, 2)
            legend.append(CORRECTED)
        return legend


def _jpeg(pixels: np.ndarray) -> str:
    """In base 64. Colour is kept at full resolution, or thin outlines would turn grey."""
    encoded = cv2.imencode(".jpg", cv2.cvtColor(pixels, cv2.COLOR_RGB2BGR), JPEG)[1]
    return b64encode(encoded.tobytes()).decode()
