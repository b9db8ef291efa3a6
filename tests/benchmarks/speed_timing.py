"""Timing, shared by the benchmark's processes. It imports nothing of the product, so the peers can use it."""

import json
import time


def best(job, budget=3.0):
    """The shortest of as many runs as fit the budget. A job that takes longer than that runs once."""
    times = []
    while sum(times) < budget and len(times) < 200:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def view_time(read, side):
    """The median time of 1920 × 1080 views at places that no cache has seen."""
    places = [(index * 7919 % (side - 1080), index * 104_729 % (side - 1920)) for index in range(1, 16)]
    return sorted(best(lambda y=y, x=x: read(y, x), 1e-9) for y, x in places)[7]


def report(figures):
    print("FIGURES", json.dumps(figures), flush=True)
