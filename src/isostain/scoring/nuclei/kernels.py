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
    zero, weight32, wash32 = np.float32(0), np.float32(weight), np.float32(wash)
    for y in range(pixels.shape[0]):
        for x in range(pixels.shape[1]):
            r, g, b = pixels[y, x, 0], pixels[y, x, 1], pixels[y, x, 2]
            first = table[0, r, 0] + table[1, g, 0] + table[2, b, 0]
            second = table[0, r, 1] + table[1, g, 1] + table[2, b, 1]
            out[y, x] = max(first + weight32 * max(second - wash32, zero), zero)
    return out


@kernel
def convergence(signal: np.ndarray, faintest: float) -> np.ndarray:
    """How the directions of the gradient close in on each 2 × 2 block. Slopes under `faintest` count for less."""
    height, width = signal.shape
    out, floor = np.zeros((height // 2, width // 2), np.float32), np.float32(2 * faintest)
    down, across = np.zeros((4, width), np.float32), np.zeros((4, width), np.float32)
    for y in range(1, height - 1):
        above, below, before, after = signal[y - 1, 1:], signal[y + 1, 1:], signal[y], signal[y, 2:]
        downs, acrosses = down[y & 3, 1:], across[y & 3, 1:]
        for x in range(width - 2):
            dy, dx = below[x] - above[x], after[x] - before[x]
            scale = np.float32(1) / (np.sqrt(dy * dy + dx * dx) + floor)
            downs[x], acrosses[x] = dy * scale, dx * scale
        if y >= 4 and y % 2 == 0:
            a, b, c, d = (y - 3) & 3, (y - 2) & 3, (y - 1) & 3, y & 3
            flow = down[a] + down[b] - down[c] - down[d]
            side, row = across[b] + across[c], out[y // 2 - 1]
            for x in range(1, width // 2 - 1):
                inward = side[2 * x - 1] + side[2 * x] - side[2 * x + 1] - side[2 * x + 2]
                row[x] = (flow[2 * x] + flow[2 * x + 1] + inward) * np.float32(0.5)
    return out


@kernel
def filtered(image: np.ndarray, quarter: np.ndarray) -> np.ndarray:
    """The image under a filter that is symmetric about both axes, given by one quarter. The margin stays zero."""
    reach, (height, width) = len(quarter) - 1, image.shape
    out, both = np.zeros_like(image), np.empty(width, np.float32)
    for y in range(reach, height - reach):
        row = out[y, reach : width - reach]
        for dy in range(reach + 1):
            above, below = image[y - dy], image[y + dy]
            for x in range(width):
                both[x] = above[x] + below[x]
            for dx in range(reach + 1):
                weight = quarter[dy, dx] * np.float32((1 if dy else 0.5) * (1 if dx else 0.5))
                if weight:
                    before, after = both[reach - dx :], both[reach + dx :]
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
            above, below = response[y - 1, x], response[y + 1, x]
            if own > above and own >= below and _stands_out(response, y, x, apart, reach, dip):
                found.append((y + _vertex(above, own, below), x + _vertex(response[y, x - 1], own, response[y, x + 1])))
    out = np.empty((len(found), 2))
    for index, (down, across) in enumerate(found):
        out[index, 0], out[index, 1] = down, across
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
            other, far = response[y + dy, x + dx], dy * dy + dx * dx
            if other < own or far > reach * reach or (other == own and (dy, dx) >= (0, 0)):
                continue
            if far <= apart * apart:
                return False
            steps, lowest = max(abs(dy), abs(dx)), own
            for step in range(1, steps):
                lowest = min(lowest, response[y + round(dy * step / steps), x + round(dx * step / steps)])
            if lowest >= dip * own:
                return False
    return True


@kernel
def rays_of(image: np.ndarray, y: float, x: float, out: np.ndarray) -> None:
    """Fill `out` (rays, steps) with the image along each ray from a point, a pixel a step."""
    row, column = int(y), int(x)
    for ray in range(RAYS):
        for step in range(out.shape[1]):
            down, across = y - row + 63.5 + step * DOWN[ray], x - column + 63.5 + step * ACROSS[ray]
            top, left = np.uint64(row - 64 + int(down)), np.uint64(column - 64 + int(across))
            bottom, right = top + np.uint64(1), left + np.uint64(1)
            v, u = np.float32(down - int(down)), np.float32(across - int(across))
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
                dy, dx = centres[other, 0] - centres[own, 0], centres[other, 1] - centres[own, 1]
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
    values, gain = np.empty((RAYS, LONGEST + 2), np.float32), np.empty((RAYS, LONGEST + 1), np.float32)
    turns = RAYS + RAYS // 2  # a quarter turn to settle at each end
    best, path = np.full((turns + 1, LONGEST + 7), -np.inf, np.float32), np.empty(RAYS)
    for index in range(len(centres)):
        rays_of(signal, centres[index, 0], centres[index, 1], values)
        bend = np.float32(_gains(values, room[index], gain))
        best[0, 3 : LONGEST + 4] = 0
        costs = (np.float32(0), bend, np.float32(3) * bend, np.float32(7) * bend)
        for turn in range(turns):
            before, now, gains = best[turn], best[turn + 1, 3:], gain[turn % RAYS]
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
        along, gains, last = values[ray], gain[ray], min(LONGEST, max(2, int(room[ray] + 0.5)))
        gains[:] = -1e3
        for step in range(len(along)):  # the rim of a brown nucleus must outweigh the rim of its black core
            along[step] /= np.float32(1) + np.float32(2) * along[step]
        highest, lost, most = max(along[0], along[1]), np.float32(0), np.float32(0)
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
    ys, xs, crossings = np.empty(RAYS + 1), np.empty(RAYS + 1), np.empty(RAYS)
    for index in range(len(centres)):
        row, column = int(np.floor(centres[index, 0])), int(np.floor(centres[index, 1]))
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
                    x, at = xs[ray] + (y - ys[ray]) * (xs[ray + 1] - xs[ray]) / (ys[ray + 1] - ys[ray]), count
                    while at and crossings[at - 1] > x:
                        crossings[at], at = crossings[at - 1], at - 1
                    crossings[at], count = x, count + 1
            for pair in range(0, count, 2):
                first, last = column + int(np.ceil(crossings[pair])), column + int(np.ceil(crossings[pair + 1]))
                for x in range(max(first, 0), min(last, out.shape[1])):
                    out[row + y, x] = values[index]


@kernel
def means(labels: np.ndarray, pixels: np.ndarray, table: np.ndarray, count: int) -> np.ndarray:
    """The mean of both stains and of red, green and blue under labels 1 to `count`, as (count, 5)."""
    sums = np.zeros((count + 1, 6))
    for y in range(labels.shape[0]):
        for x in range(labels.shape[1]):
            label = labels[y, x]
            if label:
                r, g, b = pixels[y, x, 0], pixels[y, x, 1], pixels[y, x, 2]
                sums[label, 0] += table[0, r, 0] + table[1, g, 0] + table[2, b, 0]
                sums[label, 1] += table[0, r, 1] + table[1, g, 1] + table[2, b, 1]
                sums[label, 2] += r
                sums[label, 3] += g
                sums[label, 4] += b
                sums[label, 5] += 1
    return (sums[1:, :5] / np.maximum(sums[1:, 5:], 1)).astype(np.float32)
