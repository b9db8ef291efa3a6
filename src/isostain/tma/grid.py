"""The cores of one slide, and the ways to edit them."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeVar

import numpy as np
import shapely
from pydantic import Field, model_validator

from ..base.errors import IsostainError
from ..base.values import Migration, Saved, Value, digest
from ..slides.geojson import region_features
from ..slides.regions import Region, Regions
from ..slides.scan import moved_points
from ..slides.slide import Slide
from .lattice import Lattice, free_place
from .naming import Naming

if TYPE_CHECKING:
    import pandas as pd

MOST_CORES = 3000  # with tissue
MOST_LINES = 1000
COLUMNS = ["row", "column", "y", "x", "radius", "missing", "excluded", "case", "tissue"]
STILL = 0.01  # radii; a circle that changed less was not touched

Key = str | int  # a core's name or id
AnyKey = TypeVar("AnyKey", bound=Key)
Circle = tuple[int | None, float, float, float]  # id, y, x, radius


class Core(Value):
    """A circle in level-0 pixels. Its `id` never changes, whereas its name follows its row and column."""

    id: int = Field(ge=0)
    row: int = Field(ge=0, lt=MOST_LINES)
    column: int = Field(ge=0, lt=MOST_LINES)
    y: float
    x: float
    radius: float = Field(gt=0)
    missing: bool = False
    excluded: bool = False
    case: str = ""
    tissue: str = ""
    label: str = ""  # a name in place of the scheme's
    edited: bool = False  # the user set the circle or `missing`, so finding again leaves them

    @property
    def problem(self) -> str:
        """Why the core gets no score; empty if it gets one."""
        if self.excluded:
            return "excluded core"
        return "missing core" if self.missing else ""


class Grid(Saved):
    """The cores of a tissue microarray. Every edit returns a new grid; cores are given by name or id.

    Attributes
    ----------
    table : DataFrame
        core, row, column (from 0 at the image's top left), y, x, radius (level-0 pixels), missing, excluded, case,
        tissue; in the order of `cores` and `names`.

    cores : tuple of Core
        Each has its row, column and circle, and what is known of it.
    naming : Naming
        How rows and columns make a core's name.

    Examples
    --------
    >>> grid = iso.find_cores("control A.ome.tif").mark("B3", excluded=True).set_case(["A1", "A2"], "007", "tonsil")
    >>> iso.Grid.load(grid.save("control.grid.json")).core("A2").case
    '007'
    """

    kind: ClassVar[str] = "grid"
    version: ClassVar[int] = 2
    migrations: ClassVar[Mapping[int, Migration]] = {1: lambda saved: saved | {"upright": False}}

    cores: tuple[Core, ...] = Field((), max_length=10 * MOST_CORES)
    naming: Naming = Field(default_factory=Naming)
    deleted: tuple[Core, ...] = ()  # they hold their row and column open, and are not found again
    image: tuple[int, int] | None = None  # height and width of the slide
    scan: str = ""  # the name of the slide's file, by which `show` tells apart sections of one size
    upright: bool = True  # False while the circles are in the pixels as stored, as version 1 has them; see `on`

    @model_validator(mode="after")
    def _unique(self) -> Self:
        for what, values in (
            ("id", [core.id for core in self.cores + self.deleted]),
            ("row and column", [(core.row, core.column) for core in self.cores]),
            ("name", [name.upper() for name in self.names]),
        ):
            for value, count in Counter(values).most_common(1):
                if count > 1:
                    raise ValueError(f"two cores would have the {what} {value}; choose another")
        return self

    @cached_property
    def token(self) -> str:
        """Without `scan`: renaming a file changes no score."""
        return digest(type(self).__name__, self.model_dump_json(exclude={"scan", "upright"}))

    @cached_property
    def shape(self) -> tuple[int, int]:
        """The number of rows and of columns."""
        every = self.cores + self.deleted
        return max((core.row + 1 for core in every), default=0), max((core.column + 1 for core in every), default=0)

    @cached_property
    def names(self) -> tuple[str, ...]:
        """The name of each core, in the order of `cores`."""
        return tuple(core.label or self.naming.name(core.row, core.column, self.shape) for core in self.cores)

    @property
    def table(self) -> "pd.DataFrame":
        import pandas as pd

        rows = [[name, *(getattr(core, column) for column in COLUMNS)] for name, core in self.items()]
        return pd.DataFrame(rows, columns=["core", *COLUMNS])

    def items(self) -> Iterator[tuple[str, Core]]:
        """Each core with its name."""
        return zip(self.names, self.cores, strict=True)

    def core(self, key: Key) -> Core:
        """The core with a name or an id."""
        found = self._index.get(key.strip().upper() if isinstance(key, str) else key)
        if found is None:
            raise IsostainError(f"The grid has no core {key!r}. Use a name from its table.")
        return found

    @cached_property
    def _index(self) -> dict[Key, Core]:
        return {key: core for name, core in self.items() for key in (name.upper(), core.id)}

    @cached_property
    def regions(self) -> Regions:
        """A region for each core. Where circles overlap they are cut apart, so that no pixel counts twice."""
        if not self.cores:
            raise IsostainError("The grid has no cores. Find or draw some, or use no regions.")
        return Regions(
            items=tuple(
                Region(
                    name=name,
                    geometry=outline,
                    details={"row": core.row, "column": core.column, "case": core.case, "tissue": core.tissue},
                    problem=core.problem,
                )
                for (name, core), outline in zip(self.items(), _outlines(self.cores), strict=True)
            )
        )

    def check_fits(self, slide: Slide) -> None:
        """Refuse a slide of another size than the one that the cores were found on."""
        if self.image not in (None, slide.shape):
            raise IsostainError(f"The grid belongs to an image of another size than {slide.name}. Find its own cores.")

    def on(self, slide: Slide) -> "Grid":
        """This grid as that of a slide, which must have the size of the one that it was made for."""
        grid = self if self.upright else self.moved(slide.scan.from_stored)
        grid.check_fits(slide)
        return grid.replace(image=slide.shape, scan=slide.path.name if slide.path else "", upright=True)

    def moved(self, matrix: np.ndarray) -> "Grid":
        """The grid after its image is mirrored, turned by quarters or stretched. Each core keeps its name and case.

        `matrix` is the 3 × 3 affine transform of x and y.
        """
        linear = matrix[:2, :2]
        signs = np.sign(linear).astype(int)
        scale = float(np.sqrt(abs(np.linalg.det(linear))))
        first = np.minimum(0, signs @ (np.array(self.shape[::-1]) - 1))

        def move(core: Core) -> Core:
            x, y = moved_points(np.array([core.x, core.y]), matrix).tolist()
            column, row = (signs @ (core.column, core.row) - first).tolist()
            return core.replace(row=row, column=column, y=y, x=x, radius=core.radius * scale)

        cores = tuple(map(move, self.cores))
        size = self.image and np.rint(np.abs(linear) @ self.image[::-1]).astype(int).tolist()
        labelled = self.replace(
            cores=tuple(core.replace(label=name) for core, name in zip(cores, self.names, strict=True)),
            deleted=tuple(map(move, self.deleted)),
            naming=self.naming.turned(signs),
            image=size and (size[1], size[0]),
        )
        # Few schemes have a counterpart for rows and columns that changed places. Without one, the labels stay.
        names = tuple(core.label or labelled.naming.name(core.row, core.column, labelled.shape) for core in cores)
        return (labelled.replace(cores=cores) if names == self.names else labelled)._with([])

    def features(self) -> Iterable[dict[str, object]]:
        """QuPath annotations, for `write_geojson`. Missing and excluded cores are classified so."""
        return region_features(self.regions)

    def changed(self, changes: Mapping[AnyKey, Mapping[str, object]]) -> "Grid":
        """A grid with new values for fields of some cores, given by name or id."""
        new = {self.core(key).id: fields for key, fields in changes.items()}
        return self.replace(
            cores=tuple(each.replace(**new[each.id]) if each.id in new else each for each in self.cores)
        )

    def move(self, core: Key, y: float | None = None, x: float | None = None, radius: float | None = None) -> "Grid":
        """Move or resize a core, which keeps its name. A missing core that is moved is taken to be found."""
        return self.changed({core: _stated(y=y, x=x, radius=radius, missing=False, edited=True)})

    def mark(self, cores: Key | Iterable[Key], missing: bool | None = None, excluded: bool | None = None) -> "Grid":
        """Mark cores as missing or excluded, or clear the mark. They keep their rows in tables, with no score."""
        fields = _stated(missing=missing, excluded=excluded, edited=None if missing is None else True)
        return self.changed(dict.fromkeys(_keys(cores), fields))

    def set_case(self, cores: Key | Iterable[Key], case: str | None = None, tissue: str | None = None) -> "Grid":
        """Give cores a case ID or a tissue type. None leaves that as it is."""
        return self.changed(dict.fromkeys(_keys(cores), _stated(case=case, tissue=tissue)))

    def rename(self, core: Key, name: str) -> "Grid":
        """Give a core a name of its own. An empty name restores the scheme's."""
        return self.changed({core: {"label": name.strip()}})

    def named(self, **naming: str) -> "Grid":
        """Name the cores by another `scheme` or from another `corner`; see `Naming`."""
        return self.replace(naming=self.naming.replace(**naming))

    def delete(self, cores: Key | Iterable[Key]) -> "Grid":
        """Remove cores. No other name changes."""
        gone = {self.core(key).id for key in _keys(cores)}
        kept = tuple(core for core in self.cores if core.id not in gone)
        removed = tuple(core for core in self.cores if core.id in gone)
        return self.replace(cores=kept, deleted=self.deleted + removed)

    def add(self, y: float, x: float, radius: float | None = None, edited: bool = True) -> "Grid":
        """Add a core at the nearest free row and column. It takes the name and case of one missing or deleted there."""
        if not self.cores:
            if radius is None:
                raise IsostainError("The first core of a grid needs a radius. Give one, in pixels.")
            return self.replace(cores=(Core(id=self._next_id, row=0, column=0, y=y, x=x, radius=radius, edited=True),))
        circle = self.cores[0].replace(y=y, x=x, radius=self._radius if radius is None else radius)
        fields = {"y": circle.y, "x": circle.x, "radius": circle.radius, "missing": False, "edited": edited}
        taken = {(core.row, core.column) for core in self.cores if not core.missing}
        row, column = free_place(self._lattice.place_of(np.array([y, x])), taken)
        grid = self._shifted("row", 0, max(0, -row))._shifted("column", 0, max(0, -column))
        row = max(row, 0)
        column = max(column, 0)
        for core in grid.cores:
            if (core.row, core.column) == (row, column):
                return grid.changed({core.id: fields})
        for core in reversed(grid.deleted):
            if (core.row, core.column) == (row, column):
                rest = tuple(each for each in grid.deleted if each is not core)
                return grid.replace(deleted=rest)._with([core.replace(**fields)])
        return grid._with([Core(id=self._next_id, row=row, column=column, **fields)])

    def insert_row(self, before: int) -> "Grid":
        """Insert a row of missing cores at this index (from 0). Later rows are renamed and keep their cases."""
        return self._inserted("row", before)

    def insert_column(self, before: int) -> "Grid":
        """Insert a column of missing cores, as `insert_row` does a row."""
        return self._inserted("column", before)

    def delete_row(self, row: int) -> "Grid":
        """Remove a row, such as a gap between sectors, and number the later ones down."""
        return self._without("row", row)

    def delete_column(self, column: int) -> "Grid":
        """Remove a column, as `delete_row` does a row."""
        return self._without("column", column)

    def reconciled(self, circles: Iterable[Circle]) -> "Grid":
        """The grid that edited circles (id, y, x, radius) describe.

        A circle with no known id is added, and a core with no circle is deleted. Of circles that share an id, as
        copies do, the one nearest the core is that core.
        """
        known: dict[int, list[Circle]] = {core.id: [] for core in self.cores}
        added: list[Circle] = []
        for circle in circles:
            (added if circle[0] is None else known.get(circle[0], added)).append(circle)
        moves = {}
        for core in self.cores:
            own = sorted(known[core.id], key=lambda each: np.hypot(each[1] - core.y, each[2] - core.x))
            added += own[1:]
            if own and not np.allclose(own[0][1:], (core.y, core.x, core.radius), 0, STILL * core.radius):
                _, y, x, radius = own[0]
                moves[core.id] = {"y": y, "x": x, "radius": radius, "missing": False, "edited": True}
        grid = self.changed(moves).delete([number for number, own in known.items() if not own])
        for _, y, x, radius in added:
            grid = grid.add(y, x, radius)
        return grid

    def refreshed(self, found: "Grid") -> "Grid":
        """This grid with the circles of a new search, except where the user has edited or deleted a core."""
        if self.image and found.image and self.image != found.image:
            raise IsostainError(
                "The earlier grid belongs to an image of another size. Find the cores without it, and match the grids."
            )
        old = self.cores + self.deleted
        fresh = [core for core in found.cores if not core.missing]
        if not old:
            return found.replace(naming=self.naming)
        distance = np.linalg.norm(_circles(fresh)[:, None, :2] - _circles(old)[:, :2], axis=2) / found._radius
        changes = {
            core.id: {"y": fresh[new].y, "x": fresh[new].x, "radius": fresh[new].radius, "missing": False}
            for at, (core, new) in enumerate(zip(self.cores, distance.argmin(axis=0), strict=False))
            if not core.edited and distance[new, at] < 1 and distance[new].argmin() == at
        }
        grid = self.changed(changes)
        for core, nearest in zip(fresh, distance.min(axis=1), strict=True):
            # A place that the user has moved a core away from must not be filled again.
            place = tuple(grid._lattice.place_of(np.array([core.y, core.x])).round()) if grid.cores else None
            if nearest >= 1 and not any(each.edited and (each.row, each.column) == place for each in grid.cores):
                grid = grid.add(core.y, core.x, core.radius, edited=False)
        return grid.replace(image=found.image, scan=found.scan)

    @property
    def _next_id(self) -> int:
        return max((core.id + 1 for core in self.cores + self.deleted), default=0)

    @cached_property
    def _radius(self) -> float:
        return float(np.median([core.radius for core in self.cores]))

    @cached_property
    def _lattice(self) -> Lattice:
        cores = [core for core in self.cores if not core.missing and not core.edited]
        cores = cores if len(cores) > len(self.cores) / 4 else list(self.cores)
        places = np.array([(core.row, core.column) for core in cores])
        return Lattice.fitted(_circles(cores)[:, :2], places, 2.6 * self._radius)

    def _with(self, added: Iterable[Core]) -> "Grid":
        return self.replace(cores=tuple(sorted((*self.cores, *added), key=lambda core: (core.row, core.column))))

    def _shifted(self, axis: str, start: int, by: int) -> "Grid":
        def shift(core: Core) -> Core:
            at = getattr(core, axis)
            return core.replace(**{axis: max(0, at + by)}) if by and at >= start else core

        return self.replace(cores=tuple(map(shift, self.cores)), deleted=tuple(map(shift, self.deleted)))

    def _count(self, axis: str) -> int:
        return self.shape[0] if axis == "row" else self.shape[1]

    def _check_line(self, axis: str, index: int, extra: int) -> None:
        count = self._count(axis)
        if not self.cores or not 0 <= index < count + extra:
            raise IsostainError(f"The grid has {count} {axis}s, counted from 0, so {index} is outside. Choose another.")

    def _inserted(self, axis: str, before: int) -> "Grid":
        self._check_line(axis, before, 1)
        other_axis = "column" if axis == "row" else "row"
        is_between = 0 < before < self._count(axis)
        at = before - 0.5 if is_between else before or -1  # where the new line lies on the present lattice
        added = []
        for other in range(self._count(other_axis)):
            place = {axis: at, other_axis: other}
            y, x = self._lattice.point_at(np.array([place["row"], place["column"]])).round(1)
            fields = {axis: before, other_axis: other, "y": y, "x": x, "radius": self._radius}
            added.append(Core(id=self._next_id + other, missing=True, edited=is_between, **fields))
        return self._shifted(axis, before, 1)._with(added)

    def _without(self, axis: str, index: int) -> "Grid":
        self._check_line(axis, index, 0)
        return self.delete([core.id for core in self.cores if getattr(core, axis) == index])._shifted(axis, index, -1)


def _stated(**fields: Any) -> dict[str, Any]:
    return {name: value for name, value in fields.items() if value is not None}


def _keys(cores: Key | Iterable[Key]) -> Iterable[Key]:
    return cores if isinstance(cores, Iterable) and not isinstance(cores, str) else [cores]


def _circles(cores: Iterable[Core]) -> np.ndarray:
    return np.array([(core.y, core.x, core.radius) for core in cores]).reshape(-1, 3)


def _outlines(cores: tuple[Core, ...]) -> list[shapely.Geometry]:
    """The circles, each overlapping pair cut along its common chord. An excluded core keeps its side; a missing one
    takes nothing from its neighbours."""
    circles = _circles(cores)
    centres = circles[:, 1::-1]
    radii = circles[:, 2]
    discs = shapely.buffer(shapely.points(centres), radii, quad_segs=16)
    outlines = list(discs)
    for one, other in shapely.STRtree(discs).query(discs, "intersects").T:
        if one == other or cores[one].missing or cores[other].missing:
            continue
        apart = np.hypot(*(centres[other] - centres[one]))
        if apart <= abs(radii[one] - radii[other]):  # one inside the other: the smaller keeps its pixels
            if (radii[one], one) > (radii[other], other):
                outlines[one] -= discs[other]
            continue
        towards = (centres[other] - centres[one]) / apart
        chord = centres[one] + towards * (apart**2 + radii[one] ** 2 - radii[other] ** 2) / (2 * apart)
        side = 2 * radii[one] * towards[::-1] * [1, -1]
        beyond = 4 * radii[one] * towards
        outlines[one] -= shapely.Polygon([chord + side, chord - side, chord - side + beyond, chord + side + beyond])
    return outlines
