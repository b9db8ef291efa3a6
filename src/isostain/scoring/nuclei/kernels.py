"""The inner loops of nucleus detection. Positions are in pixels, with a pixel's centre at half past its index.

None uses fast maths or sums along a tile, so a pixel's result does not depend on where the tile starts.
"""

import numba
import numpy as np

RAYS = 24
DOWN, ACROSS = (turn(np.arange(RAYS) * 2 * np.pi / RAYS).round(12) for turn in (np.sin, np.cos))
LONGEST = 20  # steps of one pixel along a ray
kernel = numba.njit(nogil=True, cache=True, error_model="numpy")


@kernel
def density(pixels: np.ndarray, table: np.ndarray, weight: float, wash: float) -> np.ndarray:
    """The first stain plus `weight` times what the second has above `wash`. `table` is (3, 256, 2)."""
    out = np.empty(pixels.shape[:2], np.float32)
    zero = np.float32(0)
    weight32 = np.float32(weight)
    wash32 = np.float32(wash)
    for y in range(pixels.shape[0]):
        for x in range(pixels.shape[1]):
            r = pixels[y, x, 0]
            g = pixels[y, x, 1]
            b = pixels[y, x, 2]
            first = table[0, r, 0] + table[1, g, 0] + table[2, b, 0]
            second = table[0, r, 1] + table[1, g, 1] + table[2, b, 1]
            out[y, x] = max(first + weight32 * max(second - wash32, zero), zero)
    return out


