"""Regions of a slide: what to use and what to leave out."""

from collections.abc import Sequence
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any, Self

import numpy as np
import shapely
from pydantic import Field, PlainSerializer, PlainValidator
from shapely.geometry import mapping, shape

from ..base.errors import IsostainError
from ..base.values import Value
from .raster import IndexedArea, union_of
from .scan import moved_points
from .slide import Slide

if TYPE_CHECKING:
    import pandas as pd

ALL = "all tissue"
NOT_ARTEFACT = "not artefact"
FARTHEST = 1e12  # no coordinate is larger, even in nanometres


def as_area(value: Any) -> shapely.Geometry:
    """A valid polygon or set of polygons. A self-crossing outline keeps all that it encloses."""
    try:
        geometry = value if isinstance(value, shapely.Geometry) else shape(value)
    except (shapely.errors.ShapelyError, ArithmeticError, AttributeError, LookupError, TypeError) as error:
        raise ValueError("is not a GeoJSON geometry") from error
    if not (np.abs(shapely.get_coordinates(geometry)) < FARTHEST).all():
        raise ValueError("has coordinates that are not finite, or far too large")
    if geometry.has_z:
        geometry = shapely.force_2d(geometry)
    if not geometry.is_valid:
        geometry = shapely.make_valid(geometry, method="structure", keep_collapsed=False)
    if geometry.geom_type in ("Polygon", "MultiPolygon"):
        return geometry
    parts = shapely.get_parts(shapely.get_parts(geometry))
    return shapely.union_all([part for part in parts if part.area] or [shapely.MultiPolygon()])


Area = Annotated[Any, PlainValidator(as_area), PlainSerializer(mapping)]


class Region(Value):
    """A named area. The geometry is in level-0 pixels, x first, with (0, 0) the image's top left corner.

    `details` (a core's row, column, case and so on) become columns of every score table. A region with a `problem`
    keeps its row, with that text in place of a score. An `excluded` region has no row and is cut out of the others; if
    it is named "not artefact", it is cut out of the artefact map instead.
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
    def overrules(self) -> bool:
        """Whether this is an area to be scored whatever the artefact map says."""
        return self.excluded and self.name == NOT_ARTEFACT

    @property
    def obstacle(self) -> str:
        """Why the region cannot have any score; empty if it can."""
        if self.problem or self.geometry.area:
            return self.problem
        within = self.details.get("within")
        cause = f"no {within} here" if within else "outside the image"
        return f"nothing left to score: {cause}, or all excluded"

    def moved(self, matrix: np.ndarray) -> Self:
        """The region after a 3 × 3 affine transform of x and y."""
        if np.array_equal(matrix, np.eye(3)):
            return self
        return self.replace(geometry=shapely.transform(self.geometry, partial(moved_points, matrix=matrix)))


class Regions(Value):
    """Areas to use and areas to leave out. With no area to use, the whole slide is meant.

    Attributes
    ----------
    table : DataFrame
        A row for each area to use: region, its details (such as case), area_px (level-0 pixels inside the image, less
        holes and exclusions) and a note that says why it would have no score.
    items : tuple of Region
        Each has a name and an outline in level-0 pixels, and is to be used or left out.
    within : shapely geometry or None
        Only the parts of the regions that lie in it count.

    Examples
    --------
    >>> square = [(0, 0), (0, 200), (200, 200), (200, 0)]
    >>> int(iso.combine_regions("Ki67/case-02_a.ome.tif", [square]).table.area_px[0])
    40000
    """

    items: tuple[Region, ...] = ()
    within: Area | None = None
    within_name: str = Field("", exclude=True)  # such as tumour; it becomes a column of the tables
    image: tuple[int, int] | None = Field(None, exclude=True)  # the slide's height and width, for `table`

    @property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        rows = self.rows_in(self.image)
        table = pd.DataFrame([{"region": row.name, **row.details} for row in rows])
        return table.assign(area_px=[row.geometry.area for row in rows], note=[row.obstacle for row in rows])

    def rows(self, slide: Slide) -> list[Region]:
        """The regions to score, each cut to the slide and to `within`, less the exclusions."""
        return self.rows_in(slide.shape)

    def rows_in(self, shape: tuple[int, int] | None) -> list[Region]:
        """The same for an image of a height and width, if that is known."""
        if shape is None and all(each.excluded for each in self.items):
            raise IsostainError("These regions mean a whole slide. Use combine_regions to say which.")
        whole = shapely.box(0, 0, shape[1], shape[0]) if shape else None
        rows = [each for each in self.items if not each.excluded] or [Region(name=ALL, geometry=whole)]
        if self.within_name:
            rows = [row.replace(details=row.details | {"within": self.within_name}) for row in rows]
        excluded = IndexedArea(union_of(each.geometry for each in self.items if each.excluded and not each.overrules))
        limits = [IndexedArea(each) for each in (whole, self.within) if each is not None]

        def cut(row: Region) -> Region:
            area = row.geometry
            for limit in limits:
                if not limit.area.covers(area):
                    near = limit.near(area)
                    area = near if area.covers(near) else as_area(area & near)
            if excluded.area.intersects(area):
                area -= excluded.near(area)
            return row if area is row.geometry else row.replace(geometry=area)

        return [cut(row) for row in rows]

    @property
    def kept_area(self) -> shapely.Geometry:
        """Where the artefact map is overruled."""
        return union_of(each.geometry for each in self.items if each.overrules)

    def limited_like(self, other: "Regions") -> "Regions":
        """These regions, limited to the area that the others are limited to."""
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
    """Whether these are of several cases, or cores that may be, so that one verdict for them means nothing."""
    of_a_case = [row for row in rows if (row.is_core or row.details.get("case")) and not row.problem]
    return len({row.details.get("case") or row.name for row in of_a_case}) > 1
