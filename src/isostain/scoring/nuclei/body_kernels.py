"""The inner loops that trace a cell's boundary along rays from its nucleus.

A stained membrane is a ridge of DAB on a ray, which is plain by itself or which the network takes for membrane. The
network only vouches for a ridge: where it lies and how dark it is are read from the stain. A ray that meets none ends
at the neighbour, at the glass, or 4 µm from the nucleus.

Lengths are in pixels of about 0.5 µm. Each cell is first unrolled into arrays of (step, ray), so that its 24 rays are
worked on side by side.
"""

import numpy as np

from .kernels import ACROSS, DOWN, LONGEST, RAYS, kernel

FARTHEST = 30  # from the centre to a membrane
WIDEST_CYTOPLASM = 16
EXPANSION = 8  # from the nucleus to a boundary that nothing else marks
SIDE = 5  # a ridge is compared with the palest place within this distance on each side
STEPS = FARTHEST + SIDE + 1

# Amounts of stain, in log10 SDA units.
CLEAREST = 0.02  # of both stains together; a pixel with less is glass
FAINTEST = 0.015  # the least rise of a ridge
WASH = 0.25  # the DAB beside a membrane is taken off it as background, up to this much
DARK = 0.5

# The evidence for a ridge is the network's probability times the share of its DAB by which it rises.
EVIDENCE = 0.02  # with this much it is membrane
LEAST_EVIDENCE = 0.006  # with this much it is barely membrane,
BARELY = 0.09  # and counts as no darker than this
PLAIN = 0.3  # a ridge this dark needs nothing from the network,
PLAIN_RISE = 0.8  # if it rises by this share of its DAB
BROWN = 0.3  # the least share of DAB in the stain of a ridge; the edges of granules and fibres are grey
FURTHER = 1.5  # a ridge behind another is chosen only if it has this many times the weight
FEWEST_TO_CLOSE = 10  # stained rays
SOLID = 0.65  # a cell whose nucleus has this share of its membrane's DAB is brown throughout
RIM = 1.0  # its rim is membrane if it has this share of the middle's DAB; a stained nucleus pales towards its edge
RIM_CREDIT = 6.0  # the share falls by this many times the square of the network's probability
CLEAR = 0.75  # the DAB outside a rim falls to this share of the rim's
RINGED = 0.12  # the network's probability on a ring around a nucleus
MOST_MISSED = 2  # of eight rays

# What a pixel is, besides 0 for other tissue.
NUCLEUS = 1
GLASS = 2

STEP_DOWN = np.rint(np.arange(STEPS)[:, None] * DOWN).astype(np.int64)
STEP_ACROSS = np.rint(np.arange(STEPS)[:, None] * ACROSS).astype(np.int64)


