"""Whatever covers an area evenly: ink, a dark surround, unscanned fill, a smudge or a coverslip's edge.

A film darkens every point under it, whereas tissue always has pale gaps, and on bare glass it shows no cells. The more
its colour could be a stain's, the more of these signs a patch must have.
"""

import dataclasses
from collections.abc import Iterator

import cv2
import numpy as np

from ..dyes import TEXTBOOK, degrees, hue, norm, unit
from .patches import SHORTEST_STROKE, DarkPatch, patches_of
from .squares import SMOOTH, ArtefactKind, Squares, grown, joined, shrunk

# Angles of `hue`, in degrees.
GREENEST_STAIN = 24
YELLOWEST_STAIN = 62
LEAST_BROWN = 24
REDDEST_BROWN = -12
GREY = unit(np.ones(3, np.float32))
RED = -TEXTBOOK["H-DAB"][2].astype(np.float32)
NEARLY_GREY = 8  # degrees
# The norm of SDA.
PALEST_INK = 0.2
DEEP_INK = 0.45
DARK_GREY = 0.6
BLACK = 3
DEPTHS = 0.2, 0.45, 0.8  # above the floor of the tissue
# Grain ÷ strength, and `DarkPatch.evenness`.
GRAINLESS = 0.022
EVEN = 0.65
VERY_EVEN = 0.92
# `DarkPatch.regularity`.
VERY_REGULAR = 0.75
REGULAR = 0.55
ROUND = 0.42
ONE_COLOUR = 0.075  # `DarkPatch.second_colour`
# Squares.
WIDER_THAN_CELLS = 5
LONG_LINE = 60
LEAST_TISSUE = 100
FRINGE = 6


def find_films(squares: Squares) -> dict[ArtefactKind, np.ndarray]:
    """A mask of the squares under each kind of film."""
    found: dict[ArtefactKind, np.ndarray] = {
        kind: np.zeros(squares.texture.shape, bool) for kind in ("unscanned", "ink", "dirt")
    }
    inks = []
    for patch in (*_smooth_films(squares), *_deep_films(squares), *_red_films(squares)):
        kind = _kind_of(patch)
        found[kind][patch.box] |= patch.mask
        if kind == "ink":
            inks.append(patch)
    for patch in _one_of_each_colour(inks):
        found["ink"] |= _same_ink(patch, found["ink"])
    return {kind: _with_fringe(squares, mask) for kind, mask in found.items() if mask.any()}


def _is_grey(dark: np.ndarray) -> np.ndarray:
    return np.asarray(dark @ GREY > np.float32(np.cos(np.radians(NEARLY_GREY))) * norm(dark))


def _is_foreign(dark: np.ndarray) -> np.ndarray:
    """Green, cyan and lemon yellow, which no stain or mixture of stains has."""
    brown, green = hue(dark)
    return np.asarray((green > GREENEST_STAIN) | ((brown > YELLOWEST_STAIN) & (green > 0)))


def _is_brown(dark: np.ndarray) -> np.ndarray:
    brown, green = hue(dark)
    return np.asarray((brown > LEAST_BROWN) & (green > REDDEST_BROWN))


def _fades_to_brown(patch: DarkPatch) -> bool:
    """DAB can be as black as ink, but where it thins out it is brown."""
    rim = patch.around(patch.squares.darkness)
    rim = rim[norm(rim) > 0.15]
    return bool(len(rim) and np.mean(_is_brown(rim) & ~_is_grey(rim)) > 0.5)


def _is_black_film(patch: DarkPatch) -> bool:
    if patch.is_stroke and patch.roughness > GRAINLESS:
        return patch.added_strength > DEEP_INK and (patch.evenness > EVEN or patch.roughness < 2 * GRAINLESS)
    if patch.is_stroke:
        return True
    if patch.width < WIDER_THAN_CELLS:
        return patch.glass_around > 0.8 and not _fades_to_brown(patch)
    if patch.roughness < GRAINLESS and (patch.border_contact or patch.width > 3 * WIDER_THAN_CELLS):
        return True
    return patch.evenness > EVEN and not _fades_to_brown(patch)


