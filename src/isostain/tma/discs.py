"""Finding discs of tissue in an overview. Everything here is in the overview's pixels, y first."""

from dataclasses import dataclass
from functools import cached_property

import cv2
import numpy as np

SMALLEST = 3.5  # radius
HAZIEST = 0.06  # the norm of SDA
RING = 1.3  # outer radius of the glass expected around a core, in radii
REACH = 1.3  # radii; tissue further from the centre is not the core's
# By the share of a core that a patch fills: the detail ÷ darkness under which it is a smudge out of focus.
SMOOTHEST = (0.45, 0.75), (0.2, 0.1)
SURE = 0.7  # of the usual contrast: a core beyond doubt
WHOLE = 0.45  # the same: a core, if it is no smudge
CLEAN_GLASS = 0.015  # the share of it that may pass for tissue
DUST_WIDTH = 5
ROUND = 0.8  # of the circle around it, that a whole core fills
FEWEST_OF_A_SIZE = 4
LEAST_FRAGMENT = 0.08  # of a core's area


def over_glass(darkness: np.ndarray, side: float) -> np.ndarray:
    """Darkness less the haze that fills a square of `side` pixels, so that shading and mountant are not tissue."""
    haze = cv2.morphologyEx(cv2.blur(darkness, (3, 3)), cv2.MORPH_OPEN, _square(side))
    return np.asarray((darkness - np.minimum(haze, HAZIEST)).clip(0))


def tissue_in(darkness: np.ndarray) -> np.ndarray:
    """1 for tissue and 0 for glass. The threshold follows the staining down to the noise of the glass."""
    smooth = cv2.GaussianBlur(darkness, (0, 0), 0.7)
    sample = smooth[::2, ::2]
    floor = np.clip(4 * np.quantile(sample, 0.2), 0.008, 0.04)
    stained = sample[sample > floor]
    threshold = max(floor, min(0.25 * np.median(stained), 0.025)) if stained.size else floor
    return np.asarray(smooth > threshold, np.float32)


def tissue_without_dust(darkness: np.ndarray, radius: float) -> np.ndarray:
    """`tissue_in`, less the specks and scratches of dirty glass. On clean glass, specks may be scraps of cores."""
    tissue = tissue_in(darkness)
    solid = cv2.morphologyEx(tissue, cv2.MORPH_OPEN, _square(radius / 2))
    glass = cv2.dilate(solid, _square(radius)) == 0
    if radius < DUST_WIDTH or not solid.any() or not glass.any() or not _is_dusty(tissue, radius):
        return tissue
    calm = cv2.GaussianBlur(cv2.medianBlur(darkness, DUST_WIDTH), (0, 0), 0.7)
    # Pale, sparse cores are counted as glass here, so the threshold stays well under the darkness of solid ones.
    least = min(np.quantile(calm[glass], 1 - CLEAN_GLASS), 0.25 * np.median(calm[solid > 0]))
    tissue = tissue_in(calm) * (calm > least)
    return cv2.morphologyEx(tissue, cv2.MORPH_OPEN, _square(DUST_WIDTH))


def _is_dusty(tissue: np.ndarray, radius: float) -> bool:
    """Dust lies all over the glass, and scraps of cores do not."""
    filled = cv2.blur(tissue, _square(radius / 4).shape) > 0.5  # seen closely, a core is full of gaps
    solid = cv2.morphologyEx(filled.view(np.uint8), cv2.MORPH_OPEN, _square(radius / 2))
    glass = cv2.dilate(solid, _square(radius)) == 0
    specks = cv2.blur(tissue * glass, _square(4 * radius).shape)
    return bool(glass.any() and np.median(specks[glass]) > CLEAN_GLASS / 2)


def _square(side: float) -> np.ndarray:
    return np.ones((round(side) | 1,) * 2, np.uint8)


def likeliest_radius(darkness: np.ndarray) -> float:
    """The radius at which discs that stand out from their surroundings hold the most stain. Dust holds little."""
    tissue = tissue_in(darkness)
    stain = tissue * np.minimum(darkness, HAZIEST)

    def evidence(radius: float) -> float:
        small = shrunk(tissue, 4 / radius)
        contrast = _contrast(small, 4)
        peaks = _maxima(contrast, 4, 0.3)
        held = cv2.blur(shrunk(stain, 4 / radius), (7, 7))[peaks]
        merits = np.sort((contrast[peaks] - 0.3) ** 2 * held)
        return float(merits[:-2].sum() * radius**1.7)  # without the best two, for the whole array is a patch too

    rough = max(
        SMALLEST * 1.2 ** np.arange(max(1, np.log(min(tissue.shape) / 2 / SMALLEST) / np.log(1.2))), key=evidence
    )
    return float(max(rough * 1.04 ** np.arange(-3, 4), key=evidence))


