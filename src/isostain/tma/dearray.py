"""Finding the cores of a tissue microarray."""

import dataclasses

import numpy as np
from pydantic import Field

from ..base.errors import IsostainError
from ..base.values import Value
from ..slides.slide import Slide
from ..slides.sources import Source, as_slide
from ..stains.overview import Overview, overview_of
from .discs import SMALLEST, Discs, likeliest_radius, over_glass, shrunk, tissue_in, tissue_without_dust
from .grid import MOST_CORES, Core, Grid
from .lattice import Lattice, grow, main_block

FEWEST_CORES = 3
FIRST_SIDE = 1200  # of the overview
LARGEST_SIDE = 3000
RADII = (10, 20)  # the overview is chosen or shrunk so that a core's radius is this many pixels
NARROWEST = 200  # µm; smaller discs are glands or nuclei
WORST_MISFIT = 0.16  # steps; real arrays give up to 0.11


class CoreSearch(Value):
    """What may be told to `find_cores`."""

    diameter: float | None = Field(
        None, ge=NARROWEST, le=20_000, title="Core diameter (µm)", description="Leave it empty to have it measured."
    )


def find_cores(
    source: Source, mpp: float | None = None, diameter: float | None = None, previous: Grid | None = None
) -> Grid:
    """Find and name the cores of a tissue microarray.

    Parameters
    ----------
    source : source
        A path, a Slide, a napari Image layer or an RGB array.
    mpp : float, optional
        µm per pixel; needed only with `diameter`.
    diameter : float, optional
        Of a core, in µm. It is measured by default.
    previous : Grid, optional
        An earlier grid of this slide. Its names, cases and edits are kept.

    Returns
    -------
    Grid
        The cores in rows and columns, with a missing one at each empty place.

    Examples
    --------
    >>> grid = iso.find_cores("control A.ome.tif")
    >>> grid.shape
    (4, 6)
    >>> grid.table.query("missing").core.tolist()
    ['B5', 'D1']
    """
    slide = as_slide(source, mpp)
    radius = None
    if stated := CoreSearch(diameter=diameter).diameter:
        if not slide.mpp:
            raise IsostainError(f"{slide.name} states no pixel size. Give mpp with the diameter, or leave both out.")
        radius = stated / 2 / slide.mpp
    discs, scale = _discs(slide, radius)
    lattice = _with_fragments(_whole_cores(discs, slide), discs)
    cores = _cores(lattice, discs, scale)
    found = Grid(cores=tuple(cores)).on(slide)
    return found if previous is None else previous.refreshed(found)


def _no_array(slide: Slide, reason: str) -> IsostainError:
    return IsostainError(
        f"No tissue microarray was found in {slide.name}: {reason}. "
        "Score all its tissue or drawn regions instead; if it is an array, give the core diameter or draw the cores."
    )


def _darkness(overview: Overview) -> np.ndarray:
    return over_glass(overview.strength.astype(np.float32), max(overview.pixels.shape) / 6)


def _discs(slide: Slide, radius: float | None) -> tuple[Discs, np.ndarray]:
    """The search at a scale that suits the cores, and the level-0 pixels (down, across) in one of its own."""
    overview = overview_of(slide, side=FIRST_SIDE)
    darkness = _darkness(overview)
    size = radius / overview.downsample[0] if radius else likeliest_radius(darkness)
    if not radius and tissue_in(darkness).sum() > 2 * MOST_CORES * np.pi * size**2:  # nuclei or glands, not cores
        raise _no_array(slide, "most of its tissue is not in round cores")
    if size < RADII[0] and overview.downsample[0] > 1.5:
        coarse = overview.downsample[0]
        overview = overview_of(slide, side=min(LARGEST_SIDE, round(max(darkness.shape) * 1.5 * RADII[0] / size)))
        darkness = _darkness(overview)
        size = size * coarse / overview.downsample[0] if radius else likeliest_radius(darkness)
    if not SMALLEST / 2 <= size <= max(darkness.shape):
        raise _no_array(slide, "cores of that size cannot be seen in it")
    darkness = over_glass(darkness, 2.5 * size)
    factor = min(1, RADII[1] / size)
    stained = tissue_without_dust(darkness, size)
    small = shrunk(darkness, factor)
    scale = np.divide(darkness.shape, small.shape) * overview.downsample
    return Discs(small, shrunk(stained, factor) >= 0.5, size * factor), scale


