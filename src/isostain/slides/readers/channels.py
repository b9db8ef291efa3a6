"""Which of an image's channels are red, green and blue."""

import re
from collections.abc import Sequence
from typing import NamedTuple

PRIMARIES = ("red", "green", "blue")


class DeclaredChannel(NamedTuple):
    """What a file says of a channel: its name, and the red, green and blue in which to show it."""

    name: str = ""
    colour: Sequence[int] | None = None


def rgb_bands(channels: Sequence[DeclaredChannel]) -> tuple[int, ...]:
    """The indices of red, green and blue, by the channels' names or else their colours; empty if neither tells."""
    for primary_of in (_by_name, _by_colour):
        primaries = [primary_of(channel) for channel in channels]
        if all(primaries.count(primary) == 1 for primary in PRIMARIES):
            return tuple(primaries.index(primary) for primary in PRIMARIES)
    return ()


def _by_name(channel: DeclaredChannel) -> str:
    words = set(re.findall("[a-z]+", channel.name.lower()))
    named = [primary for primary in PRIMARIES if primary in words or primary[0] in words]
    return named[0] if len(named) == 1 else ""


def _by_colour(channel: DeclaredChannel) -> str:
    if channel.colour is None:
        return ""
    strongest = max(channel.colour)
    strong = [primary for primary, value in zip(PRIMARIES, channel.colour, strict=True) if value > strongest * 0.7]
    return strong[0] if len(strong) == 1 else ""