def shrunk(image: np.ndarray, factor: float) -> np.ndarray:
    size = [max(1, round(side * factor)) for side in image.shape[::-1]]
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA))


@dataclass(frozen=True, eq=False)
class Discs:
    """The search for cores of one radius."""

    darkness: np.ndarray
    stained: np.ndarray
    radius: float

    @cached_property
    def usual_contrast(self) -> float:
        """That of a good core of this slide: about 0.9, or 0.5 where the cores touch."""
        contrast = _contrast(self.stained.astype(np.float32), self.radius)
        peaks = contrast[_maxima(contrast, self.radius, 0.3)]
        return float(np.quantile(peaks, 0.75)) if peaks.size else 1

    @cached_property
    def tissue(self) -> np.ndarray:
        """What is stained, less specks and whatever is long and holds no disc, such as a coverslip's edge."""
        mask = self.stained.astype(np.uint8)
        long = round(8 * self.radius) | 1
        thin = mask - cv2.morphologyEx(mask, cv2.MORPH_OPEN, _square(self.radius))
        for shape in ((1, long), (long, 1)):
            mask &= ~cv2.morphologyEx(thin, cv2.MORPH_OPEN, np.ones(shape, np.uint8))
        _, labels, stats, _ = cv2.connectedComponentsWithStats(mask)
        length = np.hypot(stats[:, cv2.CC_STAT_WIDTH], stats[:, cv2.CC_STAT_HEIGHT]) / self.radius
        contrast = _contrast(mask.astype(np.float32), self.radius) / self.usual_contrast
        peaks = tuple(_peaks(contrast, 1.5 * self.radius, SURE).astype(int).T)
        needed = np.digitize(length, [6, 12, 12])  # three in the longest, for the two ends of a band look like discs
        keep = np.bincount(labels[peaks], minlength=len(length)) >= needed
        keep[labels[contrast > 0.9]] = True
        keep &= stats[:, cv2.CC_STAT_AREA] > 0.01 * self.radius**2
        return np.asarray(keep[labels] & (mask > 0), np.float32)

    def whole(self) -> tuple[np.ndarray, np.ndarray]:
        """The centres (n, 2) of cores that are complete enough to set the grid, and which are beyond doubt."""
        contrast = _contrast(self.tissue, self.radius) / self.usual_contrast
        centres = _peaks(contrast, 1.5 * self.radius, WHOLE)
        sure = contrast[tuple(centres.astype(int).T)] > SURE
        kept = np.array([ok or self._sharp(at, self.tissue) for at, ok in zip(centres, sure, strict=True)], bool)
        for centre, radius in zip(self.other_sizes[:, :2], self.other_sizes[:, 2], strict=True):
            kept &= np.hypot(*(centres - centre).T) > max(radius, self.radius)
        others = self.other_sizes[:, :2]
        return np.vstack([centres[kept], others]), np.append(sure[kept], np.ones(len(others), bool))

    @cached_property
    def other_sizes(self) -> np.ndarray:
        """The y, x and radius of cores that are clearly larger or smaller than most: round, and one of several."""
        outlines, _ = cv2.findContours(self.stained.view(np.uint8), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
        found = []
        for outline in outlines:
            (x, y), radius = cv2.minEnclosingCircle(outline)
            size = radius / self.radius
            if (0.4 < size < 0.75 or 1.35 < size < 3) and cv2.contourArea(outline) > ROUND * np.pi * radius**2:
                found.append((y, x, radius))
        circles = np.reshape(found, (-1, 3))
        alike = np.abs(np.log(circles[:, 2:] / circles[:, 2])) < 0.1
        return np.asarray(circles[alike.sum(axis=1) >= FEWEST_OF_A_SIZE])

    def _own_radius(self, centre: np.ndarray) -> float | None:
        """The radius of a core of another size."""
        own = self.other_sizes[(self.other_sizes[:, :2] == centre).all(axis=1), 2]
        return float(own[0]) if own.size else None

    def fragments(self, whole: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The centres of what tissue lies outside the whole cores, and the share of a core that each would fill."""
        rest = self.outside(whole)
        weights = _disc(self.radius)
        cover = cv2.filter2D(rest, -1, weights / weights.sum(), borderType=cv2.BORDER_CONSTANT)
        centres = _peaks(cv2.GaussianBlur(cover, (0, 0), self.radius / 4), 1.3 * self.radius, LEAST_FRAGMENT)
        centres = centres[np.array([self._sharp(centre, rest) for centre in centres], bool)]
        return centres, cover[tuple(centres.astype(int).T)]

    def outside(self, centres: np.ndarray) -> np.ndarray:
        """The tissue that belongs to none of these cores."""
        rest = self.tissue.copy()
        for centre in centres:
            y, x = centre.astype(int).tolist()
            cv2.circle(rest, (x, y), round(1.2 * (self._own_radius(centre) or self.radius)), 0, -1)
        return rest

    def reach(self, centre: np.ndarray, others: np.ndarray) -> float:
        """The radius of a circle that holds a core's tissue, with a small margin."""
        if radius := self._own_radius(centre):
            return 1.05 * radius
        points = np.argwhere(self.tissue[box := self._box(centre, REACH)]) + [each.start for each in box]
        distance = np.hypot(*(points - centre).T)
        own = distance < REACH * self.radius
        for other in others[np.hypot(*(others - centre).T) < 3 * self.radius]:
            own &= distance <= np.hypot(*(points - other).T)
        furthest = np.quantile(distance[own], 0.98) if own.any() else 0
        return float(max(furthest, self.radius) * 1.05)

    def _box(self, centre: np.ndarray, radii: float) -> tuple[slice, ...]:
        return tuple(slice(max(0, int(at - radii * self.radius)), int(at + radii * self.radius) + 1) for at in centre)

    def _sharp(self, centre: np.ndarray, tissue: np.ndarray) -> bool:
        box = self._box(centre, 1.1)
        inside = tissue[box] > 0
        if not inside.any():
            return False
        # Capped, so that a speck of dust cannot lend its detail to a smudge.
        darkness = np.minimum(self.darkness[box], np.quantile(self.darkness[box][inside], 0.9))
        detail = np.abs(darkness - cv2.GaussianBlur(darkness, (0, 0), self.radius / 8))
        least = np.interp(inside.sum() / (np.pi * self.radius**2), *SMOOTHEST)
        return bool(detail[inside].sum() > least * darkness[inside].sum())


def _disc(radius: float, half: int = 0) -> np.ndarray:
    half = half or int(radius * RING) + 1
    return np.asarray((radius + 0.5 - np.hypot(*np.ogrid[-half : half + 1, -half : half + 1])).clip(0, 1), np.float32)


def _contrast(tissue: np.ndarray, radius: float) -> np.ndarray:
    """The share of tissue in a disc around each pixel, less that in the ring around the disc."""
    disc = _disc(radius)
    ring = _disc(radius * RING, len(disc) // 2) - disc
    weights = disc / disc.sum() - ring / ring.sum()
    # Beyond the image may be glass, or more of the same. Neither guess must make a disc of what the edge cuts.
    borders = cv2.BORDER_CONSTANT, cv2.BORDER_REFLECT
    return np.asarray(np.minimum(*(cv2.filter2D(tissue, -1, weights, borderType=each) for each in borders)))


def _maxima(image: np.ndarray, within: float, least: float) -> tuple[np.ndarray, ...]:
    """The index of each pixel that is highest in its surroundings; of a level ridge or top, only the middle."""
    side = 2 * int(within) + 1
    top = (image >= cv2.dilate(image, np.ones((side, side), np.uint8)) - 1e-4) & (image > least)
    return tuple(cv2.connectedComponentsWithStats(top.view(np.uint8))[3][1:, ::-1].round().astype(int).T)


def _peaks(image: np.ndarray, apart: float, least: float) -> np.ndarray:
    """The maxima (n, 2), highest first, each further than `apart` from any higher one."""
    points = np.column_stack(_maxima(image, apart / 4, least))
    taken = np.zeros(image.shape, np.uint8)
    kept = []
    for y, x in points[np.argsort(-image[tuple(points.T)], kind="stable")].tolist():
        if not taken[y, x]:
            kept.append((y, x))
            cv2.circle(taken, (x, y), round(apart), 1, -1)
    return np.array(kept, float).reshape(-1, 2)