def _smooth_films(squares: Squares) -> Iterator[DarkPatch]:
    """Patches that show no cells."""
    has_tissue = int(shrunk(squares.cellular).sum()) >= LEAST_TISSUE
    black = squares.smooth & (squares.strength > DARK_GREY)
    black[black] = _is_grey(squares.darkness[black])
    for mask in (black, squares.smooth & ~black):
        yield from (each for each in patches_of(squares, mask, WIDER_THAN_CELLS) if _is_smooth_film(each, has_tissue))


def _is_smooth_film(patch: DarkPatch, has_tissue: bool) -> bool:
    """Blurred tissue and secretions are smooth too, so a patch in a stain's colour needs more signs."""
    if _is_grey(patch.colour) and patch.strength > DARK_GREY:
        return _is_black_film(patch)
    if _is_foreign(patch.colour):
        return patch.on_glass or (patch.strength > PALEST_INK and patch.roughness < 2 * GRAINLESS)
    if patch.is_stroke and (has_tissue or patch.length > LONG_LINE):
        return _is_smooth_stroke(patch)
    if not (has_tissue and patch.roughness < GRAINLESS and patch.on_glass):
        return False
    if _is_grey(patch.colour) and patch.length < SHORTEST_STROKE:  # a smudge
        return True
    return patch.strength > PALEST_INK and (patch.length > 3 * patch.width or not _is_brown(patch.colour))


def _is_smooth_stroke(patch: DarkPatch) -> bool:
    if patch.roughness < GRAINLESS and patch.second_colour < 2 * ONE_COLOUR:
        return patch.on_glass or (patch.strength > PALEST_INK and patch.regularity > VERY_REGULAR)
    if patch.is_line and patch.glass_around > 0.7:
        return True
    is_streaky_ink = patch.strength > DEEP_INK and patch.evenness > EVEN and patch.regularity > REGULAR
    return is_streaky_ink and patch.glass_around > 0.5


def _deep_films(squares: Squares) -> Iterator[DarkPatch]:
    """Patches whose lightest points are dark, in a colour or to a degree that the tissue does not account for."""
    places = np.flatnonzero(squares.floor_strength > PALEST_INK)
    foreign = np.zeros(squares.texture.shape, bool)
    foreign.ravel()[places] = hue(squares.floor.reshape(-1, 3)[places])[1] > GREENEST_STAIN
    yield from (each for each in patches_of(squares, foreign, WIDER_THAN_CELLS) if each.width > 2 or each.is_stroke)
    for depth in DEPTHS:
        deep = (squares.floor_strength > squares.usual_floor + depth).view(np.uint8)
        solid = cv2.medianBlur(deep, 3)  # parts a stroke from the dark nuclei beside it
        for patch in filter(_lies_over_tissue, patches_of(squares, solid.view(bool), 2 * WIDER_THAN_CELLS)):
            deep_enough = squares.floor_strength[patch.box] > 0.4 * patch.strength  # not the dense tissue beside it
            yield dataclasses.replace(patch, mask=patch.mask & deep_enough)


def _lies_over_tissue(patch: DarkPatch) -> bool:
    """Whether a dark patch is a film, judged by what it adds to its surroundings."""
    added = patch.added_colour
    if patch.added_strength < PALEST_INK or patch.evenness < EVEN:
        return False
    if hue(added)[1] > GREENEST_STAIN and hue(patch.colour)[1] > 0:
        return patch.width > 2 or patch.is_stroke
    if _is_grey(added) and patch.added_strength > DARK_GREY and degrees(patch.colour, GREY) < 1.5 * NEARLY_GREY:
        return patch.regularity > REGULAR / 2 and patch.evenness > 0.85 and _is_black_film(patch)
    if patch.evenness < VERY_EVEN or not patch.squares.usual_floor or (_is_brown(added) and not _is_foreign(added)):
        return False
    more_of_the_same = degrees(added, patch.surroundings) < 15 and patch.added_strength < 1.4 * norm(patch.surroundings)
    if more_of_the_same or patch.added_strength < 1.5 * PALEST_INK:
        return False
    if patch.is_stroke:
        return patch.regularity > REGULAR and (patch.glass_around < 0.2 or patch.roughness < SMOOTH)
    is_dot = patch.width > 2 * WIDER_THAN_CELLS and patch.regularity > ROUND
    return is_dot and patch.added_strength > DEEP_INK and patch.glass_around < 0.2 and patch.roughness < 2 * SMOOTH


