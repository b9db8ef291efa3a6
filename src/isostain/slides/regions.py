"""Regions of a slide: what to use and what to leave out."""

from collections.abc import Sequence
from typing import Annotated, Any

import numpy as np
import shapely
from pydantic import Field, PlainSerializer, PlainValidator
from shapely.geometry import mapping, shape

from ..base.errors import IsostainError
from ..base.values import Value
from .raster import Pieces, union_of
from .slide import Slide

ALL = "all tissue"


def _area(value: Any) -> shapely.Geometry:
    """A valid polygon or set of polygons. A self-crossing outline keeps all that it encloses."""
    try:
        geometry = value if isinstance(value, shapely.Geometry) else shape(value)
    except (shapely.errors.ShapelyError, AttributeError, KeyError, TypeError) as error:
        raise ValueError("is not a GeoJSON geometry") from error
    if not np.isfinite(shapely.get_coordinates(geometry)).all():
        raise ValueError("has coordinates that are not finite")
    if not geometry.is_valid:
        geometry = shapely.make_valid(geometry, method="structure", keep_collapsed=False)
    if geometry.geom_type in ("Polygon", "MultiPolygon"):
        return geometry
    return shapely.MultiPolygon([part for part in shapely.get_parts(shapely.get_parts(geometry)) if part.area])


Area = Annotated[Any, PlainValidator(_area), PlainSerializer(mapping)]


class Region(Value):
    """A named area. The geometry is in level-0 pixels, x first, with (0, 0) the image's top left corner.

    `details` (a core's row, column, case and so on) become columns of every score table. A region with a `problem`
    keeps its row, with that text in place of a score.
    """

    name: str
    geometry: Area
    excluded: bool = False
    details: dict[str, int | float | str | None] = {}  # noqa: RUF012 (pydantic copies defaults)
    problem: str = ""

    @property
    def is_core(self) -> bool:
        return "row" in self.details

    @property
    def obstacle(self) -> str:
        """Why the region cannot have any score; empty if it can."""
        if self.problem or self.geometry.area:
            return self.problem
        within = self.details.get("within")
        return f"nothing left to score: {f'no {within} here' if within else 'outside the image'}, or all excluded"


class Regions(Value):
    """Areas to use and areas to leave out. With no area to use, the whole slide is meant."""

    items: tuple[Region, ...] = ()
    within: Area | None = None
    within_name: str = Field("", exclude=True)  # such as tumour; it becomes a column of the tables

    def rows(self, slide: Slide) -> list[Region]:
        """The regions to score, each cut to the slide and to `within`, less the exclusions."""
        whole = shapely.box(0, 0, slide.shape[1], slide.shape[0])
        rows = [each for each in self.items if not each.excluded] or [Region(name=ALL, geometry=whole)]
        if self.within_name:
            rows = [row.replace(details=row.details | {"within": self.within_name}) for row in rows]
        excluded = Pieces(union_of(each.geometry for each in self.items if each.excluded))
        limits = [Pieces(each) for each in (whole, self.within) if each is not None]

        def cut(row: Region) -> Region:
            area = row.geometry
            for limit in limits:
                if not limit.area.covers(area):
                    near = limit.near(area)
                    area = near if area.covers(near) else _area(area & near)
            if excluded.area.intersects(area):
                area -= excluded.near(area)
            return row if area is row.geometry else row.replace(geometry=area)

        return [cut(row) for row in rows]

    def limited_like(self, other: "Regions") -> "Regions":
        return self.replace(within=other.within, within_name=other.within_name)

    def area(self, slide: Slide) -> shapely.Geometry:
        """All that is to be used, as one geometry."""
        used = union_of(row.geometry for row in self.rows(slide) if not row.problem)
        if not used.area:
            raise IsostainError(
                f"The regions cover nothing of {slide.name}. Draw them over this slide, outside any exclusion."
            )
        return used


def counted_in(rows: Sequence[Region], classes: Sequence[str] = ()) -> str:
    """Which cells the scores of some regions count, in words."""
    within = rows[0].details.get("within") if rows else None
    return f"{', '.join(classes) or 'cells'} in {within}" if within else ", ".join(classes) or "all cells"


def spans_cases(rows: Sequence[Region]) -> bool:
    """Whether these are cores that are not known to be of one case, so that one verdict for them means nothing."""
    cores = [row for row in rows if row.is_core and not row.problem]
    return len({row.details.get("case") or row.name for row in cores}) > 1