def _whole_cores(discs: Discs, slide: Slide) -> Lattice:
    if not discs.tissue.any():
        raise _no_array(slide, "it shows no tissue")
    centres, sure = discs.whole()
    if sure.sum() < FEWEST_CORES:
        raise _no_array(slide, f"it has fewer than {FEWEST_CORES} round pieces of tissue")
    in_cores = (discs.tissue.sum() - discs.outside(centres).sum()) / discs.stained.sum()
    if in_cores < (0.15 if len(centres) >= 20 else 0.5):  # a large array may share its slide with a section
        raise _no_array(slide, "most of its tissue is not in round cores")
    if slide.mpp and 2 * discs.radius * slide.mpp * slide.shape[0] / len(discs.tissue) < NARROWEST:
        raise _no_array(slide, f"its round pieces of tissue are under {NARROWEST} µm across")
    if len(centres) > MOST_CORES:
        raise _no_array(slide, f"its tissue is in more pieces than the limit of {MOST_CORES:,}")
    lattice, misfit = grow(centres)
    filled = len(centres) / np.prod(np.subtract(*main_block(lattice.places)[::-1]) + 1)
    if misfit > WORST_MISFIT or filled < 0.15:
        raise _no_array(slide, "its pieces of tissue do not lie in rows and columns")
    # A doubtful patch away from the array would add rows and columns, and so change every name.
    places = lattice.places
    near = ((places >= places[sure].min(axis=0) - 1) & (places <= places[sure].max(axis=0) + 1)).all(axis=1)
    near &= lattice.has_place(places)
    if lattice.staggered is not None and (sure & ~near).any():
        raise _no_array(slide, "some of its rows are staggered and others are not")
    return dataclasses.replace(lattice, points=centres[near], places=places[near])


def _with_fragments(lattice: Lattice, discs: Discs) -> Lattice:
    """Add the scraps of tissue that lie at empty places. Outside the array, and off a place, it takes more tissue."""
    points = list(lattice.points)
    places = [tuple(each) for each in lattice.places.tolist()]
    first, last = main_block(lattice.places)
    rows, columns = (set(each) for each in lattice.places.T.tolist())
    for centre, cover in zip(*discs.fragments(lattice.points), strict=True):
        guess = lattice.place_of(centre)
        place = guess.round().astype(int)
        beyond = np.maximum(first - place, place - last).max()
        off = np.hypot(*((guess - place) @ lattice.steps)) / discs.radius
        new_line = place[0] not in rows or place[1] not in columns
        least = 0.15 if off > 0.8 else 0
        if new_line:
            least = 0.3
        alone = np.hypot(*(np.array(points) - centre).T).min() > 1.4 * discs.radius
        is_free = tuple(place) not in places and lattice.has_place(place)
        if is_free and beyond <= 1 and off < 1.3 and cover >= least and alone:
            points.append(centre)
            places.append(tuple(place))
    return dataclasses.replace(lattice, points=np.array(points), places=np.array(places))


def _cores(lattice: Lattice, discs: Discs, scale: np.ndarray) -> list[Core]:
    """The found cores in level-0 pixels, and a missing one at each empty place of the main block."""
    found = {tuple(place): point for place, point in zip(lattice.places.tolist(), lattice.points, strict=True)}
    first, last = main_block(lattice.places)
    block = np.argwhere(np.ones(last - first + 1)) + first
    block = block[lattice.has_place(block)]
    corner = lattice.places.min(axis=0)
    steps_in_a_pitch = np.where(np.arange(2) == lattice.staggered, 2, 1)
    cores = []
    for number, place in enumerate(sorted({*found, *map(tuple, block.tolist())})):
        missing = place not in found
        point = lattice.point_at(np.array(place)) if missing else found[place]
        radius = (1.05 * discs.radius if missing else discs.reach(point, lattice.points)) * scale.mean()
        row, column = ((place - corner) // steps_in_a_pitch).tolist()
        y, x = ((point + 0.5) * scale).round(1).tolist()
        cores.append(Core(id=number, row=row, column=column, y=y, x=x, radius=round(radius, 1), missing=missing))
    return sorted(cores, key=lambda core: (core.row, core.column))
