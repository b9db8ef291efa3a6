"""The colours of taught classes, the same in napari and in QuPath."""

from collections.abc import Iterable
from zlib import crc32

Colour = tuple[int, int, int]
USUAL = {"tumour": (230, 30, 90), "tumor": (230, 30, 90), "stroma": (0, 170, 90), "benign": (0, 200, 200)}
SPARE = [(150, 60, 220), (255, 140, 0), (30, 130, 255), (190, 200, 0), (255, 120, 220), (130, 80, 30), (40, 40, 40)]


def class_colours(names: Iterable[str]) -> dict[str, Colour]:
    """An RGB colour for each class. It follows from the name, so that examples and results look alike."""
    colours: dict[str, Colour] = {}
    for name in sorted(set(names)):
        start = crc32(name.casefold().encode()) % len(SPARE)
        free = (each for each in SPARE[start:] + SPARE[:start] if each not in colours.values())
        colours[name] = USUAL.get(name.casefold()) or next(free, SPARE[start])
    return colours