def _redness(dark: np.ndarray) -> np.ndarray:
    """How far SDA values lie on the red side of all that haematoxylin and DAB can make."""
    return np.asarray(dark @ RED)


def _is_dry_ink(patch: DarkPatch) -> bool:
    if patch.glass_around < 0.6 or patch.roughness > 5 * SMOOTH:
        return False
    return patch.second_colour < ONE_COLOUR and patch.regularity > ROUND


def _red_films(squares: Squares) -> Iterator[DarkPatch]:
    """Dry red ink, which has gaps and grain, and the colour of a red chromogen or of eosin.

    On the glass it is known by having no counterstain. Wide red patches on the tissue are the same ink if the rest of
    the tissue has no red cells.
    """
    redness = _redness(squares.darkness)
    red = redness > np.maximum(0.02, 0.2 * squares.strength)
    others = squares.cellular & ~grown(red, 2)
    if not red.any() or np.count_nonzero(others) < LEAST_TISSUE:
        return
    on_glass = list(filter(_is_dry_ink, patches_of(squares, red, WIDER_THAN_CELLS)))
    strokes = [each for each in on_glass if each.length > SHORTEST_STROKE / 2]
    if not strokes:
        return
    wide = list(patches_of(squares, redness > np.maximum(0.02, 0.08 * squares.strength), 2 * WIDER_THAN_CELLS))
    reddened = np.zeros_like(red)
    for patch in (*wide, *on_glass):
        reddened[patch.box] |= patch.mask
    rest = squares.cellular & ~grown(reddened, 2)
    if np.count_nonzero(rest) > LEAST_TISSUE and np.mean(redness[rest] > 0.04) < 0.005:
        yield from (*on_glass, *wide)
    elif any(each.roughness < 2.5 * SMOOTH for each in strokes):
        yield from on_glass


def _kind_of(patch: DarkPatch) -> ArtefactKind:
    if patch.strength < DARK_GREY and _is_grey(patch.added_colour):
        return "dirt"
    if _is_grey(patch.colour) and (patch.strength > BLACK or patch.border_contact > 2.5 * patch.width):
        return "unscanned"
    return "ink"


def _one_of_each_colour(inks: list[DarkPatch]) -> list[DarkPatch]:
    """The longest patch of each pen."""
    pens: list[DarkPatch] = []
    for patch in sorted(inks, key=lambda each: -each.length):
        if patch.length > SHORTEST_STROKE / 3 and all(
            degrees(patch.added_colour, pen.added_colour) > 8 for pen in pens
        ):
            pens.append(patch)
    return pens


def _same_ink(pen: DarkPatch, known: np.ndarray) -> np.ndarray:
    """More of a pen's ink: where its strokes run on over tissue."""
    squares = pen.squares
    colour = unit(pen.added_colour).astype(np.float32)
    along = squares.floor @ colour
    aside = np.sqrt((squares.floor_strength**2 - along**2).clip(0))
    least = max(0.6 * min(pen.added_strength, 1.2) + squares.usual_floor, 2 * squares.usual_floor)
    covered = (along > least) & (aside < 0.2 * along + squares.usual_floor)
    too_wide = round(pen.width) + 1  # dense tissue of the same colour is not the stroke
    covered &= ~grown(shrunk(covered, too_wide), too_wide)
    return joined(grown(shrunk(covered)) if pen.width > 4 else covered, known)


def _with_fringe(squares: Squares, mask: np.ndarray) -> np.ndarray:
    """A film with its soft edge, which reaches as far as the floor is raised and still falling, and a margin."""
    floor = squares.floor_strength
    raised = (floor > max(PALEST_INK / 2, 2 * squares.usual_floor)) | (squares.visible & ~squares.cellular)
    mask = shrunk(grown(mask, 2), 2)
    for _ in range(FRINGE):
        beside = cv2.dilate(floor * mask, None)
        mask = mask | (raised & (floor < 0.95 * beside))
    return grown(mask)