@kernel
def dab_and_glass(pixels: np.ndarray, second: np.ndarray, both: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each pixel's DAB, and `GLASS` or 0. The tables (3, 256) are what each value of each channel adds."""
    dab = np.empty(pixels.shape[:2], np.float32)
    kinds = np.empty(pixels.shape[:2], np.uint8)
    for y in range(pixels.shape[0]):
        for x in range(pixels.shape[1]):
            red = pixels[y, x, 0]
            green = pixels[y, x, 1]
            blue = pixels[y, x, 2]
            dab[y, x] = second[0, red] + second[1, green] + second[2, blue]
            kinds[y, x] = GLASS if both[0, red] + both[1, green] + both[2, blue] < np.float32(CLEAREST) else 0
    return dab, kinds


@kernel
def trace_bodies(
    pixels: np.ndarray,
    both: np.ndarray,
    dab: np.ndarray,
    kinds: np.ndarray,
    likely: np.ndarray,
    centres: np.ndarray,
    nuclei: np.ndarray,
    room: np.ndarray,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The radii, membrane, cytoplasm, colour and solid of `WholeCells`.

    `likely` is the network's map of membranes at half size. `nuclei` and `room` are the lengths of each ray up to the
    nucleus's edge and up to the neighbour. No centre may be within `STEPS` of the image's edge.
    """
    count = len(centres)
    radii = np.empty((count, RAYS), np.float32)
    membrane = np.zeros((count, RAYS), np.float32)
    cytoplasm = np.empty(count, np.float32)
    colour = np.zeros((count, 3), np.uint8)
    solid = np.zeros(count, np.bool_)
    offsets = (STEP_DOWN * dab.shape[1] + STEP_ACROSS).ravel()
    along = np.zeros((STEPS, RAYS), np.float32)
    met = np.zeros((STEPS, RAYS), np.uint8)
    beside = np.zeros((STEPS, RAYS), np.float32)
    ridges = np.empty(STEPS * RAYS, np.int64)
    edges, lasts, steps, ends = np.empty((4, RAYS), np.int32)
    scratch = np.empty(RAYS, np.float32)
    for cell in range(count):
        y = int(centres[cell, 0])
        x = int(centres[cell, 1])
        amounts = membrane[cell]
        _set_limits(nuclei[cell], room[cell], edges, lasts, ends)
        _unroll(dab, kinds, y * dab.shape[1] + x, offsets[: (lasts.max() + SIDE + 1) * RAYS], along, met)
        _stop_at(met, NUCLEUS, edges, lasts, 1)
        found = _find_ridges(along, edges, lasts, beside, ridges)
        _choose_ridges(pixels, both, likely, y, x, along, beside, edges, ridges[:found], scratch, steps, amounts)
        if _keep_lines(steps, amounts) >= FEWEST_TO_CLOSE:
            _close_over_dark(along, met, edges, steps, amounts)
        middle = _ring_mean(along, nuclei[cell], 0.3)
        if middle > DARK:
            _add_rim(along, likely, y, x, edges, middle, steps, amounts)
        _stop_at(met, GLASS, edges, ends, 0)
        stained = red = green = blue = 0
        darkness = 0.0
        for ray in range(RAYS):
            step = steps[ray]
            if step:
                ends[ray] = step
                stained += 1
                darkness += along[step, ray]
                row = y + STEP_DOWN[step, ray]
                column = x + STEP_ACROSS[step, ray]
                red += pixels[row, column, 0]
                green += pixels[row, column, 1]
                blue += pixels[row, column, 2]
            radii[cell, ray] = max(ends[ray], nuclei[cell, ray])
        cytoplasm[cell] = _cytoplasm(along, edges, ends, scratch)
        if stained:
            colour[cell, 0] = red // stained
            colour[cell, 1] = green // stained
            colour[cell, 2] = blue // stained
            solid[cell] = (middle + _ring_mean(along, nuclei[cell], 0.7)) / 2 > SOLID * darkness / stained
    return radii, membrane, cytoplasm, colour, solid


@kernel
def rings_in(likely: np.ndarray, centres: np.ndarray, nuclei: np.ndarray, stride: int) -> np.ndarray:
    """Around which nuclei most rays cross plain membrane. `centres` are in the map's own pixels, of `stride` each."""
    ringed = np.zeros(len(centres), np.bool_)
    for cell in range(len(centres)):
        missed = 0
        for ray in range(0, RAYS, 3):
            most = np.float32(0)
            for beyond in range(3, WIDEST_CYTOPLASM, 2):  # the rim of the nucleus itself is passed over
                reach = min(nuclei[cell, ray] + beyond, FARTHEST) / stride
                row = min(max(int(centres[cell, 0] + reach * DOWN[ray]), 0), likely.shape[0] - 1)
                column = min(max(int(centres[cell, 1] + reach * ACROSS[ray]), 0), likely.shape[1] - 1)
                most = max(most, likely[row, column])
            if most < RINGED:
                missed += 1
                if missed > MOST_MISSED:
                    break
        ringed[cell] = missed <= MOST_MISSED
    return ringed


@kernel
def _set_limits(nucleus: np.ndarray, room: np.ndarray, edges: np.ndarray, lasts: np.ndarray, ends: np.ndarray) -> None:
    """For each ray, the step at which it leaves the nucleus, its last chance of a membrane, and its end without one."""
    for ray in range(RAYS):
        edge = min(int(nucleus[ray] + 0.5), FARTHEST - 2)
        free = room[ray] if room[ray] < LONGEST else FARTHEST
        edges[ray] = edge
        # A nucleus is seldom in the middle of its cell, so a membrane may lie beyond the half way to the neighbour.
        lasts[ray] = min(FARTHEST, edge + WIDEST_CYTOPLASM, max(int(1.5 * free + 2), edge + 2))
        ends[ray] = min(int(free), edge + EXPANSION)


@kernel
def _unroll(
    dab: np.ndarray, kinds: np.ndarray, centre: int, offsets: np.ndarray, along: np.ndarray, met: np.ndarray
) -> None:
    flat_dab = dab.reshape(-1)
    flat_kinds = kinds.reshape(-1)
    flat_along = along.reshape(-1)
    flat_met = met.reshape(-1)
    for index in range(len(offsets)):
        place = np.uint64(centre + offsets[index])
        flat_along[index] = flat_dab[place]
        flat_met[index] = flat_kinds[place]


@kernel
def _stop_at(met: np.ndarray, kind: int, edges: np.ndarray, limits: np.ndarray, short: int) -> None:
    """End each ray `short` steps before the first pixel of a kind that it meets, once clear of its nucleus."""
    for step in range(max(edges.min(), 0) + 2, max(limits.max(), 0) + 1):
        for ray in range(RAYS):
            stops = (met[step, ray] == kind) & (step > edges[ray] + 1) & (step <= limits[ray])
            limits[ray] = step - short if stops else limits[ray]


@kernel
def _find_ridges(along: np.ndarray, edges: np.ndarray, lasts: np.ndarray, beside: np.ndarray, out: np.ndarray) -> int:
    """List the ridges as step * RAYS + ray, from the inside out, and count them. `beside` gets their background."""
    found = 0
    is_ridge = np.empty(RAYS, np.int32)
    for step in range(max(2, 3 * edges.min() // 5), lasts.max() + 1):
        here = np.uint64(step)
        for ray in range(RAYS):
            before = along[here - np.uint64(1), ray]
            after = along[here + np.uint64(1), ray]
            peak = along[here, ray]
            is_top = (peak >= before) & (peak >= after)
            for apart in range(2, SIDE + 1):
                before = min(before, along[np.uint64(max(step - apart, 0)), ray])
                after = min(after, along[np.uint64(step + apart), ray])
            ground = max(before, after, np.float32(0))
            beside[here, ray] = ground
            in_reach = (5 * step + 4 >= 3 * edges[ray]) & (step <= lasts[ray])
            is_ridge[ray] = is_top & in_reach & (peak - ground >= np.float32(FAINTEST))
        for ray in range(RAYS):
            out[np.uint64(found)] = step * RAYS + ray
            found += is_ridge[ray]
    return found


@kernel
def _choose_ridges(
    pixels: np.ndarray,
    both: np.ndarray,
    likely: np.ndarray,
    y: int,
    x: int,
    along: np.ndarray,
    beside: np.ndarray,
    edges: np.ndarray,
    ridges: np.ndarray,
    weights: np.ndarray,
    steps: np.ndarray,
    amounts: np.ndarray,
) -> None:
    """For each ray, the step at which it crosses stained membrane, and its DAB; zeros if it crosses none."""
    for ray in range(RAYS):
        weights[ray] = 0
        steps[ray] = 0
    for index in range(len(ridges)):
        step = np.uint64(ridges[index]) // np.uint64(RAYS)
        turn = np.uint64(ridges[index]) % np.uint64(RAYS)
        row = np.uint64(y + STEP_DOWN[step, turn])
        column = np.uint64(x + STEP_ACROSS[step, turn])
        peak = along[step, turn]
        rise = peak - beside[step, turn]
        weight = likely[row // np.uint64(2), column // np.uint64(2)] * rise
        if peak >= PLAIN and rise >= PLAIN_RISE * peak:
            weight = max(weight, 2 * EVIDENCE * peak)
        # The rim of a nucleus is a ridge too, so there it takes the full evidence.
        needed = LEAST_EVIDENCE if np.int64(step) > edges[turn] else EVIDENCE
        if weight < max(needed * peak, FURTHER * weights[turn]):
            continue
        stain = both[0, pixels[row, column, 0]] + both[1, pixels[row, column, 1]] + both[2, pixels[row, column, 2]]
        if peak >= BROWN * stain:
            weights[turn] = weight
            steps[turn] = step
    for ray in range(RAYS):
        if steps[ray]:
            amounts[ray] = _across(along, steps[ray], ray, beside[steps[ray], ray])
            if weights[ray] < EVIDENCE * along[steps[ray], ray]:
                amounts[ray] = min(amounts[ray], BARELY)


@kernel
def _across(along: np.ndarray, step: int, ray: int, beside: float) -> float:
    """A membrane's DAB above the background, over 1.5 µm, which blur and sharpening change less than its peak."""
    mean = (along[step - 1, ray] + along[step, ray] + along[step + 1, ray]) / 3
    return float(max(mean - min(beside, WASH), FAINTEST / 3))


@kernel
def _keep_lines(steps: np.ndarray, amounts: np.ndarray) -> int:
    """Clear what is not part of a line, and count the rest. A speck stains one or two rays; one ray can slip by."""
    in_line = 0  # a bit for each ray
    for ray in range(RAYS):
        before = (ray - 1) % RAYS
        after = (ray + 1) % RAYS
        jump = max(abs(steps[before] - steps[ray]), abs(steps[after] - steps[ray]))
        runs_on = (min(steps[before], steps[ray], steps[after]) > 0) & (jump <= 1 + 0.3 * steps[ray])
        in_line |= 1 << before | 1 << ray | 1 << after if runs_on else 0
    kept = RAYS
    for ray in range(RAYS):
        if in_line >> ray & 1:
            continue
        before = (ray - 1) % RAYS
        after = (ray + 1) % RAYS
        if in_line >> before & 1 and in_line >> after & 1:
            steps[ray] = (steps[before] + steps[after]) // 2
            amounts[ray] = min(amounts[before], amounts[after])
        else:
            steps[ray] = 0
            amounts[ray] = 0
            kept -= 1
    return kept


@kernel
def _close_over_dark(
    along: np.ndarray, met: np.ndarray, edges: np.ndarray, steps: np.ndarray, amounts: np.ndarray
) -> None:
    """Carry a membrane across those of its gaps that are dark. It cannot stand out from cytoplasm as dark as itself."""
    start = int(np.argmax(steps))
    before = start
    for turn in range(start + 1, start + RAYS + 1):
        if not steps[turn % RAYS]:
            continue
        for between in range(before + 1, turn):
            ray = between % RAYS
            share = (between - before) / (turn - before)
            step = max(int((1 - share) * steps[before % RAYS] + share * steps[turn % RAYS] + 0.5), edges[ray] + 1)
            step = _darkest(along, ray, max(step - 1, 1), step + 3)
            if along[step, ray] >= DARK + WASH and met[step, ray] != NUCLEUS:
                steps[ray] = step
                amounts[ray] = _across(along, step, ray, WASH)
        before = turn


@kernel
def _add_rim(
    along: np.ndarray,
    likely: np.ndarray,
    y: int,
    x: int,
    edges: np.ndarray,
    middle: float,
    steps: np.ndarray,
    amounts: np.ndarray,
) -> None:
    """Take the rim of a brown cell for its membrane, unless the cell looks like a stained nucleus.

    A cell as small as a lymphocyte has membrane above and below its nucleus too, so its ridge hardly stands out.
    """
    darkest = np.empty(RAYS, np.int64)
    peak, outside, probability = np.empty((3, RAYS), np.float32)
    for ray in range(RAYS):
        step = _darkest(along, ray, max(1, edges[ray] - 1), edges[ray] + 3)
        darkest[ray] = step
        peak[ray] = along[step, ray]
        probability[ray] = likely[(y + STEP_DOWN[step, ray]) // 2, (x + STEP_ACROSS[step, ray]) // 2]
        outside[ray] = peak[ray]
        for beyond in range(step + 1, edges[ray] + 2 + SIDE):
            outside[ray] = min(outside[ray], max(along[beyond, ray], 0))
    vouched = _median(probability)
    rim = _median(peak)
    if vouched < EVIDENCE or rim < (RIM - RIM_CREDIT * vouched**2) * middle or _median(outside) > CLEAR * rim:
        return
    for ray in range(RAYS):
        amount = _across(along, darkest[ray], ray, outside[ray])
        if amount > amounts[ray] and 2 * peak[ray] > middle:
            steps[ray] = darkest[ray]
            amounts[ray] = amount


@kernel
def _darkest(along: np.ndarray, ray: int, first: int, stop: int) -> int:
    darkest = first
    for step in range(first + 1, stop):
        darkest = step if along[step, ray] > along[darkest, ray] else darkest
    return darkest


@kernel
def _ring_mean(along: np.ndarray, nucleus: np.ndarray, share: float) -> float:
    """The DAB on a ring inside a nucleus, at a share of its radius."""
    total = 0.0
    for ray in range(0, RAYS, 2):
        total += along[min(int(share * nucleus[ray] + 0.5), FARTHEST), ray]
    return total / (RAYS // 2)


@kernel
def _cytoplasm(along: np.ndarray, edges: np.ndarray, ends: np.ndarray, means: np.ndarray) -> float:
    """The median DAB between nucleus and boundary. Two pixels are left beside each, whose stain spreads that far."""
    firsts, lasts = np.empty((2, RAYS), np.int32)
    for ray in range(RAYS):
        firsts[ray] = edges[ray] + 2 if ends[ray] > edges[ray] + 1 else edges[ray] + 1
        lasts[ray] = max(firsts[ray], ends[ray] - 2)
        means[ray] = 0
    for step in range(max(firsts.min(), 0), lasts.max() + 1):
        for ray in range(RAYS):
            means[ray] += along[step, ray] if (step >= firsts[ray]) & (step <= lasts[ray]) else np.float32(0)
    for ray in range(RAYS):
        means[ray] /= lasts[ray] + 1 - firsts[ray]
    return max(_median(means), 0)


@kernel
def _median(values: np.ndarray) -> float:
    """The upper median of a value for each ray. Counting is quicker than sorting so few."""
    median = np.float32(np.inf)
    for ray in range(RAYS):
        no_higher = 0
        for other in range(RAYS):
            no_higher += 1 if values[other] <= values[ray] else 0
        median = min(median, values[ray]) if 2 * no_higher > RAYS else median
    return float(median)