@kernel
def convergence(signal: np.ndarray, faintest: float) -> np.ndarray:
    """How the directions of the gradient close in on each 2 × 2 block. Slopes under `faintest` count for less."""
    height, width = signal.shape
    out = np.zeros((height // 2, width // 2), np.float32)
    floor = np.float32(2 * faintest)
    down = np.zeros((4, width), np.float32)
    across = np.zeros((4, width), np.float32)
    for y in range(1, height - 1):
        above = signal[y - 1, 1:]
        below = signal[y + 1, 1:]
        before = signal[y]
        after = signal[y, 2:]
        downs = down[y & 3, 1:]
        acrosses = across[y & 3, 1:]
        for x in range(width - 2):
            dy = below[x] - above[x]
            dx = after[x] - before[x]
            scale = np.float32(1) / (np.sqrt(dy * dy + dx * dx) + floor)
            downs[x] = dy * scale
            acrosses[x] = dx * scale
        if y >= 4 and y % 2 == 0:
            a = (y - 3) & 3
            b = (y - 2) & 3
            c = (y - 1) & 3
            d = y & 3
            flow = down[a] + down[b] - down[c] - down[d]
            side = across[b] + across[c]
            row = out[y // 2 - 1]
            for x in range(1, width // 2 - 1):
                inward = side[2 * x - 1] + side[2 * x] - side[2 * x + 1] - side[2 * x + 2]
                row[x] = (flow[2 * x] + flow[2 * x + 1] + inward) * np.float32(0.5)
    return out


@kernel
def filtered(image: np.ndarray, quarter: np.ndarray) -> np.ndarray:
    """The image under a filter that is symmetric about both axes, given by one quarter. The margin stays zero."""
    reach = len(quarter) - 1
    (height, width) = image.shape
    out = np.zeros_like(image)
    both = np.empty(width, np.float32)
    for y in range(reach, height - reach):
        row = out[y, reach : width - reach]
        for dy in range(reach + 1):
            above = image[y - dy]
            below = image[y + dy]
            for x in range(width):
                both[x] = above[x] + below[x]
            for dx in range(reach + 1):
                weight = quarter[dy, dx] * np.float32((1 if dy else 0.5) * (1 if dx else 0.5))
                if weight:
                    before = both[reach - dx :]
                    after = both[reach + dx :]
                    for x in range(len(row)):
                        row[x] += weight * (before[x] + after[x])
    return out


@kernel
def peaks(response: np.ndarray, least: float, apart: float, reach: int, dip: float) -> np.ndarray:
    """The (y, x) of the peaks above `least`, to a sixteenth of a pixel, row by row.

    A peak gives way to any higher pixel within `apart`, and to one within `reach` unless the straight way there
    dips under `dip` times its own height.
    """
    found = []
    for y in range(reach, response.shape[0] - reach):
        for x in range(reach, response.shape[1] - reach):
            own = response[y, x]
            if own <= least or own < response[y, x + 1] or own <= response[y, x - 1]:
                continue
            above = response[y - 1, x]
            below = response[y + 1, x]
            if own > above and own >= below and _stands_out(response, y, x, apart, reach, dip):
                found.append((y + _vertex(above, own, below), x + _vertex(response[y, x - 1], own, response[y, x + 1])))
    out = np.empty((len(found), 2))
    for index, (down, across) in enumerate(found):
        out[index, 0] = down
        out[index, 1] = across
    return out


@kernel
def _vertex(before: float, own: float, after: float) -> float:
    shift = 0.5 * (before - after) / (before - own + after - own)
    return 0.5 + min(max(np.rint(16 * shift), -7), 7) / 16


@kernel
def _stands_out(response: np.ndarray, y: int, x: int, apart: float, reach: int, dip: float) -> bool:
    own = response[y, x]
    for dy in range(-reach, reach + 1):
        for dx in range(-reach, reach + 1):
            other = response[y + dy, x + dx]
            far = dy * dy + dx * dx
            if other < own or far > reach * reach or (other == own and (dy, dx) >= (0, 0)):
                continue
            if far <= apart * apart:
                return False
            steps = max(abs(dy), abs(dx))
            lowest = own
            for step in range(1, steps):
                lowest = min(lowest, response[y + round(dy * step / steps), x + round(dx * step / steps)])
            if lowest >= dip * own:
                return False
    return True


@kernel
def rays_of(image: np.ndarray, y: float, x: float, out: np.ndarray) -> None:
    """Fill `out` (rays, steps) with the image along each ray from a point, a pixel a step."""
    row = int(y)
    column = int(x)
    for ray in range(RAYS):
        for step in range(out.shape[1]):
            down = y - row + 63.5 + step * DOWN[ray]
            across = x - column + 63.5 + step * ACROSS[ray]
            top = np.uint64(row - 64 + int(down))
            left = np.uint64(column - 64 + int(across))
            bottom = top + np.uint64(1)
            right = left + np.uint64(1)
            v = np.float32(down - int(down))
            u = np.float32(across - int(across))
            upper = image[top, left] + u * (image[top, right] - image[top, left])
            lower = image[bottom, left] + u * (image[bottom, right] - image[bottom, left])
            out[ray, step] = upper + v * (lower - upper)


@kernel
def room_around(centres: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """How far each ray of the chosen centres runs before another centre is nearer. Centres are sorted by y."""
    room = np.full((len(chosen), RAYS), float(LONGEST))
    for index, own in enumerate(chosen):
        for way in (-1, 1):
            other = own + way
            while 0 <= other < len(centres) and abs(centres[other, 0] - centres[own, 0]) < 2 * LONGEST:
                dy = centres[other, 0] - centres[own, 0]
                dx = centres[other, 1] - centres[own, 1]
                far = dy * dy + dx * dx
                if far < 4 * LONGEST * LONGEST:
                    for ray in range(RAYS):
                        along = max(dy * DOWN[ray] + dx * ACROSS[ray], 1e-9)
                        room[index, ray] = min(room[index, ray], far / 2 / along)
                other += way
    return room


@kernel
def trace(signal: np.ndarray, centres: np.ndarray, room: np.ndarray) -> np.ndarray:
    """The length of each ray of the smooth closed path around each centre along which the signal falls most."""
    radii = np.empty((len(centres), RAYS), np.float32)
    values = np.empty((RAYS, LONGEST + 2), np.float32)
    gain = np.empty((RAYS, LONGEST + 1), np.float32)
    turns = RAYS + RAYS // 2  # a quarter turn to settle at each end
    best = np.full((turns + 1, LONGEST + 7), -np.inf, np.float32)
    path = np.empty(RAYS)
    for index in range(len(centres)):
        rays_of(signal, centres[index, 0], centres[index, 1], values)
        bend = np.float32(_gains(values, room[index], gain))
        best[0, 3 : LONGEST + 4] = 0
        costs = (np.float32(0), bend, np.float32(3) * bend, np.float32(7) * bend)
        for turn in range(turns):
            before = best[turn]
            now = best[turn + 1, 3:]
            gains = gain[turn % RAYS]
            for r in range(LONGEST + 1):
                near = max(before[r + 3], max(before[r + 2], before[r + 4]) - costs[1])
                far = max(max(before[r + 1], before[r + 5]) - costs[2], max(before[r], before[r + 6]) - costs[3])
                now[r] = gains[r] + max(near, far)
        at = int(np.argmax(best[turns]))
        for turn in range(turns - 1, RAYS // 4 - 1, -1):
            path[turn % RAYS] = at - 3  # the first quarter turn is overwritten by its settled twin
            origin = at
            for other in range(at - 3, at + 4):
                if best[turn, other] - costs[abs(other - at)] > best[turn, origin] - costs[abs(origin - at)]:
                    origin = other
            at = origin
        for ray in range(RAYS):
            radii[index, ray] = min((path[ray - 1] + 2 * path[ray] + path[(ray + 1) % RAYS]) / 4, room[index, ray])
    return radii


@kernel
def _gains(values: np.ndarray, room: np.ndarray, gain: np.ndarray) -> np.floating:
    """What an outline gains by passing each step of each ray. Returns what it costs to bend by a step."""
    steepest = np.float32(0)
    for ray in range(RAYS):
        along = values[ray]
        gains = gain[ray]
        last = min(LONGEST, max(2, int(room[ray] + 0.5)))
        gains[:] = -1e3
        for step in range(len(along)):  # the rim of a brown nucleus must outweigh the rim of its black core
            along[step] /= np.float32(1) + np.float32(2) * along[step]
        highest = max(along[0], along[1])
        lost = np.float32(0)
        most = np.float32(0)
        for step in range(2, last + 1):
            # What lies behind a fall or a valley belongs to something else.
            highest = max(highest, along[step - 1])
            lost += np.float32(0.1) * (highest - along[step - 1])
            gains[step] = along[step - 1] - along[step + 1] - lost
            most = max(most, gains[step])
        steepest += most
    steepest /= RAYS
    for ray in range(RAYS):  # with no edge between two nuclei, they meet half way
        if room[ray] < LONGEST / 2:
            last = max(2, int(room[ray] + 0.5))
            gain[ray, last] += np.float32(0.25) * steepest
    return np.float32(0.08) * steepest + np.float32(1e-6)


@kernel
def fill(centres: np.ndarray, radii: np.ndarray, scale: np.ndarray, values: np.ndarray, out: np.ndarray) -> None:
    """Write each outline's value where it covers a pixel's centre. Radii times `scale` (down, across) are pixels."""
    ys = np.empty(RAYS + 1)
    xs = np.empty(RAYS + 1)
    crossings = np.empty(RAYS)
    for index in range(len(centres)):
        row = int(np.floor(centres[index, 0]))
        column = int(np.floor(centres[index, 1]))
        if 0 <= row < out.shape[0] and 0 <= column < out.shape[1]:
            out[row, column] = values[index]  # even a nucleus under a pixel shows
        for ray in range(RAYS + 1):
            radius = radii[index, ray % RAYS]
            ys[ray] = centres[index, 0] - row - 0.5 + radius * scale[0] * DOWN[ray % RAYS]
            xs[ray] = centres[index, 1] - column - 0.5 + radius * scale[1] * ACROSS[ray % RAYS]
        for y in range(max(int(np.ceil(ys.min())), -row), min(int(np.ceil(ys.max())), out.shape[0] - row)):
            count = 0
            for ray in range(RAYS):
                if (ys[ray] <= y) != (ys[ray + 1] <= y):
                    x = xs[ray] + (y - ys[ray]) * (xs[ray + 1] - xs[ray]) / (ys[ray + 1] - ys[ray])
                    at = count
                    while at and crossings[at - 1] > x:
                        crossings[at] = crossings[at - 1]
                        at = at - 1
                    crossings[at] = x
                    count = count + 1
            for pair in range(0, count, 2):
                first = column + int(np.ceil(crossings[pair]))
                last = column + int(np.ceil(crossings[pair + 1]))
                for x in range(max(first, 0), min(last, out.shape[1])):
                    out[row + y, x] = values[index]


@kernel
def means(
    centres: np.ndarray, radii: np.ndarray, pixels: np.ndarray, table: np.ndarray, blackness: np.ndarray
) -> np.ndarray:
    """The mean of both stains and of red, green and blue inside each outline, as (n, 5). Outlines may overlap.

    `table` (3, 256, 2) is what each value of each channel adds to the stains. `blackness` (3, 256) is how near black
    that value is; the least of a pixel's three is the share of its first stain that is really the second.
    """
    out = np.zeros((len(centres), 5), np.float32)
    sums = np.zeros(5)
    for index in range(len(centres)):
        reach = int(radii[index].max()) + 2
        top = max(int(centres[index, 0]) - reach, 0)
        left = max(int(centres[index, 1]) - reach, 0)
        near = pixels[top : int(centres[index, 0]) + reach, left : int(centres[index, 1]) + reach]
        inside = np.zeros((near.shape[0], near.shape[1]), np.uint8)
        centre = centres[index : index + 1] - np.array([top, left])
        fill(centre, radii[index : index + 1], np.ones(2), np.ones(1, np.uint8), inside)
        sums[:] = 0
        count = 0
        for y in range(inside.shape[0]):
            for x in range(inside.shape[1]):
                if inside[y, x]:
                    r = near[y, x, 0]
                    g = near[y, x, 1]
                    b = near[y, x, 2]
                    first = table[0, r, 0] + table[1, g, 0] + table[2, b, 0]
                    second = table[0, r, 1] + table[1, g, 1] + table[2, b, 1]
                    hidden = _hidden_second(first, second, min(blackness[0, r], blackness[1, g], blackness[2, b]))
                    sums[0] += first - hidden
                    sums[1] += second + hidden
                    sums[2] += r
                    sums[3] += g
                    sums[4] += b
                    count += 1
        for column in range(5):
            out[index, column] = sums[column] / max(count, 1)
    return out


@kernel
def _hidden_second(first: float, second: float, blackness: float) -> float:
    """How much of a dark pixel's first stain is the second. A blue pixel is spared, unless it is quite black."""
    if blackness <= 0 or first <= 0:
        return 0.0
    brown = (second / max(first + second, 1e-6) - 0.2) / 0.1
    return first * min(blackness, max(brown, blackness - 3, 0.0), 1.0)
